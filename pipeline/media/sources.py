"""From whatever names a source to a local file, with its checksum."""

import contextlib
import functools
import hashlib
import os
import re
import stat
import tempfile
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, BinaryIO
from urllib.parse import unquote

from facesieve.pipeline import limits
from facesieve.pipeline.media.access import Access
from facesieve.pipeline.verdict import ErrorCode, JobError

_URI = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://")
_RETRY_DELAYS_SECONDS = (0.5, 2.0)
_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class Upload:
    """A file's content, as it arrives."""

    chunks: Iterable[bytes]
    name: str = "upload"

    @classmethod
    def of_file(cls, file: BinaryIO, name: str) -> "Upload":
        return cls(iter(functools.partial(file.read, _CHUNK_BYTES), b""), name)


Source = str | os.PathLike[str] | bytes | Upload


@dataclass(frozen=True)
class LocalFile:
    path: Path
    sha256: str


def is_uri(source: str) -> bool:
    return _URI.match(source) is not None


def public_name(source: Source) -> str:
    """The source as it was given, less a URL's credentials and query."""
    text = "upload" if isinstance(source, bytes) else source.name if isinstance(source, Upload) else os.fspath(source)
    return without_secrets(os.fsencode(text).decode(errors="replace"))


def without_secrets(text: str) -> str:
    """`text`, less the credentials, query and fragment of the URL in it, if it has one that is not a file's."""
    start = _URI.search(text)
    if start is None or start[1].lower() == "file":
        return text
    rest = text[start.end() :]
    # A password that was not percent-encoded may hold any of / ? #, so a host that has no valid port is not the host.
    authority = re.split(r"[/?#]", rest, maxsplit=1)[0]
    malformed = "@" not in authority and re.fullmatch(r"(\[.*\]|[^:]*)(:\d*)?", authority) is None
    credentials = rest.find("@") if malformed else authority.rfind("@")
    return text[: start.end()] + re.split(r"[?#]", rest[credentials + 1 :], maxsplit=1)[0]


@contextlib.contextmanager
def local_file(source: Source, access: Access | None, cancelled: threading.Event) -> Iterator[LocalFile]:
    if isinstance(source, bytes):
        source = Upload([source])
    scheme = _URI.match(source) if isinstance(source, str) else None
    if isinstance(source, Upload) or (scheme and scheme[1].lower() in ("http", "https")):
        with _spool() as (file, path):
            if isinstance(source, Upload):
                yield LocalFile(path, _digest(source.chunks, cancelled, file))
            else:
                yield LocalFile(path, _fetch(str(source), access, cancelled, file))
    elif scheme and scheme[1].lower() != "file":
        raise JobError(
            ErrorCode.INVALID_JOB, f"{scheme[0]:.40} is not supported: use a path, file://, http:// or https://"
        )
    else:
        yield _open_path(_path_of(os.fspath(source)), access, cancelled)


def _path_of(text: str) -> Path:
    if match := re.match(r"(?i)file:(//(localhost)?)?(?=/(?!/))", text):
        text = unquote(text[match.end() :], errors="surrogateescape")
    elif is_uri(text):
        raise JobError(
            ErrorCode.INVALID_JOB, "a file URI needs an absolute path on this machine: file:///folder/clip.mp4"
        )
    if not text or "\0" in text:
        raise JobError(ErrorCode.INVALID_JOB, "the path is empty, or holds a null character")
    return Path(text)


def _open_path(path: Path, access: Access | None, cancelled: threading.Event) -> LocalFile:
    try:
        path = Path(os.path.realpath(path)) if access is None else access.file(path)
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a device or a pipe"
            raise JobError(ErrorCode.UNREADABLE, f"this is {kind}, not a video or picture")
        limits.check(status.st_size, limits.SOURCE_BYTES, "bytes in a source")
        with path.open("rb") as file:
            return LocalFile(path, _digest(Upload.of_file(file, "").chunks, cancelled, None))
    except OSError as error:
        raise file_error(error) from None


def file_error(error: OSError) -> JobError:
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return JobError(ErrorCode.NOT_FOUND, "no such file")
    return JobError(ErrorCode.UNREADABLE, f"the file cannot be read: {error.strerror}")


@contextlib.contextmanager
def _spool() -> Iterator[tuple[IO[bytes], Path]]:
    """A temporary file and a path to it. On Linux it has no name, so not even a crash leaves it behind."""
    descriptors = Path(f"/proc/{os.getpid()}/fd")
    if descriptors.is_dir():
        with tempfile.TemporaryFile(prefix="facesieve-") as file:
            yield file, descriptors / str(file.fileno())
    else:
        with tempfile.NamedTemporaryFile(prefix="facesieve-") as named:
            yield named, Path(named.name)


def _fetch(uri: str, access: Access | None, cancelled: threading.Event, file: IO[bytes]) -> str:
    from facesieve.pipeline.media.download import download

    for delay in _RETRY_DELAYS_SECONDS:
        try:
            return _digest(download(uri, access), cancelled, file)
        except JobError as failure:
            if not failure.error.retryable or cancelled.wait(delay):
                raise
        file.seek(0)
        file.truncate()
    return _digest(download(uri, access), cancelled, file)


def _digest(chunks: Iterable[bytes], cancelled: threading.Event, copy: IO[bytes] | None) -> str:
    digest, size = hashlib.sha256(), 0
    for chunk in chunks:
        if cancelled.is_set():
            raise JobError(ErrorCode.CANCELLED, "the job was cancelled")
        size += len(chunk)
        limits.check(size, limits.SOURCE_BYTES, "bytes in a source")
        digest.update(chunk)
        if copy is not None:
            try:
                copy.write(chunk)
                copy.flush()
            except OSError as error:
                raise JobError(ErrorCode.INTERNAL, f"no temporary copy can be made: {error.strerror}", True) from None
    return digest.hexdigest()
