"""From a video's YCbCr to the sRGB that a player shows."""

import functools

import cv2
import numpy as np
from numpy.typing import NDArray

from facesieve.kernels.views import colour_map

# Numbers of ITU-T H.273. An untagged video is read as BT.601, as FFmpeg does.
_LUMA_WEIGHTS = {1: (0.2126, 0.0722), 7: (0.212, 0.087), 9: (0.2627, 0.0593), 10: (0.2627, 0.0593)}
_BT601 = (0.299, 0.114)
_PQ, _HLG = 16, 18
_BT2020_TO_BT709 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])
_PAPER_WHITE_NITS = 203  # ITU-R BT.2408
_KNEE = 0.8


def is_hdr(transfer: int) -> bool:
    return transfer in (_PQ, _HLG)


def from_bt601(matrix: int) -> NDArray[np.int32] | None:
    """The map that corrects RGB which was made as if the video were BT.601, or None if it is."""
    if matrix not in _LUMA_WEIGHTS:
        return None
    right, taken = (_conversion(8, number, True)[:, :3] for number in (matrix, 0))
    return colour_map(right @ np.linalg.inv(taken))


def to_rgb(
    ycbcr: NDArray[np.uint8] | NDArray[np.uint16], bits: int, matrix: int, full_range: bool, transfer: int
) -> NDArray[np.uint8]:
    conversion = _conversion(bits, matrix, full_range)
    if bits == 8 and not is_hdr(transfer):
        return np.asarray(cv2.transform(ycbcr, conversion), np.uint8)
    rgb = np.asarray(cv2.transform(ycbcr.astype(np.float32), conversion).clip(0, 255), np.float32)
    if is_hdr(transfer):
        rgb = 255 * _tone_map(np.asarray(rgb / 255, np.float32), transfer)
    return np.asarray(cv2.convertScaleAbs(rgb), np.uint8)


@functools.lru_cache(maxsize=32)
def _conversion(bits: int, matrix: int, full_range: bool) -> NDArray[np.float32]:
    """The 3x4 affine map from code values to RGB from 0 to 255."""
    red, blue = _LUMA_WEIGHTS.get(matrix, _BT601)
    green = 1 - red - blue
    from_rgb = np.array([[red, green, blue], [-red, -green, 1 - blue], [1 - red, -green, -blue]])
    from_rgb /= [[1], [2 * (1 - blue)], [2 * (1 - red)]]
    step = 2 ** (bits - 8)
    ranges = np.full(3, 2**bits - 1) if full_range else step * np.array([219, 224, 224])
    linear = 255 * np.linalg.inv(from_rgb) / ranges
    zero = step * np.array([0 if full_range else 16, 128, 128])
    return np.column_stack([linear, -linear @ zero]).astype(np.float32)


def _tone_map(signal: NDArray[np.float32], transfer: int) -> NDArray[np.float32]:
    """HDR in BT.2020 (ITU-R BT.2100) to SDR: paper white becomes nearly white, and what is brighter is squeezed in."""
    if transfer == _PQ:
        power = signal ** (1 / 78.84375)
        nits = 10000 * ((power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)
    else:
        scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        nits = 1000 * scene * (scene @ np.array([0.2627, 0.678, 0.0593], np.float32))[..., None] ** 0.2
    light = cv2.transform(nits / _PAPER_WHITE_NITS, _BT2020_TO_BT709).clip(0)
    light = np.where(light <= _KNEE, light, _KNEE + (1 - _KNEE) * np.tanh((light - _KNEE) / (1 - _KNEE)))
    return np.asarray(light ** (1 / 2.4), np.float32)
