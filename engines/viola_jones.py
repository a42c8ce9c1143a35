"""The Viola-Jones detector: a cascade's hits on a small copy of the picture, grouped into faces."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from facesieve.engines.bundle import ModelError
from facesieve.kernels.boxes import Boxes, overlaps, suppress
from facesieve.kernels.cascade import VOTE_UNIT, Cascade, cascade_hits
from facesieve.kernels.cascade_launch import launch_cascade
from facesieve.kernels.device import Array, DeviceArray
from facesieve.kernels.haar import WINDOW, Ints
from facesieve.kernels.pyramid import BORDER, level_scales

# A face's box, in the middle of a window. The rest shows the head's outline.
FACE_WIDTH, FACE_HEIGHT = 16.8, 21.5
# A new bundle's settings.
INPUT_PIXELS, SURE_ABOVE, POSSIBLE_ABOVE = 640 * 360, 0.5, 0.2
_MOST_HITS = 8192  # bounds the time that grouping takes
_NEIGHBOUR_OVERLAP = 0.5
_EVEN_SUPPORT = 10.0  # gives a confidence of one half


@dataclass(frozen=True)
class ViolaJones:
    cascade: Cascade

    @staticmethod
    def size(width: int, height: int, pixels: int) -> tuple[int, int]:
        scale = min(1.0, (pixels / (width * height)) ** 0.5)
        return max(1, round(width * scale)), max(1, round(height * scale))

    def __call__(self, overviews: Array, least: float) -> list[tuple[Boxes, NDArray[np.float32]]]:
        if isinstance(overviews, DeviceArray):
            each = launch_cascade(overviews, self.cascade)
        else:
            each = [cascade_hits(overview, self.cascade) for overview in overviews]
        found = []
        for hits in each:
            margins = (hits[:, 3] - self.cascade.thresholds[-1] + 1) / VOTE_UNIT
            boxes, confidences = group_hits(hit_boxes(hits), margins.astype(np.float32))
            found.append((boxes[confidences >= least], confidences[confidences >= least]))
        return found


def hit_boxes(hits: Ints) -> Boxes:
    """The box of the face that each of `cascade_hits` stands for, in pixels of the picture that was searched."""
    sides = np.broadcast_to([FACE_WIDTH, FACE_HEIGHT], (len(hits), 2))
    corners = hits[:, 2:0:-1] - BORDER + (WINDOW - sides) / 2
    return np.asarray(np.hstack([corners, sides]) * level_scales(hits[:, :1]), np.float32)


def group_hits(boxes: Boxes, margins: NDArray[np.float32]) -> tuple[Boxes, NDArray[np.float32]]:
    """One box and confidence for each cluster of hits, best first. `margins` say by how much each hit passed.

    A face is hit at many places and scales, and a chance pattern at few, so confidence grows with the margins' sum.
    """
    best = np.argsort(-margins, kind="stable")[:_MOST_HITS]
    boxes, margins = boxes[best], margins[best]
    faces, _ = suppress(boxes, margins)
    support = (overlaps(faces, boxes) > _NEIGHBOUR_OVERLAP) @ margins
    order = np.argsort(-support, kind="stable")
    return faces[order], (support / (support + _EVEN_SUPPORT))[order]


def save_cascade(cascade: Cascade, path: Path) -> None:
    path.write_bytes(save(vars(cascade)))  # `save_file` would make it readable by its owner alone


def load_cascade(path: Path) -> Cascade:
    try:
        cascade = Cascade(**load_file(path))
    except (SafetensorError, OSError, TypeError, ValueError) as error:
        raise ModelError(f"{path} is not a Viola-Jones cascade: {error}") from error
    if not len(cascade.thresholds):
        raise ModelError(f"{path} is a cascade without stages")
    return cascade
