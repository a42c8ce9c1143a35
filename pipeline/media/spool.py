"""Temporary copies of remote and uploaded files, within one budget for the whole process."""

import os
import tempfile
import threading
from pathlib import Path
from typing import ClassVar, Self

from facesieve.pipeline import limits
from facesieve.pipeline.verdict import ErrorCode, JobError


class SpoolFile:
    """On Linux the file has no name, so not even a crash leaves it behind. Workers reach it through `path`."""

    _lock = threading.Lock()
    total_bytes: ClassVar[int] = 0

    def __init__(self) -> None:
        descriptors = Path(f"/proc/{os.getpid()}/fd")
        nameless = descriptors.is_dir()
        self._file = (tempfile.TemporaryFile if nameless else tempfile.NamedTemporaryFile)(prefix="facesieve-")
        self.path = descriptors / str(self._file.fileno()) if nameless else Path(self._file.name)
        self._bytes = 0

    def write(self, chunk: bytes) -> None:
        if self._resize(self._bytes + len(chunk)) > limits.SPOOL_BYTES:
            message = f"the jobs in hand are over the limit of {limits.SPOOL_BYTES:,} bytes of temporary copies"
            raise JobError(ErrorCode.LIMIT_EXCEEDED, message, retryable=True)
        try:
            self._file.write(chunk)
            self._file.flush()
        except OSError as error:
            raise JobError(ErrorCode.INTERNAL, f"no temporary copy can be made: {error.strerror}", True) from None

    def clear(self) -> None:
        self._file.seek(0)
        self._file.truncate()
        self._resize(0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resize(0)
        self._file.close()

    def _resize(self, size: int) -> int:
        with self._lock:
            SpoolFile.total_bytes += size - self._bytes
            self._bytes = size
            return SpoolFile.total_bytes
