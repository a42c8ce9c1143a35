"""The shapes of work that are timed when the user brings no videos. They are made from the sample portrait."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

import av
import cv2
import numpy as np

from facesieve.kernels.resample import Image
from facesieve.pipeline.sample_media import RATE, faceless, filmed, portrait

_CODECS = {
    "h264": ("libx264", {"preset": "veryfast", "b-pyramid": "normal", "g": "120"}),
    "hevc": ("libx265", {"preset": "ultrafast", "x265-params": "log-level=none:keyint=120"}),
    "vp9": ("libvpx-vp9", {"deadline": "realtime", "cpu-used": "8", "g": "120"}),
    "av1": ("libsvtav1", {"preset": "12", "g": "120"}),
}
_BITS_A_PIXEL = 0.08  # 5 Mbit/s at 1080p


def _frames(faces: int, count: int, width: int, height: int) -> Iterator[Image]:
    """With a camera's noise: a clean picture would decode far faster than real video does."""
    columns, rows = (4, 3) if faces == 12 else (1, 1)
    noise = np.random.default_rng(0).integers(0, 7, (height + 64, width, 3), np.uint8)
    for index, image in enumerate(filmed(portrait() if faces else faceless(), count, width // columns, height // rows)):
        yield np.asarray(cv2.add(np.tile(image, (rows, columns, 1)), noise[index * 7 % 64 :][:height]), np.uint8)


def _videos(
    copies: int, seconds: int, height: int, codec: str = "h264", faces: int = 1
) -> Callable[[Path], list[Path]]:
    def make(folder: Path) -> list[Path]:
        width, (name, options) = height * 16 // 9, _CODECS[codec]
        with av.open(folder / "0.mp4", "w") as container:
            stream = container.add_stream(name, RATE, options={**options})
            assert isinstance(stream, av.VideoStream)
            stream.codec_context.width, stream.codec_context.height = width, height
            stream.codec_context.bit_rate = round(_BITS_A_PIXEL * width * height * RATE)
            for image in _frames(faces, seconds * RATE, width, height):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
            container.mux(stream.encode(None))
        return _copies(folder / "0.mp4", copies)

    return make


def _stills(copies: int) -> Callable[[Path], list[Path]]:
    def make(folder: Path) -> list[Path]:
        cv2.imwrite(str(folder / "0.jpg"), next(_frames(1, 1, 1280, 720))[..., ::-1])
        return _copies(folder / "0.jpg", copies)

    return make


def _copies(first: Path, count: int) -> list[Path]:
    paths = [first.with_stem(str(number)) for number in range(count)]
    for path in paths[1:]:
        os.link(first, path)
    return paths


WORKLOADS: dict[str, Callable[[Path], list[Path]]] = {
    "1080p": _videos(12, 10, 1080),
    "one-clip": _videos(1, 4, 720),
    "one-still": _stills(1),
    "stills": _stills(1000),
    "short-clips": _videos(200, 2, 360),
    "long": _videos(1, 120, 720),
    "360p": _videos(12, 10, 360),
    "4k": _videos(4, 4, 2160),
    **{codec: _videos(8, 4, 1080, codec) for codec in ("hevc", "vp9", "av1")},
    "no-face": _videos(8, 4, 1080, faces=0),
    "twelve-faces": _videos(4, 4, 1080, faces=12),
}
