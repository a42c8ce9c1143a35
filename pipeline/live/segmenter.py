"""A process that cuts a stream into small files at key frames. The supervisor never parses media itself.

It gets a socket's descriptor, and over it an RTSP URL or None, which means that the stream is on standard input.
It sends a `Cut` for each window, and last whether the stream ended cleanly, or a `JobError`.
"""

import contextlib
import io
import signal
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection

import av
from av.container import InputContainer

from facesieve.pipeline import limits
from facesieve.pipeline.live.cut import WINDOW_SECONDS, Cut
from facesieve.pipeline.media.container import main_stream, open_content
from facesieve.pipeline.verdict import ErrorCode, JobError

_RTSP = {"rtsp_transport": "tcp", "protocol_whitelist": "tcp", "allowed_media_types": "video"}
_LARGEST_STEP_SECONDS = 30  # between frames; a larger one, or one backwards, is a new clock


@dataclass
class _Window:
    packets: list[av.Packet[av.VideoStream]]
    size: int = 0


class _Segmenter:
    def __init__(self, container: InputContainer) -> None:
        self._container, self._stream = container, main_stream(container)
        self._tick = float(self._stream.time_base or 0)
        self._frame_seconds = 1 / float(self._stream.guessed_rate or 25)
        self.intact = True

    def __iter__(self) -> Iterator[Cut]:
        window, seconds, last_dts = _Window([]), 0.0, 0
        for packet, pts, dts in self._packets():
            if window.packets:
                new_clock = not 0 <= (dts - last_dts) * self._tick < _LARGEST_STEP_SECONDS
                length = (pts - (window.packets[0].pts or 0)) * self._tick
                if new_clock or (packet.is_keyframe and length >= WINDOW_SECONDS - self._frame_seconds / 2):
                    length = len(window.packets) * self._frame_seconds if new_clock else length
                    yield self._cut(window, seconds)
                    window, seconds = _Window([]), seconds + length
            last_dts = dts
            # Frames before a window's key frame, and those that refer to the window before, cannot be decoded.
            if pts >= (window.packets[0].pts or 0) if window.packets else packet.is_keyframe:
                window.packets.append(packet)
                window.size += packet.size
                limits.check(window.size, limits.LIVE_WINDOW_BYTES, "bytes between a stream's key frames")
        if window.packets:
            yield self._cut(window, seconds)

    def _packets(self) -> Iterator[tuple[av.Packet[av.VideoStream], int, int]]:
        try:
            for packet in self._container.demux(self._stream):
                self.intact &= not packet.is_corrupt
                if packet.size and packet.pts is not None:
                    yield packet, packet.pts, packet.pts if packet.dts is None else packet.dts
        except av.FFmpegError, OSError:
            self.intact = False

    def _cut(self, window: _Window, seconds: float) -> Cut:
        content, origin = io.BytesIO(), window.packets[0].pts or 0
        with av.open(content, "w", "matroska") as output:
            stream = output.add_stream_from_template(self._stream, opaque=True)
            for index, packet in enumerate(window.packets):
                # Matroska keeps no decoding times: these only have to pass the muxer's check that they rise.
                packet.pts, packet.dts = (packet.pts or 0) - origin, 0 if index else None
                packet.stream = stream
                output.mux(packet)
        return Cut(seconds, content.getvalue())


def _open(url: str | None) -> InputContainer:
    if url is None:
        return open_content(io.FileIO(sys.stdin.fileno()))
    try:
        return av.open(url, "r", "rtsp", container_options=_RTSP, timeout=limits.STALL_SECONDS)
    except av.FFmpegError as error:
        raise JobError(ErrorCode.DOWNLOAD_FAILED, f"the RTSP stream does not open: {error.strerror}") from None


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with Connection(int(sys.argv[1])) as supervisor, contextlib.suppress(EOFError, ConnectionError):
        try:
            with _open(supervisor.recv()) as container:
                segmenter = _Segmenter(container)
                for cut in segmenter:
                    supervisor.send(cut)
            supervisor.send(segmenter.intact)
        except JobError as error:
            supervisor.send(error)
        except av.FFmpegError, ValueError:
            supervisor.send(JobError(ErrorCode.UNREADABLE, "the stream's video cannot be cut into windows"))


if __name__ == "__main__":
    main()
