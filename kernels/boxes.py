"""Boxes, alone or as rows of x, y, width, height: their overlap, their suppression, and how a YOLO gives them."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from facesieve.kernels.device import Array, DeviceArray, on_host

Boxes = NDArray[np.float32]
_OVERLAP, _SAME = 0.5, 0.6


class Region(NamedTuple):
    """A rectangle in pixels, measured between pixel edges. It may reach outside its picture."""

    x: float
    y: float
    width: float
    height: float

    def scaled(self, across: float, down: float) -> Region:
        return Region(self.x * across, self.y * down, self.width * across, self.height * down)

    def within(self, width: int, height: int) -> Region | None:
        """The part inside a picture of this size, or None if that is less than a pixel."""
        left, top = max(self.x, 0), max(self.y, 0)
        part = Region(left, top, min(self.x + self.width, width) - left, min(self.y + self.height, height) - top)
        return part if min(part.width, part.height) >= 1 else None


def _intersections(first: Boxes, second: Boxes) -> NDArray[np.float32]:
    a, b = first[:, None], second[None]
    sides = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    return np.asarray(sides.clip(0).prod(-1))


def areas(boxes: Boxes) -> NDArray[np.float32]:
    return boxes[:, 2] * boxes[:, 3]


def overlaps(first: Boxes, second: Boxes) -> NDArray[np.float32]:
    """Intersection over union of every pair, as (len(first), len(second))."""
    shared = _intersections(first, second)
    return np.asarray(shared / np.maximum(areas(first)[:, None] + areas(second) - shared, 1e-6))


def suppress(boxes: Boxes, scores: NDArray[np.float32], overlap: float = _OVERLAP) -> tuple[Boxes, NDArray[np.float32]]:
    """Keep one box for each object, best first.

    A box joins a better one when more than `overlap` of the smaller of the two lies in the other, which also removes
    a box nested in a face. The kept box is the weighted mean of those that nearly equal it, which steadies it.
    """
    order = np.argsort(-scores, kind="stable")
    boxes, scores = boxes[order], scores[order]
    kept, kept_scores = [], []
    while len(boxes):
        weights = scores * (overlaps(boxes[:1], boxes)[0] > _SAME)
        weights[0] = scores[0]
        kept.append(weights @ boxes / weights.sum())
        kept_scores.append(scores[0])
        apart = _intersections(boxes[:1], boxes)[0] <= overlap * np.minimum(areas(boxes[:1]), areas(boxes))
        apart[0] = False
        boxes, scores = boxes[apart], scores[apart]
    return np.array(kept, np.float32).reshape(-1, 4), np.array(kept_scores, np.float32)


def decode_boxes(
    outputs: Array, grid: NDArray[np.float32], unit: float, threshold: float
) -> list[tuple[Boxes, NDArray[np.float32]]]:
    """Each picture's faces and their confidences, best first, from a YOLO's outputs (n, cells, 5).

    `grid` holds each cell's centre x, centre y and stride. A size of zero in the output means `unit` strides.
    """
    least = math.log(threshold / (1 - threshold))
    if isinstance(outputs, DeviceArray):
        gpu, count, cells = outputs.gpu, len(outputs), len(grid)
        scratch, kept = (gpu.empty((cells, count, 5), np.float32) for _ in range(2))
        counts = gpu.empty((count,), np.int32)
        limits = (least, float(unit), _OVERLAP, _SAME)
        gpu.launch("boxes.decode", (count, 1), 32, outputs, gpu.upload(grid), cells, *limits, scratch, kept, counts)
        lengths = on_host(counts)
        rows = on_host(kept[: lengths.max(initial=0)])
        return [(rows[:length, at, :4], rows[:length, at, 4]) for at, length in enumerate(lengths)]
    found = []
    for output in outputs:
        hits = output[:, 0] > least
        output, centres, strides = output[hits], grid[hits, :2], grid[hits, 2:]
        sizes = np.exp(output[:, 3:]) * strides * unit
        corners = centres + output[:, 1:3] * strides - sizes / 2
        found.append(suppress(np.concatenate([corners, sizes], 1), 1 / (1 + np.exp(-output[:, 0]))))
    return found
