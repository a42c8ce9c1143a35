"""Decode the sampled frames of one span, and as few others as they need."""

import contextlib
import itertools
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import av
from av.container import InputContainer

from facesieve.engines.picture import Picture
from facesieve.pipeline import limits
from facesieve.pipeline.media.container import open_video
from facesieve.pipeline.media.plan import NO_STAMP, Span
from facesieve.pipeline.media.stills import read_still
from facesieve.pipeline.media.video_picture import VideoPicture

Packets = Iterator["av.Packet[av.VideoStream]"]


class SpanDecoder:
    """Yields each sampled picture with its time. Afterwards `intact` says whether anything was damaged."""

    def __init__(self, path: Path, span: Span, still: bool, alive: Callable[[], None] = lambda: None) -> None:
        self._path, self._span, self._still, self.alive = path, span, still, alive
        self.intact = True

    def __iter__(self) -> Iterator[tuple[float, Picture]]:
        if self._still:
            picture, self.intact = read_still(self._path)
            yield 0.0, picture
            return
        with contextlib.ExitStack() as stack:
            container, stream = stack.enter_context(open_video(self._path))
            hints = _encoder_hints(container, stream) if self._span.first_packet else {}
            packets = self._seek(container, stream) if self._span.first_packet else _packets(container, stream)
            if packets is None:  # no index, or one that misleads: count packets from the start
                container, stream = stack.enter_context(open_video(self._path))
                packets = itertools.islice(_packets(container, stream), self._span.first_packet, None)
            aspect = float(stream.sample_aspect_ratio or 1)
            span, delivered = self._span, 0
            for frame in self._frames(stream.codec_context, packets, hints):
                self.intact &= not frame.is_corrupt
                if frame.pts is not None and span.wanted[frame.pts]:
                    delivered += 1
                    limits.check(frame.width * frame.height, limits.VIDEO_PIXELS, "pixels in a frame")
                    yield float(span.packets["seconds"][frame.pts]), VideoPicture(frame, aspect)
            # Not every packet is a frame: it may be a second field, or a reference that is never shown.
            self.intact &= delivered * 3 >= int(span.wanted.sum())

    def _seek(self, container: InputContainer, stream: av.VideoStream) -> Packets | None:
        """The packets from the span's first on, or None if seeking does not lead to it."""
        first = self._span.packets[0]
        if first["stamp"] == NO_STAMP:
            return None
        # Some containers seek by the time of showing, others by the time of decoding.
        for target in (first["stamp"], first["seek_stamp"] - 1):
            try:
                container.seek(int(target), stream=stream)
            except av.FFmpegError:
                continue
            packets = _packets(container, stream)
            for packet in packets:
                self.alive()
                stamp = packet.dts if packet.pts is None else packet.pts
                if stamp == first["stamp"] and packet.size == first["size"]:
                    return itertools.chain([packet], packets)
                if stamp is None or stamp > first["stamp"]:
                    break
        return None

    def _frames(
        self, decoder: av.VideoCodecContext, packets: Packets, hints: dict[str, str]
    ) -> Iterator[av.VideoFrame]:
        """Frames in showing order, each with its packet's place in the span as its `pts`."""
        decoder.thread_count = 1
        # Without `explode`, most decoders paint over damage and say nothing. H.264's marks the frame instead, and with
        # `explode` would also object to starting in an open GOP.
        strictness = {} if decoder.name == "h264" else {"err_detect": "explode"}
        decoder.options = {**strictness, **hints, "max_pixels": str(2 * limits.VIDEO_PIXELS)}
        needed, wanted = self._span.needed.tolist(), self._span.wanted.tolist()
        for index, packet in enumerate(itertools.islice(packets, len(needed))):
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

    def _decode(self, decoder: av.VideoCodecContext, packet: "av.Packet[av.VideoStream] | None") -> list[av.VideoFrame]:
        try:
            return decoder.decode(packet)
        except av.FFmpegError:
            self.intact = False
            return []


def _encoder_hints(container: InputContainer, stream: av.VideoStream) -> dict[str, str]:
    """Old x264 wrote 4:4:4 wrongly. The decoder allows for that if it knows the build, which the first packet names."""
    first = next(_packets(container, stream), None)
    build = re.search(rb"x264 - core (\d{1,4})", b"" if first is None else bytes(first))
    return {"x264_build": build[1].decode()} if build and stream.codec_context.name == "h264" else {}


def _packets(container: InputContainer, stream: av.VideoStream) -> Packets:
    with contextlib.suppress(av.FFmpegError, OSError):  # probing met the same damage, and has noted it
        yield from (packet for packet in container.demux(stream) if packet.size)
