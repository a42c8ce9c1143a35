"""What cameras, editors and platforms do to a picture. Every picture of a group gets the same treatment."""

from fractions import Fraction

import av
import cv2
import numpy as np
from av.video.reformatter import Interpolation
from numpy.typing import NDArray

from facesieve.kernels.jpeg import to_jpeg
from facesieve.kernels.resample import Image


def as_image(pixels: NDArray[np.generic]) -> Image:
    return np.asarray(pixels, np.uint8)


def blur(image: Image, sigma: float) -> Image:
    return as_image(cv2.GaussianBlur(image, (0, 0), sigma))


def sharpen(image: Image, sigma: float, amount: float) -> Image:
    return as_image(cv2.addWeighted(image, 1 + amount, blur(image, sigma), -amount, 0))


def rescale(image: Image, side: int) -> Image:
    return as_image(
        cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA if side < len(image) else cv2.INTER_CUBIC)
    )


def recolour(images: list[Image], rng: np.random.Generator, strength: float = 1.0) -> list[Image]:
    """Change saturation, white balance, exposure and contrast. At full strength, some turn grey or dark."""
    saturation = 0.0 if strength >= 1 and rng.random() < 0.08 else 1 + strength * rng.uniform(-0.35, 0.3)
    exposure = (
        rng.uniform(0.25, 0.7) if strength >= 1 and rng.random() < 0.15 else 1 + strength * rng.uniform(-0.25, 0.25)
    )
    mixing = saturation * np.eye(3) + (1 - saturation) * np.array([0.299, 0.587, 0.114])
    gains = exposure * (1 + min(saturation, 1) * strength * rng.uniform(-0.08, 0.08, (3, 1)))
    matrix = np.column_stack([gains * mixing, np.full(3, strength * exposure * rng.uniform(-20, 20))])
    return [as_image(cv2.transform(image, matrix)) for image in images]


def degrade(images: list[Image], rng: np.random.Generator) -> list[Image]:
    """Scale, blur or sharpen, add noise to, and compress square crops."""
    if rng.random() < 0.5:
        share = rng.uniform(0.35, 1.2)
        images = [rescale(image, max(48, round(len(image) * share))) for image in images]
    draw, sigma = rng.random(), rng.uniform(0.5, 1.4)
    if draw < 0.25:
        images = [blur(image, sigma) for image in images]
    elif draw < 0.45:
        amount = rng.uniform(0.4, 1.5)
        images = [sharpen(image, sigma, amount) for image in images]
    if rng.random() < 0.25:
        level = rng.uniform(1, 6)
        noises = [level * rng.standard_normal((*image.shape[:2], 1), np.float32) for image in images]
        images = [as_image((image + noise).clip(0, 255)) for image, noise in zip(images, noises, strict=True)]
    draw = rng.random()
    if draw < 0.2:
        quality = int(rng.integers(35, 95))
        return [jpeg(image, quality) for image in images]
    if draw < 0.65:
        return _through_codec(images, "libx264", {"qp": str(rng.integers(18, 35)), "preset": "veryfast"}, rng)
    if draw < 0.8:
        step = str(rng.integers(2, 8))
        return _through_codec(images, "mpeg4", {"qmin": step, "qmax": step}, rng)
    return images


def jpeg(image: Image, quality: int) -> Image:
    return as_image(cv2.imdecode(np.frombuffer(to_jpeg(image, quality), np.uint8), cv2.IMREAD_COLOR_RGB))  # type: ignore[arg-type]


def _through_codec(images: list[Image], codec: str, options: dict[str, str], rng: np.random.Generator) -> list[Image]:
    """Encode the crops as one video frame, at a random offset from the codec's blocks, and decode it."""
    top, left = (int(offset) for offset in rng.integers(0, 16, 2))
    side = (max(len(image) for image in images) + 31) // 16 * 16
    tiles = [
        cv2.copyMakeBorder(image, top, side - top - len(image), left, side - left - len(image), cv2.BORDER_REPLICATE)
        for image in images
    ]
    encoder = av.CodecContext.create(codec, "w")
    assert isinstance(encoder, av.VideoCodecContext)
    encoder.width, encoder.height, encoder.pix_fmt = side, side * len(images), "yuv420p"
    encoder.time_base, encoder.thread_count, encoder.options = Fraction(1, 25), 1, {**options}
    planes = as_image(cv2.cvtColor(np.vstack(tiles), cv2.COLOR_RGB2YUV_I420))
    packets = encoder.encode(av.VideoFrame.from_ndarray(planes, format="yuv420p")) + encoder.encode(None)
    decoder = av.CodecContext.create(encoder.codec.canonical_name, "r")
    assert isinstance(decoder, av.VideoCodecContext)
    decoder.thread_count = 1
    (frame,) = decoder.decode(packets[0]) + decoder.decode(None)
    sheet = frame.to_ndarray(format="rgb24", interpolation=_SMOOTH_CHROMA, threads=1)
    return [
        as_image(sheet[index * side + top :, left:][: len(image), : len(image)]) for index, image in enumerate(images)
    ]


# As in analysis, where chroma is interpolated and not repeated. Chroma LBP sees the difference.
_SMOOTH_CHROMA = Interpolation.BILINEAR | Interpolation.FULL_CHR_H_INT | Interpolation.ACCURATE_RND
