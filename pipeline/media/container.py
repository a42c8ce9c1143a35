"""Opening a video file, such that it cannot make FFmpeg open anything else."""

import contextlib
import io
import os
from collections.abc import Iterator
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition

from facesieve.pipeline import limits
from facesieve.pipeline.verdict import ErrorCode, JobError

# Only formats that hold their own media. Playlists and scripts (HLS, DASH, concat) name other files, and FFmpeg would
# draw a text file as a video. Sound formats are here so that the error can say that there is only sound.
_FORMATS = (
    "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,mxf,dv,ivf,nut,yuv4mpegpipe,gif,apng,webp_anim,h264,hevc,obu,m4v,"
    "mpegvideo,mp3,wav,flac,aac,aiff,amr"
)
_NOT_THE_VIDEO = Disposition.attached_pic | Disposition.timed_thumbnails | Disposition.still_image


@contextlib.contextmanager
def open_video(path: Path) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    # A file object without a name: the format is told from the content, whatever the extension says.
    with io.FileIO(os.open(path, os.O_RDONLY)) as file, open_content(file) as container:
        yield container, main_stream(container)


def open_content(file: io.RawIOBase) -> InputContainer:
    options = {"format_whitelist": _FORMATS, "protocol_whitelist": "none"}
    try:
        return av.open(file, "r", container_options=options, buffer_size=1 << 16)
    except (av.FFmpegError, OSError) as error:
        message = "not a video or picture in a known format, or its header is damaged or cut off"
        raise JobError(ErrorCode.UNREADABLE, message) from error


def main_stream(container: InputContainer) -> av.VideoStream:
    videos = [stream for stream in container.streams.video if not stream.disposition & _NOT_THE_VIDEO]
    if not videos:
        raise JobError(ErrorCode.NO_VIDEO, f"the file holds {'only sound' if container.streams.audio else 'no video'}")
    videos = [stream for stream in videos if stream.codec_context is not None]
    if not videos:
        raise JobError(ErrorCode.UNREADABLE, "the video's codec is not supported")

    def pixels(stream: av.VideoStream) -> int:
        return stream.codec_context.width * stream.codec_context.height

    # The one that a player would show.
    stream = max(videos, key=lambda stream: (bool(stream.disposition & Disposition.default), pixels(stream)))
    limits.check(pixels(stream), limits.VIDEO_PIXELS, "pixels in a frame")
    return stream
