"""A grey image pyramid in integer arithmetic, so that every device makes the same pixels.

An octave is the one before it, averaged over 2x2 blocks. Its levels are interpolated from it, and have a border that
repeats the edge.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from facesieve.kernels.compiled import compiled

Grey = NDArray[np.uint8]
BORDER = 4
UNIT = 1 << 16
STEPS = (65536, 77936, 92682, 110218)  # from pixel to pixel of each level of an octave: UNIT * 2 ** (level / 4)


def level_scales(levels: NDArray[np.int32]) -> NDArray[np.float64]:
    """How many pixels of the picture a pixel of each of these levels spans."""
    return np.asarray(np.array(STEPS)[levels % len(STEPS)] / UNIT * 2.0 ** (levels // len(STEPS)))


def pyramid(picture: NDArray[np.uint8], smallest: int) -> Iterator[Grey]:
    """The levels of an RGB or grey picture, largest first, while both sides measure `smallest` with the border."""
    octave = to_grey(picture)
    while True:
        for step in STEPS:
            height, width = (side * UNIT // step + 2 * BORDER for side in octave.shape)
            if min(height, width) < max(smallest, 2 * BORDER + 1):
                return
            yield _interpolate(octave, _taps(height, len(octave), step), _taps(width, octave.shape[1], step))
        octave = _halve(octave)


def to_grey(picture: NDArray[np.uint8]) -> Grey:
    if picture.dtype != np.uint8 or picture.ndim < 2 or picture.shape[2:] not in ((), (3,)):
        raise ValueError(f"expected one uint8 picture, RGB or grey, got {picture.dtype} {picture.shape}")
    picture = np.ascontiguousarray(picture)
    return picture if picture.ndim == 2 else _luma(picture.reshape(-1)).reshape(picture.shape[:2])


@compiled
def _luma(rgb: NDArray[np.uint8]) -> Grey:
    grey = np.empty(len(rgb) // 3, np.uint8)
    for at in range(len(grey)):
        grey[at] = (77 * rgb[3 * at] + 150 * rgb[3 * at + 1] + 29 * rgb[3 * at + 2] + 128) >> 8
    return grey


@compiled
def _halve(grey: Grey) -> Grey:
    half = np.empty((grey.shape[0] // 2, grey.shape[1] // 2), np.uint8)
    for y in range(half.shape[0]):
        upper, lower = grey[2 * y], grey[2 * y + 1]
        for x in range(half.shape[1]):
            half[y, x] = (upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1] + 2) >> 2
    return half


@compiled
def _taps(count: int, length: int, step: int) -> NDArray[np.uint32]:
    """Where each of a level's rows or columns lies in its octave, in 256ths of a pixel."""
    taps = np.empty(count, np.uint32)
    for at in range(count):
        taps[at] = min(max((at - BORDER) * step + (step - UNIT) // 2, 0), (length - 1) * UNIT) >> 8
    return taps


@compiled
def _interpolate(grey: Grey, rows: NDArray[np.uint32], columns: NDArray[np.uint32]) -> Grey:
    height, width = grey.shape
    level = np.empty((len(rows), len(columns)), np.uint8)
    blended = np.zeros(width + 1, np.uint16)
    following = blended[1:]
    for y in range(len(rows)):
        top, down = rows[y] >> 8, np.uint16(rows[y] & 255)
        upper, lower = grey[top], grey[min(top + 1, height - 1)]
        for x in range(width):
            blended[x] = upper[x] * (256 - down) + lower[x] * down
        for x in range(len(columns)):
            left, across = np.uint32(columns[x] >> 8), np.uint8(columns[x])
            level[y, x] = (blended[left] * (256 - across) + following[left] * across + (1 << 15)) >> 16
    return level
