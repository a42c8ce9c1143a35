"""Decode a span with DALI, on NVDEC. Its frames stay on the GPU."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import av
import numpy as np
from nvidia import dali

from facesieve.engines.picture import FramePicture, Picture
from facesieve.kernels.boxes import Region
from facesieve.kernels.device import Array, Gpu
from facesieve.kernels.views import Frame
from facesieve.pipeline.media.colour import from_bt601
from facesieve.pipeline.media.excerpt import Excerpt, UnsuitableError, excerpt
from facesieve.pipeline.media.plan import Span
from facesieve.pipeline.media.video_picture import VideoPicture

log = logging.getLogger(__name__)

# DALI pairs each decoded picture with one packet. On NVDEC that fails for VP8, VP9 and AV1, which hide frames.
_NVDEC_CODECS = ("h264", "hevc")
_CPU_CODECS = ("vp8", "vp9", "mjpeg")
_CHECK_SIDE, _CHECK_LEVELS = 64, 3.0


class DaliDecoder:
    """For one thread. Without a GPU it uses DALI's CPU back end, which is of use only to test it."""

    def __init__(self, gpu: Gpu | None) -> None:
        self._gpu = gpu
        self._pipeline: Any = None

    def __call__(self, path: Path, span: Span, alive: Callable[[], None]) -> list[tuple[float, Picture]] | None:
        """Each sampled picture with its time, or None if the span is one for PyAV."""
        try:
            return self._pictures(excerpt(path, span, _NVDEC_CODECS if self._gpu else _CPU_CODECS, alive))
        except (UnsuitableError, av.FFmpegError, ValueError) as reason:
            log.debug("PyAV decodes this span: %s", reason)
            return None

    def _pictures(self, video: Excerpt) -> list[tuple[float, Picture]]:
        numbers = sorted({0, *(number for _, number in video.wanted)})
        known, colour = VideoPicture(video.first, video.pixel_aspect), from_bt601(video.first.colorspace)
        pictures = {
            number: FramePicture(Frame(pixels, known.orientation, colour), known.width, known.height)
            for number, pixels in zip(numbers, self._decode(video.content, numbers), strict=True)
        }
        whole = Region(0, 0, known.width, known.height)
        ours, theirs = (picture.view(whole, _CHECK_SIDE, _CHECK_SIDE) for picture in (known, pictures[0]))
        if np.abs(ours.astype(int) - theirs).mean() > _CHECK_LEVELS:
            raise UnsuitableError("DALI's first frame differs from PyAV's")
        return [(seconds, pictures[number]) for seconds, number in video.wanted]

    def _decode(self, content: bytes, numbers: list[int]) -> Array:
        try:
            self._pipeline = self._pipeline or self._new_pipeline()
            (batch,) = self._pipeline.run(
                video=[np.frombuffer(content, np.uint8)], frames=[np.array(numbers, np.int32)]
            )
        except (RuntimeError, ValueError, IndexError, MemoryError) as error:
            self._pipeline = None  # one that has failed cannot run again
            raise UnsuitableError(f"DALI failed: {error}") from error
        return self._gpu.borrow(batch[0]) if self._gpu else np.array(batch[0])

    def _new_pipeline(self) -> Any:
        pipeline = dali.Pipeline(
            batch_size=1, num_threads=1, device_id=0 if self._gpu else None, prefetch_queue_depth=1
        )
        with pipeline:
            video = dali.fn.external_source(name="video", dtype=dali.types.UINT8, ndim=1)
            frames = dali.fn.external_source(name="frames", dtype=dali.types.INT32, ndim=1)
            device = "mixed" if self._gpu else "cpu"
            pipeline.set_outputs(
                dali.fn.decoders.video(video, frames=frames, pad_mode="none", affine=False, device=device)
            )
        return pipeline
