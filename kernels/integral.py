"""Integral images (summed-area tables), as Viola-Jones reads them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from facesieve.kernels.compiled import compiled
from facesieve.kernels.device import DeviceArray

_WARPS = 4


def integral_images[A: (NDArray[Any], DeviceArray)](grey: A) -> tuple[A, A]:
    """Return the sums and the sums of squares of (n, height, width) pictures, each int64 (n, height + 1, width + 1).

    Entry (y, x) covers the pixels above and to the left of (y, x), so the first row and column are zero.
    """
    return _launch(grey) if isinstance(grey, DeviceArray) else _integrals(grey, np.int64)


def wrapped_integral_images(grey: NDArray[np.uint8]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """The same modulo 2**32. The sum over a rectangle is still exact, if it fits 32 bits itself."""
    return _integrals(grey, np.int32)


def _launch(grey: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
    gpu, (count, height, width) = grey.gpu, grey.shape
    strips = -(-width // 32)
    before = gpu.empty((count * height, strips, 2), np.uint32)
    sums, squares = (gpu.empty((count, height + 1, width + 1), np.int64) for _ in range(2))
    gpu.launch("integral.row_sums", (-(-count * height // _WARPS), 1), 32 * _WARPS, grey, count * height, width, before)
    blocks = (-(-count * strips // _WARPS), 1)
    gpu.launch("integral.tables", blocks, 32 * _WARPS, grey, before, count, height, width, sums, squares)
    return sums, squares


def _integrals[Sum: (np.int32, np.int64)](
    grey: NDArray[np.uint8], kind: type[Sum]
) -> tuple[NDArray[Sum], NDArray[Sum]]:
    if grey.dtype != np.uint8 or grey.ndim != 3:
        raise ValueError(f"expected uint8 pictures as (n, height, width), got {grey.dtype} {grey.shape}")
    count, height, width = grey.shape
    sums, squares = np.empty((2, count, height + 1, width + 1), kind)
    _integrate(np.ascontiguousarray(grey), sums, squares)
    return sums, squares


@compiled
def _integrate[Sum: (np.int32, np.int64)](grey: NDArray[np.uint8], sums: NDArray[Sum], squares: NDArray[Sum]) -> None:
    count, height, width = grey.shape
    for n in range(count):
        sums[n, 0] = squares[n, 0] = 0
        for y in range(height):
            sums[n, y + 1, 0] = squares[n, y + 1, 0] = 0
            along = squares_along = np.int64(0)
            for x in range(width):
                pixel = np.int64(grey[n, y, x])
                along += pixel
                squares_along += pixel * pixel
                sums[n, y + 1, x + 1] = sums[n, y, x + 1] + along
                squares[n, y + 1, x + 1] = squares[n, y, x + 1] + squares_along
