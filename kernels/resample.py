"""Cut a region from a picture and scale it: the detector's copy of a frame, and every face crop."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from facesieve.kernels.boxes import Region

Image = NDArray[np.uint8]


class Reading(NamedTuple):
    """The part of a picture that is read, and how often it is halved."""

    rows: slice
    columns: slice
    halvings: int
    placement: tuple[float, float, float, float]  # a, b, c, d: the result's (x, y) is the halved (a x + b, c y + d)


def reading(shape: tuple[int, ...], region: Region, width: int, height: int) -> Reading:
    halvings = max(0, math.floor(math.log2(min(region.width / width, region.height / height))))
    block = 1 << min(halvings, int(math.log2(min(shape[:2]))))
    rows = _whole_blocks(region.y, region.height, shape[0], block)
    columns = _whole_blocks(region.x, region.width, shape[1], block)
    across, down = region.width / width / block, region.height / height / block
    left, top = (region.x - columns.start) / block + (across - 1) / 2, (region.y - rows.start) / block + (down - 1) / 2
    return Reading(rows, columns, block.bit_length() - 1, (across, left, down, top))


def resample[Pixel: (np.uint8, np.uint16)](
    image: NDArray[Pixel], region: Region, width: int, height: int
) -> NDArray[Pixel]:
    """Scale `region` of `image` to width x height, repeating the edge where it reaches outside.

    Averages 2x2 blocks while that leaves enough pixels, then interpolates bilinearly. Reads only the region.
    """
    rows, columns, halvings, (across, left, down, top) = reading(image.shape, region, width, height)
    part = image[rows, columns]
    for _ in range(halvings):
        part = cv2.resize(part, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)  # type: ignore[assignment]
    matrix = np.array([[across, 0, left], [0, down, top]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    scaled = cv2.warpAffine(part, matrix, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(scaled, image.dtype)


def _whole_blocks(start: float, length: float, limit: int, block: int) -> slice:
    """The run of whole blocks inside the picture that interpolation over [start, start + length) reads."""
    blocks = limit // block
    first = min(max(math.floor(start / block) - 1, 0), blocks - 1)
    last = max(min(math.ceil((start + length) / block) + 1, blocks), first + 1)
    return slice(first * block, last * block)
