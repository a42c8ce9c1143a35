"""Read the packets of one span."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import av
from av.container import InputContainer

from facesieve.pipeline.media.container import open_video
from facesieve.pipeline.media.plan import NO_STAMP, Span

Packets = Iterator["av.Packet[av.VideoStream]"]


@contextlib.contextmanager
def open_span(path: Path, span: Span, alive: Callable[[], None]) -> Iterator[tuple[av.VideoStream, Packets]]:
    with contextlib.ExitStack() as stack:
        container, stream = stack.enter_context(open_video(path))
        packets = _seek(container, stream, span, alive) if span.first_packet else _packets(container, stream)
        if packets is None:  # no index, or one that misleads: count packets from the start
            container, stream = stack.enter_context(open_video(path))
            packets = itertools.islice(_packets(container, stream), span.first_packet, None)
        yield stream, itertools.islice(packets, len(span.packets))


def _seek(container: InputContainer, stream: av.VideoStream, span: Span, alive: Callable[[], None]) -> Packets | None:
    """The packets from the span's first on, or None if seeking does not lead to it."""
    first = span.packets[0]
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
            alive()
            stamp = packet.dts if packet.pts is None else packet.pts
            if stamp == first["stamp"] and packet.size == first["size"]:
                return itertools.chain([packet], packets)
            if stamp is None or stamp > first["stamp"]:
                break
    return None


def _packets(container: InputContainer, stream: av.VideoStream) -> Packets:
    with contextlib.suppress(av.FFmpegError, OSError):  # probing met the same damage, and has noted it
        yield from (packet for packet in container.demux(stream) if packet.size)
