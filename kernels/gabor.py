"""Gabor filtering: the texture input of the capsule graph network. The equations are those of its paper."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from facesieve.kernels.device import DeviceArray

ORIENTATIONS = 4
RADIUS = 3
_WAVELENGTH, _SIGMA, _ASPECT = 3.0, 1.4, 0.8
_TAP_UNIT = 127
_TILE = 16
_SHIFT = 6  # a response of 255 is a stripe of about 20 grey levels either way


def gabor_wave(
    a: NDArray[np.integer],
    b: NDArray[np.integer],
    wavelength: float,
    theta: float,
    psi: float,
    sigma: float,
    aspect: float,
) -> NDArray[np.complex128]:
    """Equation 1 at the points (a, b). Its real part is equation 2, and its imaginary part equation 3."""
    along = a * np.cos(theta) + b * np.sin(theta)  # equation 4
    across = -a * np.sin(theta) + b * np.cos(theta)  # equation 5
    envelope = np.exp(-(along**2 + aspect**2 * across**2) / (2 * sigma**2))
    return np.asarray(envelope * np.exp(1j * (2 * np.pi * along / wavelength + psi)))


def _taps() -> NDArray[np.int32]:
    """(orientation, real or imaginary, row, column), in whole numbers so that every device gets the same sums."""
    b, a = np.mgrid[-RADIUS : RADIUS + 1, -RADIUS : RADIUS + 1]
    thetas = np.pi * np.arange(ORIENTATIONS) / ORIENTATIONS
    waves = np.stack([gabor_wave(a, b, _WAVELENGTH, theta, 0, _SIGMA, _ASPECT) for theta in thetas])
    taps = np.rint(_TAP_UNIT * np.stack([waves.real, waves.imag], 1)).astype(np.int32)
    taps[..., RADIUS, RADIUS] -= taps.sum((2, 3))  # so that brightness alone gives no response
    return taps


TAPS = _taps()


def gabor_magnitudes[A: (NDArray[Any], DeviceArray)](crops: A) -> A:
    """The size of the complex response to the grey of RGB crops (n, height, width, 3), as (n, height, width, 4)."""
    if crops.dtype != np.uint8 or crops.ndim != 4 or crops.shape[3] != 3:
        raise ValueError(f"expected uint8 RGB crops, got {crops.dtype} {crops.shape}")
    count, height, width, _ = crops.shape
    if isinstance(crops, DeviceArray):
        gpu, tiles = crops.gpu, -(-height // _TILE) * -(-width // _TILE)
        there = gpu.empty((count, height, width, ORIENTATIONS), np.uint8)
        gpu.launch("gabor.magnitudes", (count, tiles), _TILE**2, crops, height, width, gpu.upload(TAPS), _SHIFT, there)
        return there
    magnitudes = np.empty((count, height, width, ORIENTATIONS), np.uint8)
    for crop, planes in zip(crops, magnitudes, strict=True):
        grey = cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY).astype(np.float32)  # which holds these sums exactly
        for index, pair in enumerate(TAPS.astype(np.float32)):
            real, imaginary = (
                cv2.filter2D(grey, -1, taps, borderType=cv2.BORDER_REPLICATE).astype(np.float64) for taps in pair
            )
            planes[..., index] = np.minimum(np.sqrt(real * real + imaginary * imaginary) / 2**_SHIFT, 255)
    return magnitudes
