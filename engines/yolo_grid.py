"""The YOLO's grid of cells, and the size at which it sees a picture."""

import functools

import numpy as np
from numpy.typing import NDArray

STRIDES = (8, 16, 32)
BOX_UNIT = 4  # a size of zero in the output means this many strides
SHORTEST_SIDE, LONGEST_SIDE = 64, 1024


@functools.lru_cache(maxsize=64)
def cells(width: int, height: int) -> NDArray[np.float32]:
    """The centre x, centre y and stride of each cell, in the order of the network's output."""
    grids = []
    for stride in STRIDES:
        y, x = np.mgrid[stride / 2 : height : stride, stride / 2 : width : stride]
        grids.append(np.stack([x.ravel(), y.ravel(), np.full(x.size, stride)], 1))
    return np.concatenate(grids).astype(np.float32)


def input_size(width: float, height: float, pixels: int) -> tuple[int, int]:
    """The size at which the network sees a picture: at most about `pixels`, stretched to whole cells, not padded."""
    scale = min(1.0, (pixels / (width * height)) ** 0.5, LONGEST_SIDE / max(width, height))
    cell = STRIDES[-1]
    across, down = (max(SHORTEST_SIDE, round(side * scale / cell) * cell) for side in (width, height))
    return across, down
