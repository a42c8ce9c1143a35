"""Boxes, alone or as rows of x, y, width, height: their overlap and suppression."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Boxes = NDArray[np.float32]


class Region(NamedTuple):
    """A rectangle in pixels, measured between pixel edges. It may reach outside its picture."""

    x: float
    y: float
    width: float
    height: float

    def scaled(self, across: float, down: float) -> "Region":
        return Region(self.x * across, self.y * down, self.width * across, self.height * down)

    def within(self, width: int, height: int) -> "Region | None":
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


def suppress(boxes: Boxes, scores: NDArray[np.float32], overlap: float = 0.5) -> tuple[Boxes, NDArray[np.float32]]:
    """Keep one box for each object, best first.

    A box joins a better one when more than `overlap` of the smaller of the two lies in the other, which also removes
    a box nested in a face. The kept box is the weighted mean of those that nearly equal it, which steadies it.
    """
    order = np.argsort(-scores, kind="stable")
    boxes, scores = boxes[order], scores[order]
    kept, kept_scores = [], []
    while len(boxes):
        weights = scores * (overlaps(boxes[:1], boxes)[0] > 0.6)
        weights[0] = scores[0]
        kept.append(weights @ boxes / weights.sum())
        kept_scores.append(scores[0])
        apart = _intersections(boxes[:1], boxes)[0] <= overlap * np.minimum(areas(boxes[:1]), areas(boxes))
        apart[0] = False
        boxes, scores = boxes[apart], scores[apart]
    return np.array(kept, np.float32).reshape(-1, 4), np.array(kept_scores, np.float32)
