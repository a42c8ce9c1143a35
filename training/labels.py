"""A label table: which files are real and which are fake, as a spreadsheet or a person saves it."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_COLUMNS = {
    "file": ("file", "path", "filename", "filepath", "video", "videoname", "image", "name"),
    "label": ("label", "class", "fake", "isfake"),
    "group": ("group", "original", "origin"),
    "dataset": ("dataset", "set"),
}
_WORDS = {"fake": True, "deepfake": True, "real": False, "genuine": False, "noface": False}
_ANSWERS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_TITLE_ROWS = 20


@dataclass(frozen=True)
class Row:
    path: Path
    fake: bool
    group: str  # empty if the table names none
    dataset: str


def read_labels(table: Path) -> list[Row]:
    """Paths count from the table's folder. Raises `ValueError`, naming the line, for anything that is unclear."""
    import webencodings  # of the extra `train`, which the command asks for only when it is needed

    try:
        text, _ = webencodings.decode(table.read_bytes(), "utf-8", errors="strict")
    except UnicodeError:
        raise ValueError(f'{table} is not a UTF-8 text file: save it as "CSV UTF-8"') from None
    rows: dict[Path, Row] = {}
    for line, cells in _records(table, text):
        row = _row(table, line, cells)
        if rows.setdefault(row.path, row).fake != row.fake:
            raise ValueError(f"{table}, line {line}: {cells['file']} is labelled both real and fake")
    if not rows:
        raise ValueError(f"{table} lists no files")
    return list(rows.values())


def _plain(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())


def _records(table: Path, text: str) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows below the header, by our names for the columns. A column of yes and no is called `answer`."""
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
        try:
            while (header := next(reader, None)) is not None and reader.line_num <= _TITLE_ROWS:
                if places := _places(header):
                    for cells in reader:
                        if any(cell.strip() for cell in cells) and _places(cells) != places:
                            yield reader.line_num, {n: "".join(cells[at : at + 1]).strip() for n, at in places.items()}
                    return
        except csv.Error as error:
            raise ValueError(f"{table}, line {reader.line_num}: {error}") from None
    raise ValueError(f"{table} needs a header row with the columns file and label")


def _places(header: list[str]) -> dict[str, int]:
    names = [_plain(cell) for cell in header]
    found = {ours: next((name for name in theirs if name in names), None) for ours, theirs in _COLUMNS.items()}
    places = {ours: names.index(name) for ours, name in found.items() if name}
    if found["label"] in ("fake", "isfake"):
        places["answer"] = places["label"]
    return places if found["file"] and found["label"] else {}


def _row(table: Path, line: int, cells: dict[str, str]) -> Row:
    meanings = _WORDS | _ANSWERS if "answer" in cells else _WORDS
    fake = meanings.get(_plain(cells["label"].removesuffix(".0")) if cells["label"][:1] != "-" else "")
    if fake is None:
        # Public sets disagree on whether 1 is real or fake.
        advice = "write real or fake, or name the column is_fake if it holds 1 and 0"
        raise ValueError(f"{table}, line {line}: the label {cells['label']!r} is unclear: {advice}")
    if not cells["file"]:
        raise ValueError(f"{table}, line {line}: the file is not named")
    path = table.parent / cells["file"].replace("\\", "/")
    return Row(path, fake, cells.get("group", ""), cells.get("dataset", ""))
