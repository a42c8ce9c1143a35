"""Integral images (summed-area tables), as Viola-Jones reads them."""

import cv2
import numpy as np
from numpy.typing import NDArray


def integral_images(grey: NDArray[np.uint8]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the sums and the sums of squares of (n, height, width) pictures, each (n, height + 1, width + 1).

    Entry (y, x) covers the pixels above and to the left of (y, x), so the first row and column are zero.
    """
    if grey.dtype != np.uint8 or grey.ndim != 3:
        raise ValueError(f"expected uint8 pictures as (n, height, width), got {grey.dtype} {grey.shape}")
    count, height, width = grey.shape
    sums, squares = np.empty((2, count, height + 1, width + 1), np.int64)
    for index, picture in enumerate(grey):
        # 32-bit sums overflow beyond 4K. Doubles hold every integer up to 2**53, which is 10**11 white pixels.
        sums[index], squares[index] = cv2.integral2(picture, sdepth=cv2.CV_64F, sqdepth=cv2.CV_64F)
    return sums, squares
