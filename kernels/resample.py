"""Cut a region from a picture and scale it: the detector's copy of a frame, and every face crop."""

import math
from typing import TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from facesieve.kernels.boxes import Region

Pixel = TypeVar("Pixel", np.uint8, np.uint16)


def resample(image: NDArray[Pixel], region: Region, width: int, height: int) -> NDArray[Pixel]:
    """Scale `region` of `image` to width x height, repeating the edge where it reaches outside.

    Averages 2x2 blocks while that leaves enough pixels, then interpolates bilinearly. Reads only the region.
    """
    halvings = max(0, math.floor(math.log2(min(region.width / width, region.height / height))))
    block = 1 << min(halvings, int(math.log2(min(image.shape[:2]))))
    top, bottom = _whole_blocks(region.y, region.height, image.shape[0], block)
    left, right = _whole_blocks(region.x, region.width, image.shape[1], block)
    part = image[top:bottom, left:right]
    for _ in range(block.bit_length() - 1):
        part = cv2.resize(part, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)  # type: ignore[assignment]
    across, down = region.width / width / block, region.height / height / block
    matrix = np.array(
        [
            [across, 0, (region.x - left) / block + (across - 1) / 2],
            [0, down, (region.y - top) / block + (down - 1) / 2],
        ]
    )
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    scaled = cv2.warpAffine(part, matrix, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(scaled, image.dtype)


def _whole_blocks(start: float, length: float, limit: int, block: int) -> tuple[int, int]:
    """The run of whole blocks inside the picture that interpolation over [start, start + length) reads."""
    blocks = limit // block
    first = min(max(math.floor(start / block) - 1, 0), blocks - 1)
    last = max(min(math.ceil((start + length) / block) + 1, blocks), first + 1)
    return first * block, last * block
