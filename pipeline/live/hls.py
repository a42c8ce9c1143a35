"""Follow an HLS playlist. We fetch its segments ourselves, so that each URL passes the access rules."""

import threading
import time
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import urljoin

import m3u8

from facesieve.pipeline import limits
from facesieve.pipeline.media.access import Access
from facesieve.pipeline.media.download import download
from facesieve.pipeline.media.sources import RETRY_DELAYS_SECONDS
from facesieve.pipeline.verdict import ErrorCode, JobError

_LIVE_EDGE_SEGMENTS = 3  # where a player joins


class HttpStream:
    """The bytes of an HTTP stream, or of the segments if it is a playlist. `whole` turns false if any were missed."""

    def __init__(self, uri: str, access: Access | None, stop: threading.Event) -> None:
        self._uri, self._access, self._stop = uri, access, stop
        self.whole = True

    def __iter__(self) -> Iterator[bytes]:
        visited: list[str] = []
        chunks, start = download(self._uri, self._access, visited=visited), b""
        while len(start) < 16 and (chunk := next(chunks, b"")):
            start += chunk
        if not start.removeprefix(b"\xef\xbb\xbf").startswith(b"#EXTM3U"):
            yield start
            yield from chunks
            return
        playlist, uri = _parsed(start + _gathered(chunks, limits.PLAYLIST_BYTES, "a playlist")), visited[-1]
        if playlist.playlists:  # of the renditions, the best shows the most of a forgery
            uri = urljoin(uri, max(playlist.playlists, key=lambda option: option.stream_info.bandwidth or 0).uri)
            playlist, uri = self._playlist(uri)
        yield from self._segments(playlist, uri)

    def _segments(self, playlist: Any, uri: str) -> Iterator[bytes]:
        position = playlist.media_sequence or 0
        if not playlist.is_endlist:
            position += max(0, len(playlist.segments) - _LIVE_EDGE_SEGMENTS)
        header, grew_at = None, time.monotonic()
        while True:
            first, offset = playlist.media_sequence or 0, 0
            self.whole &= first <= position
            for number, segment in enumerate(playlist.segments, first):
                part = _byte_range(segment.byterange, offset)
                offset = part.stop if part else 0
                if number < position or segment.gap_tag:
                    continue
                if segment.key and segment.key.method != "NONE":
                    raise JobError(ErrorCode.UNREADABLE, "the stream is encrypted")
                if (start := segment.init_section) and (start.uri, start.byterange) != header:
                    header = start.uri, start.byterange
                    yield self._fetch(urljoin(uri, start.uri), _byte_range(start.byterange, 0))[0]
                yield self._fetch(urljoin(uri, segment.uri), part)[0]
                position, grew_at = number + 1, time.monotonic()
            if playlist.is_endlist or self._stop.wait(min(max((playlist.target_duration or 2) / 2, 0.5), 5)):
                return
            if time.monotonic() - grew_at > limits.STALL_SECONDS:
                raise JobError(ErrorCode.DOWNLOAD_FAILED, "the playlist has stopped growing", retryable=True)
            playlist, uri = self._playlist(uri)

    def _playlist(self, uri: str) -> tuple[Any, str]:
        content, uri = self._fetch(uri, None, limits.PLAYLIST_BYTES)
        return _parsed(content), uri

    def _fetch(self, uri: str, part: range | None, limit: int = limits.LIVE_WINDOW_BYTES) -> tuple[bytes, str]:
        """The content, and the URL that it came from after redirects."""
        visited, delays = [uri], list(RETRY_DELAYS_SECONDS)
        while True:
            try:
                return _gathered(download(uri, self._access, part, visited), limit, "a part of a stream"), visited[-1]
            except JobError as failure:
                if not (failure.error.retryable and delays) or self._stop.wait(delays.pop(0)):
                    raise


def _gathered(chunks: Iterable[bytes], limit: int, what: str) -> bytes:
    content = bytearray()
    for chunk in chunks:
        content += chunk
        limits.check(len(content), limit, f"bytes in {what}")
    return bytes(content)


def _parsed(content: bytes) -> Any:
    try:
        return m3u8.M3U8(content.decode("utf-8-sig"))
    except ValueError, KeyError, TypeError, IndexError:
        raise JobError(ErrorCode.UNREADABLE, "the HLS playlist is not valid") from None


def _byte_range(text: str | None, previous_end: int) -> range | None:
    """LENGTH[@START], where a missing start means straight after the segment before."""
    if not text:
        return None
    length, _, start = text.partition("@")
    if not (length + start).isdecimal():
        raise JobError(ErrorCode.UNREADABLE, "the HLS playlist has a byte range that is not valid")
    return range(int(start or previous_end), int(start or previous_end) + int(length))
