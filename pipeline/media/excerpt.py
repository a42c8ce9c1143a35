"""A span as a small video of its own, in memory, for DALI: it takes whole files, and misreads many."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av

from facesieve.pipeline.media.colour import is_hdr
from facesieve.pipeline.media.decode import configure
from facesieve.pipeline.media.packets import open_span
from facesieve.pipeline.media.plan import Span

_MOST_PACKET_BYTES = 2**28
_MOST_FRAME_BYTES = 2**31  # DALI holds all of a span's sampled frames at once
_TICK = Fraction(1, 25)


class UnsuitableError(Exception):
    """DALI cannot be trusted with this span. The message says why."""


@dataclass(frozen=True)
class Excerpt:
    """Its frames are numbered in decoding order. DALI hands a frame over as it is decoded, and so buffers none."""

    content: bytes
    wanted: list[tuple[float, int]]  # the time and number of each sampled frame
    first: av.VideoFrame  # frame 0 as PyAV decodes it, with the rotation and colour tags that DALI ignores
    pixel_aspect: float


def excerpt(path: Path, span: Span, codecs: tuple[str, ...], alive: Callable[[], None]) -> Excerpt:
    seconds, wanted = span.packets["seconds"].tolist(), span.wanted.tolist()
    with open_span(path, span, alive) as (stream, packets):
        decoder, buffer = stream.codec_context, io.BytesIO()
        if decoder.name not in codecs:
            raise UnsuitableError(f"its codec is {decoder.name}")
        frame_bytes = 3 * decoder.width * decoder.height
        if sum(wanted) * frame_bytes > _MOST_FRAME_BYTES or span.packets["size"].sum() > _MOST_PACKET_BYTES:
            raise UnsuitableError("its key frames are too far apart")
        configure(decoder, span)
        # H.264 in MP4 or Matroska starts each unit with its length, here in four bytes.
        by_length = decoder.name == "h264" and (setup := decoder.extradata or b"")[:1] == b"\1" and setup[4] & 3 == 3
        first, numbered, count = None, [], 0
        with av.open(buffer, "w", "matroska") as file:
            copy = file.add_stream_from_template(stream, opaque=True)
            for index, packet in enumerate(packets):
                alive()
                if packet.is_keyframe or not index:
                    key = _key_frame(decoder, packet, first)
                    first = first or key
                elif not wanted[index] and (seconds[index] < seconds[0] or (by_length and _disposable(packet))):
                    continue  # it refers to frames before the span, or nothing refers to it
                if wanted[index]:
                    numbered.append((seconds[index], count))
                packet.stream, packet.time_base, packet.pts, packet.dts = copy, _TICK, count, count
                packet.duration = 1
                file.mux_one(packet)
                count += 1
        if first is None or len(numbered) < sum(wanted):
            raise UnsuitableError("it is cut off")
        return Excerpt(buffer.getvalue(), sorted(numbered), first, float(stream.sample_aspect_ratio or 1))


def _key_frame(
    decoder: av.VideoCodecContext, packet: av.Packet[av.VideoStream], first: av.VideoFrame | None
) -> av.VideoFrame:
    """A stream can change its form at any key frame, and DALI would not notice."""
    frames = decoder.decode(packet) + decoder.decode(None)
    decoder.flush_buffers()
    if len(frames) != 1 or frames[0].is_corrupt:
        raise UnsuitableError("a key frame is damaged")
    frame, first = frames[0], first or frames[0]
    if frame.format.name not in ("yuv420p", "yuvj420p") or frame.interlaced_frame or is_hdr(frame.color_trc):
        raise UnsuitableError("it is not progressive 8-bit 4:2:0")
    if frame.width % 2 or frame.height % 2:
        raise UnsuitableError("its size is odd")
    if any(getattr(frame, tag) != getattr(first, tag) for tag in ("width", "height", "colorspace", "color_range")):
        raise UnsuitableError("its size or colours change")
    return frame


def _disposable(packet: av.Packet[av.VideoStream]) -> bool:
    """Whether an H.264 packet holds only slices that nothing refers to, and notes on them."""
    data, at = memoryview(packet), 0
    while at + 4 < len(data):
        if data[at + 4] not in (1, 6, 9):  # the unit's type, with a reference priority of zero
            return False
        at += 4 + int.from_bytes(data[at : at + 4])
    return True
