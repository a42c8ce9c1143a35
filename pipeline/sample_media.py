"""Clips made from one portrait, for the demo, the tests and the benchmarks.

The portrait is NASA's of the astronaut Eileen Collins, and is in the public domain.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import av
import cv2
import numpy as np

from facesieve.kernels.boxes import Region
from facesieve.kernels.resample import Image, resample

PORTRAIT = Path(__file__).parent / "portrait.jpg"
FACE = Region(179, 62, 91, 114)  # in the portrait's 512x512 pixels
RATE = 30


def portrait() -> Image:
    return np.asarray(cv2.imread(str(PORTRAIT), cv2.IMREAD_COLOR_RGB), np.uint8)


def tampered_portrait() -> Image:
    """A crude forgery: a mirrored, coarser copy of the inner face, blended over it."""
    image = portrait()
    x, y, width, height = map(int, FACE)
    face = image[y : y + height, x : x + width]
    coarse = cv2.resize(
        cv2.resize(face[:, ::-1], None, fx=0.45, fy=0.45, interpolation=cv2.INTER_AREA), (width, height)
    )
    mask = np.zeros((height, width), np.float32)
    cv2.ellipse(mask, (width // 2, height * 6 // 10), (width * 4 // 10, height * 35 // 100), 0, 0, 360, (1.0,), -1)
    soft = cv2.GaussianBlur(mask, (0, 0), 2)
    face[:] = cv2.blendLinear(coarse, face, soft, 1 - soft)
    return image


def camera_region(index: int, width: int, height: int) -> Region:
    """What a slowly drifting camera sees of the portrait in frame `index`."""
    scale = 440 / max(width, height)
    return Region(30 + 25 * np.sin(index / 40), 8 + 7 * np.sin(index / 27), width * scale, height * scale)


def filmed(image: Image, frames: int, width: int = 640, height: int = 360) -> Iterator[Image]:
    return (resample(image, camera_region(index, width, height), width, height) for index in range(frames))


def faceless() -> Image:
    """The portrait's upper right corner, with the model of a space shuttle."""
    return resample(portrait(), Region(310, 10, 200, 200), 512, 512)


def write_video(path: Path, frames: Iterable[Image], options: dict[str, str] | None = None, rate: int = RATE) -> Path:
    """As H.264, in the container that the suffix names."""
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate, options={"preset": "veryfast", "crf": "20", **(options or {})})
        for index, image in enumerate(frames):
            if index == 0:
                stream.codec_context.height, stream.codec_context.width = image.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        container.mux(stream.encode(None))
    return path
