"""Read a file's packets without decoding them, and plan its analysis. Headers are often absent or wrong."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from facesieve.pipeline import limits
from facesieve.pipeline.media.container import open_video
from facesieve.pipeline.media.plan import NO_STAMP, PACKET, Plan, cut_spans, still_plan
from facesieve.pipeline.media.stills import is_still
from facesieve.pipeline.verdict import ErrorCode, JobError

_DURATION_SLACK_SECONDS = 0.25
_ASF_HEADER_BYTES = 1 << 16
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")


def probe(path: Path, every: int, alive: Callable[[], None] = lambda: None) -> Plan:
    """`alive` is called now and then, and may raise to stop the work."""
    if path.stat().st_size == 0:
        raise JobError(ErrorCode.EMPTY_FILE, "the file is empty")
    if is_still(path):
        return still_plan()
    with open_video(path) as (container, stream):
        reader = _PacketReader(container, stream)
        packets = np.fromiter(reader.rows(alive), PACKET)
        is_asf = container.format.name == "asf"
        complete = reader.intact and (_has_stated_size(path) if is_asf else reader.reached_stated_end())
        if container.format.name == "mpegts":  # it states no length, but comes in whole packets of one of these sizes
            complete &= any(path.stat().st_size % size == 0 for size in (188, 192, 204))
    shown = packets["shown"]
    if not shown.any():
        raise JobError(ErrorCode.UNREADABLE, "the file holds no frames, or is cut off before the first")
    first = float(packets["seconds"][shown].min())
    packets["seconds"] -= first
    limits.check(reader.video_end - first, limits.DURATION_SECONDS, "seconds of video")
    spans = [replace(span, decoder_hints=reader.decoder_hints) for span in cut_spans(packets, every)]
    return Plan(spans, reader.video_end - first, int(shown.sum()), complete)


class _PacketReader:
    def __init__(self, container: InputContainer, stream: av.VideoStream) -> None:
        self._container, self._stream = container, stream
        self._frame_seconds = 1 / float(stream.guessed_rate or 25)
        self._file_end = 0.0
        self.video_end = -np.inf
        self.intact = True
        self.decoder_hints: dict[str, str] = {}

    def rows(self, alive: Callable[[], None]) -> Iterator[tuple[int, int, int, float, bool, bool]]:
        ticks = [float(stream.time_base or 0) for stream in self._container.streams]
        video, count, shift, last_dts, seconds = self._stream.index, 0, 0.0, None, -self._frame_seconds
        try:
            for packet in self._container.demux():
                alive()
                if not packet.size or packet.stream_index >= len(ticks):
                    continue
                tick, pts, dts = ticks[packet.stream_index], packet.pts, packet.dts
                stamp = dts if pts is None else pts
                length = (packet.duration or 0) * tick
                if packet.stream_index != video:
                    self._file_end = max(self._file_end, (stamp or 0) * tick + length)
                    continue
                if stamp is not None and dts is not None and last_dts is not None and (last_dts - dts) * tick > 0.5:
                    shift = self.video_end - stamp * tick  # recordings joined end to end: the clock starts again
                last_dts = dts if dts is not None else last_dts
                seconds = seconds + self._frame_seconds if stamp is None else stamp * tick + shift
                if not packet.is_discard:
                    self.video_end = max(self.video_end, seconds + (length or self._frame_seconds))
                self.intact &= not packet.is_corrupt
                if not count and self._stream.codec_context.name == "h264":
                    self.decoder_hints = _x264_hints(bytes(packet))
                count += 1
                limits.check(count, limits.FRAMES, "frames")
                stamps = (NO_STAMP, NO_STAMP) if stamp is None else (stamp, stamp if dts is None else dts)
                yield *stamps, packet.size, seconds, packet.is_keyframe, not packet.is_discard
        except av.FFmpegError, OSError:
            self.intact = False
        if "mov" in self._container.format.name.split(","):  # its index lists every frame
            self.intact &= count >= len(self._stream.index_entries)
        elif self._container.format.name == "avi":  # its header counts the frames' slots, filled or not
            self.intact &= self._stream.frames * ticks[video] <= self.video_end + _DURATION_SLACK_SECONDS

    def reached_stated_end(self) -> bool:
        """False if the header promises more time than any stream delivered: the file was cut off."""
        container = self._container
        if container.duration is None or container.duration_estimation_method != "stream":
            return True
        if "mov" in container.format.name.split(","):
            return True
        slack = max(_DURATION_SLACK_SECONDS, 2 * self._frame_seconds)
        return max(self._file_end, self.video_end) + slack >= container.duration / av.time_base


def _has_stated_size(asf: Path) -> bool:
    """ASF's packets state no lengths, and FFmpeg drops its duration when it is cut off. A broadcast states size 0."""
    with asf.open("rb") as file:
        properties = file.read(_ASF_HEADER_BYTES).partition(_ASF_FILE_PROPERTIES)[2]
    return asf.stat().st_size >= int.from_bytes(properties[24:32], "little")


def _x264_hints(first_packet: bytes) -> dict[str, str]:
    """Old x264 wrote 4:4:4 wrongly. The decoder allows for that if it knows the build, which the first packet names."""
    build = re.search(rb"x264 - core (\d{1,4})", first_packet)
    return {"x264_build": build[1].decode()} if build else {}
