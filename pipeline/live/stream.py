"""The supervisor's side of a live stream: feeds the segmenter, and takes its windows."""

import contextlib
import hashlib
import threading
from collections.abc import Iterable, Iterator
from typing import IO

from facesieve.pipeline.child import Child
from facesieve.pipeline.live.cut import Cut
from facesieve.pipeline.live.hls import HttpStream
from facesieve.pipeline.live.rtsp import relayed
from facesieve.pipeline.media.access import Access
from facesieve.pipeline.media.naming import Live, Upload, scheme_of
from facesieve.pipeline.verdict import ErrorCode, JobError


class LiveStream:
    """Yields windows as they come. Afterwards `failures` says what broke it off, and `whole` if all of it was read."""

    def __init__(self, live: Live, access: Access | None, cancelled: threading.Event) -> None:
        self._source, self._access, self._cancelled = live.stream, access, cancelled
        self._digest = hashlib.sha256()
        self.failures: list[JobError] = []
        self.whole = False

    @property
    def sha256(self) -> str:
        """Of the bytes that were received. An RTSP stream has none."""
        return "" if scheme_of(self._source) == "rtsp" else self._digest.hexdigest()

    def __iter__(self) -> Iterator[Cut]:
        source, scheme = self._source, scheme_of(self._source)
        if isinstance(source, str) and scheme not in ("http", "https", "rtsp"):
            raise JobError(
                ErrorCode.INVALID_JOB, "a live stream is an http://, https:// or rtsp:// URL, or is sent in chunks"
            )
        with contextlib.ExitStack() as stack:
            url = stack.enter_context(relayed(str(source), self._access, self.failures)) if scheme == "rtsp" else None
            child = Child("facesieve.pipeline.live.segmenter", piped=url is None)
            stack.callback(child.kill)
            (connection,) = child.connections
            chunks = source.chunks if isinstance(source, Upload) else HttpStream(source, self._access, self._cancelled)
            if child.stdin:
                threading.Thread(target=self._feed, args=(chunks, child.stdin), daemon=True).start()
            try:
                connection.send(url)
                while not self._cancelled.is_set():
                    if not connection.poll(0.25):
                        continue
                    if isinstance(message := connection.recv(), Cut):
                        yield message
                        continue
                    self.failures += [message] if isinstance(message, JobError) else []
                    self.whole = message is True and not self.failures and getattr(chunks, "whole", True)
                    break
            except EOFError, OSError:
                self.failures.append(JobError(ErrorCode.WORKER_FAILED, "the process that reads the stream died"))
        if self._cancelled.is_set():
            raise JobError(ErrorCode.CANCELLED, "the job was cancelled")

    def _feed(self, chunks: Iterable[bytes], pipe: IO[bytes]) -> None:
        with contextlib.suppress(OSError), pipe:  # the segmenter has ended, and has said why
            try:
                for chunk in chunks:
                    self._digest.update(chunk)
                    pipe.write(chunk)
                    pipe.flush()
            except JobError as failure:
                self.failures.append(failure)
            except BrokenPipeError:
                raise
            except Exception as error:  # from the caller's own iterator: the stream must not pass for whole
                self.failures.append(JobError(ErrorCode.UNREADABLE, f"the stream broke off ({type(error).__name__})"))
