"""What a folder of training data holds: its files, their labels, and which of them share an origin."""

import csv
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from facesieve.pipeline.media.folders import media_files
from facesieve.training.prepared import Split

VALIDATION_SHARE = 0.1


@dataclass(frozen=True)
class Item:
    path: Path
    fake: bool
    origin: str
    split: Split
    crop_side: int | None = None  # set when the file is already a face crop, enlarged from this many pixels
    boxes: list[list[float]] | None = None  # a scene's labelled faces, as `PreparedSet.boxes` gives them


def split_of(origin: str) -> Split:
    """Depends on the origin's name alone, so that adding files moves none from one side to the other."""
    draw = int.from_bytes(hashlib.sha256(origin.encode()).digest()[:4]) / 2**32
    return "validation" if draw < VALIDATION_SHARE else "train"


def face_items(root: Path) -> list[Item]:
    if (root / "faces_224").is_dir():
        return list(_dfdc_crops(root))
    return list(_class_folders(root))


def scene_items(root: Path) -> list[Item]:
    if (root / "wider_face_val_bbx_gt.txt").is_file():
        return list(_wider_face(root))
    return [Item(path, False, path.stem, split_of(path.stem)) for path in media_files(root)]


def _class_folders(root: Path) -> Iterator[Item]:
    for folder in sorted(root.iterdir()):
        if folder.name.lower() in ("real", "fake"):
            for path in media_files(folder):
                yield Item(path, folder.name.lower() == "fake", path.stem, split_of(path.stem))


def _dfdc_crops(root: Path) -> Iterator[Item]:
    with (root / "metadata.csv").open(newline="", encoding="utf-8") as table:
        for row in csv.DictReader(table):
            name = Path(row["videoname"]).stem
            fake = row["label"] == "FAKE"
            origin = Path(row["original"]).stem if fake else name
            split: Split = "validation" if origin[0] in "ab" else "train"
            yield Item(root / "faces_224" / f"{name}.jpg", fake, origin, split, int(row["original_width"]))


def _wider_face(root: Path) -> Iterator[Item]:
    lines = iter((root / "wider_face_val_bbx_gt.txt").read_text(encoding="utf-8").splitlines())
    for name in lines:
        rows = [[float(value) for value in next(lines).split()] for _ in range(int(next(lines)))]
        path = root / "WIDER_val" / "images" / name
        if path.parent.is_dir():
            # Column 7 marks a box as invalid, and 2 in column 8 a face that is mostly hidden.
            boxes = [[*row[:4], float(not row[7] and row[8] < 2)] for row in rows]
            yield Item(path, False, path.stem, split_of(path.stem), boxes=boxes)
