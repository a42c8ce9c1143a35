"""Measures of a classifier's scores and of a detector's boxes."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from facesieve.kernels.boxes import Boxes, overlaps


def auc(fake: ArrayLike, scores: ArrayLike) -> float:
    """The chance that a fake scores above a real one, with ties counted as half."""
    labels, values = np.asarray(fake, bool), np.asarray(scores)
    reals = np.sort(values[~labels])
    below = np.searchsorted(reals, values[labels], "left") + np.searchsorted(reals, values[labels], "right")
    return float(below.mean() / 2 / len(reals))


class DetectionTally:
    """Precision and recall for faces at least a tenth as tall as their picture's long side, at an overlap of 0.5."""

    def __init__(self) -> None:
        self._hits: list[tuple[float, bool]] = []
        self.faces = 0

    def add(self, boxes: Boxes, scores: NDArray[np.float32], truth: NDArray[np.float32], long_side: int) -> None:
        """Count one picture's boxes, best first. Those on smaller or doubtful faces count neither way."""
        wanted = (truth[:, 3] >= long_side / 10) & (truth[:, 4] > 0)
        self.faces += int(wanted.sum())
        unclaimed = wanted.copy()
        for box, score, overlap in zip(boxes, scores, overlaps(boxes, truth[:, :4]), strict=True):
            if (overlap * unclaimed >= 0.5).any():
                unclaimed[(overlap * unclaimed).argmax()] = False
                self._hits.append((score, True))
            elif box[3] >= long_side / 10 and not (overlap * ~wanted >= 0.3).any():
                self._hits.append((score, False))

    def recall_at(self, precision: float) -> float:
        correct = np.cumsum([hit for _, hit in sorted(self._hits, reverse=True)])
        precise = correct >= precision * np.arange(1, len(correct) + 1)
        return float(correct[precise].max(initial=0) / max(self.faces, 1))
