"""The kinds of source, and the name under which each appears in verdicts and logs."""

import functools
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import BinaryIO

_URI = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://")
_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class Upload:
    """A file's content, as it arrives."""

    chunks: Iterable[bytes]
    name: str = "upload"

    @classmethod
    def of_file(cls, file: BinaryIO, name: str) -> Upload:
        read = getattr(file, "read1", file.read)  # does not wait for a pipe to fill the chunk
        return cls(iter(functools.partial(read, _CHUNK_BYTES), b""), name)


@dataclass(frozen=True)
class Live:
    """A stream that is analysed as it comes: an HLS, RTSP or HTTP URL, or MPEG-TS or fragmented MP4 in chunks."""

    stream: str | Upload


FileSource = str | os.PathLike[str] | bytes | Upload
Source = FileSource | Live


def scheme_of(source: object) -> str:
    """In lower case, and empty for whatever is no URI."""
    return match[1].lower() if isinstance(source, str) and (match := _URI.match(source)) else ""


def public_name(source: Source) -> str:
    """The source as it was given, less a URL's credentials and query."""
    if isinstance(source, Live):
        source = source.stream
    text = "upload" if isinstance(source, bytes) else source.name if isinstance(source, Upload) else os.fspath(source)
    return _without_secrets(text.encode(errors="replace").decode())


def _without_secrets(text: str) -> str:
    start = _URI.search(text)
    if start is None or start[1].lower() == "file":
        return text
    rest = text[start.end() :]
    # A password that was not percent-encoded may hold any of / ? #, so a host that has no valid port is not the host.
    authority = re.split(r"[/?#]", rest, maxsplit=1)[0]
    malformed = "@" not in authority and re.fullmatch(r"(\[.*\]|[^:]*)(:\d*)?", authority) is None
    credentials = rest.find("@") if malformed else authority.rfind("@")
    rest = rest[credentials + 1 :]
    return text[: start.end()] + re.split(r"[?]" if start[1].lower() == "s3" else r"[?#]", rest, maxsplit=1)[0]
