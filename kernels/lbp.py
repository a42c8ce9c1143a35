"""Colour local binary patterns: the texture input of iCaps-Dfake."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from facesieve.kernels.device import DeviceArray

PLANES = 6
BINS = 256
# (row, column) in the 3x3 window, clockwise from the top left. The first is the code's highest bit.
_NEIGHBOURS = ((0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0))


def lbp_planes(rgb: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return the codes of H, S, V, Y, Cb and Cr as (6, height - 2, width - 2). Border pixels have no code."""
    y, cr, cb = cv2.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb))
    planes = np.stack([*cv2.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV)), y, cb, cr])
    _, height, width = planes.shape
    # On the flat buffer a neighbour is a fixed offset, so each comparison is one contiguous pass.
    flat = planes.reshape(-1)
    count = flat.size - 2 * width - 2
    centre = flat[width + 1 : width + 1 + count]
    codes = np.zeros(flat.size, np.uint8)
    inner = codes[:count]
    for row, column in _NEIGHBOURS:
        start = row * width + column
        inner += inner
        inner += (flat[start : start + count] >= centre).view(np.uint8)
    return codes.reshape(PLANES, height, width)[:, :-2, :-2]


def lbp_histograms[A: (NDArray[Any], DeviceArray)](crops: A) -> A:
    """Count the codes of RGB crops (n, height, width, 3), as int32 (n, 6, 256)."""
    if crops.dtype != np.uint8 or crops.ndim != 4 or crops.shape[3] != 3 or min(crops.shape[1:3]) < 3:
        raise ValueError(f"expected uint8 RGB crops of 3x3 pixels or more, got {crops.dtype} {crops.shape}")
    if isinstance(crops, DeviceArray):
        there = crops.gpu.empty((len(crops), PLANES, BINS), np.int32)
        crops.gpu.launch("lbp.histograms", (len(crops), 1), 256, crops, *crops.shape[1:3], there)
        return there
    counts = np.empty((len(crops), PLANES, BINS), np.int32)
    for crop, histograms in zip(crops, counts, strict=True):
        for plane, histogram in zip(lbp_planes(crop), histograms, strict=True):
            histogram[:] = cv2.calcHist([plane], [0], None, [BINS], [0, BINS]).ravel()
    return counts
