"""A worker process: single-threaded, from decoding to scores. The supervisor runs it with a socket's descriptor."""

import contextlib
import signal
import sys
import time
from multiprocessing.connection import Connection

import cv2

from facesieve.engines.bundle import ModelError
from facesieve.engines.runtime import runtime_name
from facesieve.pipeline import tasks
from facesieve.pipeline.media.decode import SpanDecoder
from facesieve.pipeline.media.probe import probe
from facesieve.pipeline.media.sources import file_error
from facesieve.pipeline.span_analysis import SpanAnalyst
from facesieve.pipeline.verdict import ErrorCode, JobError

_HEARTBEAT_SECONDS = 0.25


class _Worker:
    def __init__(self, supervisor: Connection, analyse: SpanAnalyst) -> None:
        self._supervisor, self._analyse = supervisor, analyse
        self._next_beat = 0.0

    def serve(self) -> None:
        while True:
            task = self._supervisor.recv()
            self._next_beat = time.monotonic() + _HEARTBEAT_SECONDS
            answer: tasks.Answer | JobError
            try:
                answer = self._do(task)
            except JobError as error:
                answer = error
            except (FileNotFoundError, PermissionError) as error:
                answer = file_error(error)
            except Exception as error:  # one odd file must not take the worker from the other jobs
                answer = JobError(ErrorCode.INTERNAL, f"analysis failed: {type(error).__name__}: {error}"[:500])
            self._supervisor.send(answer)

    def _do(self, task: tasks.Task) -> tasks.Answer:
        plan, span = None, task.span
        if span is None:
            plan = probe(task.path, task.options.every, self._alive)
            if len(plan.spans) > 1:
                return tasks.Answer(plan, None)
            span = plan.spans[0]
        decoder = SpanDecoder(task.path, span, plan is not None and plan.still, self._alive)
        return tasks.Answer(plan, self._analyse(decoder, task.options))

    def _alive(self) -> None:
        if time.monotonic() >= self._next_beat:
            self._supervisor.send(tasks.ALIVE)
            if self._supervisor.recv() == tasks.STOP:
                raise JobError(ErrorCode.CANCELLED, "the job was cancelled")
            self._next_beat = time.monotonic() + _HEARTBEAT_SECONDS


def main() -> None:
    # A signal to the whole process group is the supervisor's to handle. We end when it closes the socket.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    cv2.setNumThreads(1)
    with Connection(int(sys.argv[1])) as supervisor, contextlib.suppress(EOFError, ConnectionError):
        try:
            setup = supervisor.recv()
            analyse = SpanAnalyst(setup.detector, setup.classifier)
        except ModelError as error:
            supervisor.send(error)
            return
        supervisor.send(f"{runtime_name()} {analyse.precisions}")
        _Worker(supervisor, analyse).serve()


if __name__ == "__main__":
    main()
