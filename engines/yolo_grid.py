"""The YOLO's grid of cells, and how its output reads as boxes."""

import functools

import numpy as np
from numpy.typing import NDArray

from facesieve.kernels.boxes import Boxes, suppress

STRIDES = (8, 16, 32)
BOX_UNIT = 4  # a size of zero in the output means this many strides


@functools.lru_cache(maxsize=64)
def cells(width: int, height: int) -> NDArray[np.float32]:
    """The centre x, centre y and stride of each cell, in the order of the network's output."""
    grids = []
    for stride in STRIDES:
        y, x = np.mgrid[stride / 2 : height : stride, stride / 2 : width : stride]
        grids.append(np.stack([x.ravel(), y.ravel(), np.full(x.size, stride)], 1))
    return np.concatenate(grids).astype(np.float32)


def decode_boxes(
    output: NDArray[np.float32], width: int, height: int, threshold: float
) -> tuple[Boxes, NDArray[np.float32]]:
    """One picture's faces and their confidences, best first."""
    hits = output[:, 0] > np.log(threshold / (1 - threshold))
    output, grid = output[hits], cells(width, height)[hits]
    sizes = np.exp(output[:, 3:]) * grid[:, 2:] * BOX_UNIT
    corners = grid[:, :2] + output[:, 1:3] * grid[:, 2:] - sizes / 2
    return suppress(np.concatenate([corners, sizes], 1), 1 / (1 + np.exp(-output[:, 0])))


def input_size(width: float, height: float, pixels: int) -> tuple[int, int]:
    """The size at which the network sees a picture: at most about `pixels`, stretched to whole cells, not padded."""
    scale = min(1.0, (pixels / (width * height)) ** 0.5)
    cell = STRIDES[-1]
    return max(2, round(width * scale / cell)) * cell, max(2, round(height * scale / cell)) * cell
