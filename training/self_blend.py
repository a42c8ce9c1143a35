"""Forge a real face by pasting an altered copy of it onto itself (after Shiohara and Yamasaki, 2022)."""

import cv2
import numpy as np
from numpy.typing import NDArray

from facesieve.kernels.resample import Image
from facesieve.training.degrade import as_image, blur, recolour, rescale, sharpen


def self_blend(crop: Image, rng: np.random.Generator) -> tuple[Image, Image]:
    """Return a real and a forged version of a square face crop."""
    altered = _retexture(recolour([crop], rng, strength=rng.uniform(0.1, 0.45))[0], rng)
    # Half of the time the real face is the altered one, so that no alteration by itself means fake.
    inside, outside = (altered, crop) if rng.random() < 0.5 else (crop, altered)
    mask = _face_mask(len(crop), rng) * np.float32(rng.choice([0.6, 0.8, 1, 1, 1]))
    return outside, as_image(cv2.blendLinear(_displace(inside, rng), outside, mask, 1 - mask))


def _retexture(crop: Image, rng: np.random.Generator) -> Image:
    side, draw = len(crop), rng.random()
    if draw < 0.35:  # a generator of low resolution
        return rescale(rescale(crop, max(32, round(side * rng.uniform(0.3, 0.7)))), side)
    if draw < 0.55:
        return sharpen(crop, rng.uniform(0.7, 1.5), rng.uniform(0.5, 1.5))
    if draw < 0.85:  # a face restorer: smooth skin between crisp edges
        smooth = as_image(cv2.bilateralFilter(crop, 5, rng.uniform(15, 45), 3))
        return sharpen(smooth, rng.uniform(0.8, 1.8), rng.uniform(0.3, 1.2))
    return blur(crop, 0.5)


def _displace(crop: Image, rng: np.random.Generator) -> Image:
    """Move the features by a few hundredths of the face, as when another person's are fitted in their place."""
    side = len(crop)
    coarse = side * (rng.normal(0, 0.01, (5, 5, 2)) + rng.normal(0, 0.012, 2))
    flow = cv2.resize(coarse.astype(np.float32), (side, side), interpolation=cv2.INTER_CUBIC)
    y, x = np.indices((side, side), np.float32)
    return as_image(cv2.remap(crop, x + flow[..., 0], y + flow[..., 1], cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE))


def _face_mask(side: int, rng: np.random.Generator) -> NDArray[np.float32]:
    """A soft, uneven patch over the inner face, or sometimes over the mouth and nose alone."""
    centre, radii = ((0.5, 0.66), (0.25, 0.22)) if rng.random() < 0.15 else ((0.5, 0.52), (0.34, 0.38))
    angles = np.linspace(0, 2 * np.pi, 10, endpoint=False) + rng.random()
    outline = np.column_stack([np.cos(angles), np.sin(angles)]) * radii * rng.uniform(0.85, 1.2, (10, 1))
    mask = np.zeros((64, 64), np.float32)
    cv2.fillPoly(mask, [(64 * (outline + centre + rng.normal(0, 0.02, 2))).astype(np.int32)], (1.0,))
    return np.asarray(cv2.resize(cv2.GaussianBlur(mask, (0, 0), rng.uniform(0.8, 3.5)), (side, side)), np.float32)
