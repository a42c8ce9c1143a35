"""Haar features of many windows at once, in 32-bit integers.

A feature is a row of `COLUMNS` numbers: x, y, width and height of its coloured rectangle, the same of its white one,
a weight, and the `low` and `shift` of its bins. With sums of pixels,

    value = (weight * coloured - white) * gain        the weight evens out the areas, so brightness cancels
    gain  = 2**26 // max(isqrt(AREA * squares - sum**2), AREA * LEAST_DEVIATION)        and so does contrast
    bin   = clamp((value - low) >> shift, 0, BINS - 1)

The windows' integral images lie in one flat `table`, such that point (y, x) of window n is at `layout[y, x] + n`.
"""

import numpy as np
from numpy.typing import NDArray

from facesieve.kernels.compiled import compiled

Ints = NDArray[np.int32]
Layout = NDArray[np.int64]
WINDOW = 24
AREA = WINDOW * WINDOW
BINS = 16
GAIN_UNIT = 1 << 26
LEAST_DEVIATION = 4  # grey levels; a flatter window is mostly noise
WEIGHT, LOW, SHIFT, COLUMNS = 8, 9, 10, 11


@compiled
def _corners(table: Ints, layout: Layout, x: int, y: int, width: int, height: int) -> tuple[Ints, Ints, Ints, Ints]:
    right, bottom = x + width, y + height
    return table[layout[y, x] :], table[layout[y, right] :], table[layout[bottom, x] :], table[layout[bottom, right] :]


@compiled
def window_gains(sums: Ints, squares: Ints, layout: Layout, count: int) -> Ints:
    """The gain of each of the first `count` windows."""
    a, b, c, d = _corners(sums, layout, 0, 0, WINDOW, WINDOW)
    e, f, g, h = _corners(squares, layout, 0, 0, WINDOW, WINDOW)
    gains = np.empty(count, np.int32)
    for n in range(count):
        total, squared = np.float64(np.int32(a[n] - b[n] - c[n] + d[n])), np.int32(e[n] - f[n] - g[n] + h[n])
        # At these sizes doubles round to the same whole numbers as isqrt and //, and they have vector instructions.
        spread = np.sqrt(max(AREA * np.float64(squared) - total * total, (AREA * LEAST_DEVIATION) ** 2.0))
        gains[n] = np.int32(GAIN_UNIT / np.floor(spread))
    return gains


@compiled
def haar_values(table: Ints, layout: Layout, feature: Ints, gains: Ints, values: Ints) -> None:
    """Fill `values` for the first windows of the table, one for each gain."""
    a, b, c, d = _corners(table, layout, feature[0], feature[1], feature[2], feature[3])
    e, f, g, h = _corners(table, layout, feature[4], feature[5], feature[6], feature[7])
    weight = feature[WEIGHT]
    for n in range(len(gains)):
        values[n] = (weight * (a[n] - b[n] - c[n] + d[n]) - (e[n] - f[n] - g[n] + h[n])) * gains[n]


@compiled
def haar_values_at(
    table: Ints, layout: Layout, feature: Ints, windows: NDArray[np.uint32], gains: Ints, values: Ints
) -> None:
    """The same for scattered windows, which takes several times as long for each."""
    a, b, c, d = _corners(table, layout, feature[0], feature[1], feature[2], feature[3])
    e, f, g, h = _corners(table, layout, feature[4], feature[5], feature[6], feature[7])
    weight = feature[WEIGHT]
    for at in range(len(gains)):
        n = windows[at]
        values[at] = (weight * (a[n] - b[n] - c[n] + d[n]) - (e[n] - f[n] - g[n] + h[n])) * gains[at]


@compiled
def to_bins(feature: Ints, values: Ints) -> None:
    """Replace each value by its bin."""
    low, shift = feature[LOW], feature[SHIFT] & 31
    for n in range(len(values)):
        values[n] = min(max(np.int32(np.int32(values[n] - low) >> shift), np.int32(0)), np.int32(BINS - 1))
