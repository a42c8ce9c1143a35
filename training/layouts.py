"""What a folder or table of labelled media holds: its files, their labels, and which of them share a source."""

import csv
import hashlib
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from facesieve.pipeline.media.folders import media_files
from facesieve.training.labels import read_labels
from facesieve.training.prepared import Split

VALIDATION_SHARE = 0.1


@dataclass(frozen=True)
class Item:
    path: Path
    fake: bool
    origin: str  # the real video that this is, or was forged from
    group: str = ""  # what must stay on one side of the split, if that is more than the origin
    dataset: str = ""
    crop_side: int | None = None  # set when the file is already a face crop, enlarged from this many pixels
    boxes: list[list[float]] | None = None  # a scene's labelled faces, as `PreparedSet.boxes` gives them
    fixed_split: Split | None = None

    @property
    def split(self) -> Split:
        """Depends on the group's name alone, so that adding files moves none from one side to the other."""
        draw = int.from_bytes(hashlib.sha256((self.group or self.origin).encode()).digest()[:4]) / 2**32
        return self.fixed_split or ("validation" if draw < VALIDATION_SHARE else "train")


def face_items(source: Path) -> list[Item]:
    """Reads a label table, or a folder in any layout that we know."""
    read = _table if source.is_file() else next((r for mark, r in _LAYOUTS if any(source.glob(mark))), _class_folders)
    try:
        items = list(read(source))
    except (KeyError, TypeError, AttributeError, json.JSONDecodeError) as error:
        raise ValueError(f"{source}: the data set's own list of files is damaged ({error!r})") from error
    if not items:
        raise ValueError(
            f"{source} holds no labelled media: expected real/ and fake/ folders, a label table, or Celeb-DF, DFDC, "
            "DFDC-P or FaceForensics++ as distributed"
        )
    return [item if item.dataset else replace(item, dataset=source.resolve().stem) for item in items]


def scene_items(root: Path) -> list[Item]:
    if (root / "wider_face_val_bbx_gt.txt").is_file():
        return list(_wider_face(root))
    if not (paths := media_files(root)):
        raise ValueError(f"{root} holds no pictures")
    return [Item(path, False, path.stem) for path in paths]


def _origin_by_name(path: Path, real_names: set[str]) -> str:
    """The real file that this one is named after: `anna_swap.mp4` and `fake-anna.mp4` go with `anna.mp4`."""
    breaks = list(re.finditer(r"[\W_]+", path.stem))
    starts, ends = [0, *(gap.end() for gap in breaks)], [*(gap.start() for gap in breaks), len(path.stem)]
    parts = (path.stem[start:end] for start in starts for end in reversed(ends) if start < end)
    return next((part for part in parts if part in real_names), path.stem)


def _class_folders(root: Path) -> Iterator[Item]:
    files: dict[bool, list[Path]] = {False: [], True: []}
    for folder in sorted(root.iterdir()):
        if folder.name.lower() in ("real", "fake"):
            files[folder.name.lower() == "fake"] += media_files(folder)
    real_names = {path.stem for path in files[False]}
    return (Item(path, fake, _origin_by_name(path, real_names)) for fake, paths in files.items() for path in paths)


def _table(table: Path) -> Iterator[Item]:
    rows = read_labels(table)
    real_names = {row.path.stem for row in rows if not row.fake}
    # A group may be given as the name of the real file, on the rows of its forgeries alone.
    stems = {name: row.path.stem for row in rows for name in (row.path.name, str(row.path))}
    for row in rows:
        group = stems.get(row.group) or stems.get(str(table.parent / row.group)) or row.group
        yield Item(row.path, row.fake, group or _origin_by_name(row.path, real_names), dataset=row.dataset)


def _celeb_df(root: Path) -> Iterator[Item]:
    """`id0_id16_0003` is `id0_0003` with the face of id16."""
    for folder in ("Celeb-real", "YouTube-real", "Celeb-synthesis"):
        for path in media_files(root / folder):
            yield Item(path, folder == "Celeb-synthesis", re.sub(r"_id\d+(?=_)", "", path.stem))


def _faceforensics(root: Path) -> Iterator[Item]:
    """`000_003` is `000` with the face of `003`, and both stay on one side. Actors' videos are `01_02__scene__code`."""
    reals, fakes = (
        [path for path in media_files(root / folder) if "masks" not in path.relative_to(root).parts]
        for folder in ("original_sequences", "manipulated_sequences")
    )
    groups: dict[str, str] = {}
    for path in fakes:
        if re.fullmatch(r"\d+_\d+", path.stem):
            groups |= dict.fromkeys(path.stem.split("_"), min(path.stem.split("_")))
    for fake, paths in ((False, reals), (True, fakes)):
        for path in paths:
            origin = re.sub(r"^(\d+)_\d+(?:(__.+)__\w+)?$", r"\1\2", path.stem) if fake else path.stem
            yield Item(path, fake, origin, groups.get(origin, ""))


def _dfdc(root: Path) -> Iterator[Item]:
    for listing in sorted([*root.glob("metadata.json"), *root.glob("*/metadata.json")]):
        for name, about in json.loads(listing.read_bytes()).items():
            yield Item(listing.parent / name, about["label"] == "FAKE", Path(about.get("original") or name).stem)


def _dfdc_preview(root: Path) -> Iterator[Item]:
    """Its clips are named for their person first, and several are cut from each recording, so people are split."""
    for name, about in json.loads((root / "dataset.json").read_bytes()).items():
        origin = Path(about.get("source_video") or name).stem
        yield Item(root / name, about["label"] == "fake", origin, origin.split("_")[0])


def _dfdc_crops(root: Path) -> Iterator[Item]:
    with (root / "metadata.csv").open(newline="", encoding="utf-8") as table:
        for row in csv.DictReader(table):
            name, fake = Path(row["videoname"]).stem, row["label"] == "FAKE"
            origin = Path(row["original"]).stem if fake else name
            split: Split = "validation" if origin[0] in "ab" else "train"
            path = root / "faces_224" / f"{name}.jpg"
            yield Item(path, fake, origin, crop_side=int(row["original_width"]), fixed_split=split)


def _wider_face(root: Path) -> Iterator[Item]:
    lines = iter((root / "wider_face_val_bbx_gt.txt").read_text(encoding="utf-8").splitlines())
    for name in lines:
        rows = [[float(value) for value in next(lines).split()] for _ in range(int(next(lines)))]
        path = root / "WIDER_val" / "images" / name
        if path.parent.is_dir():
            # Column 7 marks a box as invalid, and 2 in column 8 a face that is mostly hidden.
            yield Item(path, False, path.stem, boxes=[[*row[:4], float(not row[7] and row[8] < 2)] for row in rows])


# Each layout, by a file or folder that only it has.
_LAYOUTS: tuple[tuple[str, Callable[[Path], Iterator[Item]]], ...] = (
    ("faces_224", _dfdc_crops),
    ("Celeb-synthesis", _celeb_df),
    ("manipulated_sequences", _faceforensics),
    ("dataset.json", _dfdc_preview),
    ("metadata.json", _dfdc),
    ("dfdc_train_part_*", _dfdc),
)
