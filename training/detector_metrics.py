"""How well a detector's boxes match labelled scenes."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from facesieve.engines.detector import Detections
from facesieve.engines.picture import Picture, RgbPicture
from facesieve.kernels.boxes import Boxes, overlaps
from facesieve.training.prepared import PreparedSet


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

    def at(self, confidence: float) -> tuple[float, float]:
        """The precision and recall of the boxes that are at least this confident."""
        hits = [hit for score, hit in self._hits if score >= confidence]
        return sum(hits) / max(len(hits), 1), sum(hits) / max(self.faces, 1)


def tally_scenes(
    detect: Callable[[Picture], Detections], scenes: PreparedSet, most: int | None = None
) -> DetectionTally:
    tally = DetectionTally()
    for sample in scenes.samples("validation")[:most]:
        picture = RgbPicture(scenes.picture(sample))
        found = detect(picture)
        tally.add(found.boxes, found.confidences, scenes.boxes(sample), max(picture.width, picture.height))
    return tally
