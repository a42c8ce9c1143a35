"""Decode the sampled frames of one span, and as few others as they need."""

from collections.abc import Callable, Iterator
from pathlib import Path

import av

from facesieve.engines.picture import Picture
from facesieve.pipeline import limits
from facesieve.pipeline.media.packets import Packets, open_span
from facesieve.pipeline.media.plan import Span
from facesieve.pipeline.media.stills import read_still
from facesieve.pipeline.media.video_picture import VideoPicture

# Gives a span's sampled pictures with their times, or None to leave the span to PyAV.
FastDecoder = Callable[[Path, Span, Callable[[], None]], list[tuple[float, Picture]] | None]


def configure(decoder: av.VideoCodecContext, span: Span) -> None:
    decoder.thread_count = 1
    # Without `explode`, most decoders paint over damage and say nothing. H.264's marks the frame instead, and with
    # `explode` would also object to starting in an open GOP.
    strictness = {} if decoder.name == "h264" else {"err_detect": "explode"}
    decoder.options = {**strictness, **span.decoder_hints, "max_pixels": str(2 * limits.VIDEO_PIXELS)}


class SpanDecoder:
    """Yields each sampled picture with its time. Afterwards `intact` says whether anything was damaged."""

    def __init__(
        self,
        path: Path,
        span: Span,
        still: bool,
        alive: Callable[[], None] = lambda: None,
        fast: FastDecoder | None = None,
    ) -> None:
        self._fast = fast
        self._path, self._span, self._still, self.alive = path, span, still, alive
        self.intact = True

    def __iter__(self) -> Iterator[tuple[float, Picture]]:
        if self._still:
            picture, self.intact = read_still(self._path)
            yield 0.0, picture
            return
        if self._fast and (pictures := self._fast(self._path, self._span, self.alive)) is not None:
            yield from pictures
            return
        with open_span(self._path, self._span, self.alive) as (stream, packets):
            aspect = float(stream.sample_aspect_ratio or 1)
            span, delivered = self._span, 0
            for frame in self._frames(stream.codec_context, packets):
                self.intact &= not frame.is_corrupt
                if frame.pts is not None and span.wanted[frame.pts]:
                    delivered += 1
                    limits.check(frame.width * frame.height, limits.VIDEO_PIXELS, "pixels in a frame")
                    yield float(span.packets["seconds"][frame.pts]), VideoPicture(frame, aspect)
            # Not every packet is a frame: it may be a second field, or a reference that is never shown.
            self.intact &= delivered * 3 >= int(span.wanted.sum())

    def _frames(self, decoder: av.VideoCodecContext, packets: Packets) -> Iterator[av.VideoFrame]:
        """Frames in showing order, each with its packet's place in the span as its `pts`."""
        configure(decoder, self._span)
        needed, wanted = self._span.needed.tolist(), self._span.wanted.tolist()
        for index, packet in enumerate(packets):
            self.alive()
            if not needed[index]:
                continue
            packet.pts, packet.dts = index, None
            decoder.skip_frame = "DEFAULT" if wanted[index] or not decoder.is_open else "NONREF"
            yield from self._decode(decoder, packet)
            if index + 1 < len(needed) and not needed[index + 1]:  # a gap follows, and then a key frame
                yield from self._decode(decoder, None)
                decoder.flush_buffers()
        yield from self._decode(decoder, None)

    def _decode(self, decoder: av.VideoCodecContext, packet: av.Packet[av.VideoStream] | None) -> list[av.VideoFrame]:
        try:
            return decoder.decode(packet)
        except av.FFmpegError:
            self.intact = False
            return []
