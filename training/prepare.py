"""Cut face crops, or label scenes, into a prepared data set."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from rich.progress import track

from facesieve.kernels.boxes import areas
from facesieve.kernels.boxes import Region
from facesieve.kernels.resample import resample
from facesieve.training.layouts import Item
from facesieve.training.prepared import PreparedSet
from facesieve.training.teacher import SURE, YuNet

_LARGEST_CROP = 256
_SMALLEST_CROP = 40
_LARGEST_SCENE = 1024


def prepare(items: list[Item], root: Path, prepared: PreparedSet, teacher: YuNet) -> None:
    done = prepared.sources()
    add = _add_faces if prepared.about.kind == "faces" else _add_scene
    for index, item in enumerate(track(items, description="Preparing")):
        name = item.path.relative_to(root).as_posix()
        if name in done: continue
        rgb = cv2.imread(str(item.path), cv2.IMREAD_COLOR_RGB)
        prepared.note_source(name, "unreadable" if rgb is None else add(item, name, rgb, prepared, teacher))
        if index % 2000 == 0: prepared.commit()
    prepared.commit()


def _add_faces(item, name, rgb, prepared, teacher):
    if item.crop_side:
        side = min(item.crop_side, len(rgb))
        crop = cv2.resize(rgb, (side, side), interpolation=cv2.INTER_AREA)
    else:
        boxes, scores = teacher.detect(rgb)
        boxes = boxes[scores >= SURE]
        if not len(boxes): return "no face"
        region = prepared.about.crop.region(Region(*map(float, boxes[areas(boxes).argmax()])))
        side = min(round(region.width), _LARGEST_CROP)
        crop = resample(rgb, region, side, side)
    if side < _SMALLEST_CROP: return "face too small"
    prepared.add(crop, name, item.origin, item.split, item.fake, [])


def _add_scene(item, name, rgb, prepared, teacher):
    h, w = rgb.shape[:2]
    scale = min(1, _LARGEST_SCENE / max(h, w))
    if scale < 1: rgb = resample(rgb, Region(0, 0, w, h), round(w * scale), round(h * scale))
    if item.boxes is None:
        boxes, scores = teacher.detect(rgb)
        rows = np.column_stack([boxes, scores >= SURE])
    else:
        rows = np.array(item.boxes).reshape(-1, 5) * [scale, scale, scale, scale, 1]
    prepared.add(rgb, name, item.origin, item.split, False, rows.astype(float).round(1).tolist())
