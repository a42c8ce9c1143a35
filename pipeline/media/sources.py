"""From whatever names a source to a local file, with its checksum."""

import contextlib
import hashlib
import os
import re
import stat
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from facesieve.pipeline import limits
from facesieve.pipeline.media import s3
from facesieve.pipeline.media.access import Access
from facesieve.pipeline.media.naming import FileSource, Upload, scheme_of
from facesieve.pipeline.media.spool import SpoolFile
from facesieve.pipeline.verdict import ErrorCode, JobError

RETRY_DELAYS_SECONDS = (0.5, 2.0)


@dataclass(frozen=True)
class LocalFile:
    path: Path
    sha256: str


@contextlib.contextmanager
def local_file(source: FileSource, access: Access | None, cancelled: threading.Event) -> Iterator[LocalFile]:
    scheme = scheme_of(source)
    if isinstance(source, bytes | Upload):
        with SpoolFile() as copy:
            yield LocalFile(
                copy.path, _digest([source] if isinstance(source, bytes) else source.chunks, cancelled, copy)
            )
    elif scheme in ("http", "https", "s3"):
        with SpoolFile() as copy:
            yield LocalFile(copy.path, _fetch(str(source), access, cancelled, copy))
    elif scheme in ("", "file"):
        yield _open_path(_path_of(os.fspath(source)), access, cancelled)
    else:
        advice = (
            "analyse it as a live stream" if scheme == "rtsp" else "use a path, file://, http://, https:// or s3://"
        )
        raise JobError(ErrorCode.INVALID_JOB, f"{scheme:.40}:// is not supported here: {advice}")


def _path_of(text: str) -> Path:
    if match := re.match(r"(?i)file:(//(localhost)?)?(?=/(?!/))", text):
        text = unquote(text[match.end() :], errors="surrogateescape")
    elif scheme_of(text):
        raise JobError(ErrorCode.INVALID_JOB, "a file URI needs an absolute path on this machine: file:///a/clip.mp4")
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


def _fetch(uri: str, access: Access | None, cancelled: threading.Event, copy: SpoolFile) -> str:
    from facesieve.pipeline.media.download import download

    chunks = s3.download if scheme_of(uri) == "s3" else download
    for delay in RETRY_DELAYS_SECONDS:
        try:
            return _digest(chunks(uri, access), cancelled, copy)
        except JobError as failure:
            copy.clear()
            if not failure.error.retryable:
                raise
            cancelled.wait(delay)
    return _digest(chunks(uri, access), cancelled, copy)


def _digest(chunks: Iterable[bytes], cancelled: threading.Event, copy: SpoolFile | None) -> str:
    digest, size, started = hashlib.sha256(), 0, time.monotonic()
    for chunk in chunks:
        if cancelled.is_set():
            raise JobError(ErrorCode.CANCELLED, "the job was cancelled")
        size += len(chunk)
        limits.check(size, limits.SOURCE_BYTES, "bytes in a source")
        limits.check(time.monotonic() - started, limits.DOWNLOAD_SECONDS, "seconds for a download or upload")
        digest.update(chunk)
        if copy is not None:
            copy.write(chunk)
    return digest.hexdigest()
