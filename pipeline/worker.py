"""A worker process: from decoding to scores. The supervisor runs it with a socket's descriptor for each lane."""

import contextlib
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection

import cv2

from facesieve.engines.base_weights import cache_folder
from facesieve.engines.bundle import ModelError
from facesieve.engines.gpu.runtime import GpuRuntime
from facesieve.engines.runtime import cpu_runtime
from facesieve.pipeline import tasks
from facesieve.pipeline.media.decode import FastDecoder, SpanDecoder
from facesieve.pipeline.media.probe import probe
from facesieve.pipeline.media.sources import file_error
from facesieve.pipeline.span_analysis import SpanAnalyst
from facesieve.pipeline.verdict import ErrorCode, JobError

log = logging.getLogger(__name__)

_HEARTBEAT_SECONDS = 0.25
_GPU_FAULT = 70  # an exit status


class _Lane:
    """Serves one task at a time. `check` is given any unforeseen error, and raises if the worker cannot go on."""

    def __init__(
        self,
        supervisor: Connection,
        analyse: SpanAnalyst,
        fast: FastDecoder | None = None,
        check: Callable[[Exception], None] = lambda _: None,
    ) -> None:
        self._supervisor, self._analyse, self._fast, self._check = supervisor, analyse, fast, check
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
                self._check(error)
                answer = JobError(ErrorCode.INTERNAL, f"analysis failed: {type(error).__name__}: {error}"[:500])
            self._supervisor.send(answer)

    def _do(self, task: tasks.Task) -> tasks.Answer:
        plan, span = None, task.span
        if span is None:
            plan = probe(task.path, task.options.every, self._alive)
            if len(plan.spans) > 1:
                return tasks.Answer(plan, None)
            span = plan.spans[0]
        fast = None if task.careful else self._fast
        decoder = SpanDecoder(task.path, span, plan is not None and plan.still, self._alive, fast)
        return tasks.Answer(plan, self._analyse(decoder, task.options))

    def _alive(self) -> None:
        if time.monotonic() >= self._next_beat:
            self._supervisor.send(tasks.ALIVE)
            if self._supervisor.recv() == tasks.STOP:
                raise JobError(ErrorCode.CANCELLED, "the job was cancelled")
            self._next_beat = time.monotonic() + _HEARTBEAT_SECONDS


def _serve_on_cpu(setup: tasks.Setup, supervisor: Connection) -> None:
    runtime = cpu_runtime()
    analyse = SpanAnalyst(setup.detector, setup.classifier, runtime)
    supervisor.send(f"{runtime.name} {analyse.precisions}")
    _Lane(supervisor, analyse).serve()


def _serve_on_gpu(setup: tasks.Setup, parts: tasks.GpuParts, connections: list[Connection]) -> None:
    """Each lane is a thread with a stream and a decoder of its own. They share the networks."""
    try:
        from facesieve.kernels.cuda import CudaGpu

        gpu = CudaGpu(cache_folder())
        runtime = GpuRuntime(gpu, parts.library)
        analyse = SpanAnalyst(setup.detector, setup.classifier, runtime)
        decoders: list[FastDecoder | None] = [None] * len(connections)
        if parts.dali:
            from facesieve.pipeline.media.dali import DaliDecoder

            decoders = [DaliDecoder(gpu) for _ in connections]
    except Exception as error:
        raise ModelError(f"the GPU cannot be used ({type(error).__name__}: {error}); try --device cpu") from error

    def check(error: Exception) -> None:
        gpu.synchronize()  # after a CUDA fault, every call fails
        if isinstance(error, MemoryError):
            raise error

    def serve(connection: Connection, fast: FastDecoder | None) -> None:
        with gpu.attached():
            try:
                _Lane(connection, analyse, fast, check).serve()
            except EOFError, ConnectionError:
                os._exit(0)
            except Exception:
                log.exception("the GPU failed")
                os._exit(_GPU_FAULT)  # the supervisor starts another worker, and tries each task again, alone

    connections[0].send(f"{runtime.name} {analyse.precisions}, {'dali' if parts.dali else 'pyav'}")
    lanes = [threading.Thread(target=serve, args=pair) for pair in zip(connections, decoders, strict=True)]
    for step in (threading.Thread.start, threading.Thread.join):
        for lane in lanes:
            step(lane)


def main() -> None:
    # A signal to the whole process group is the supervisor's to handle. We end when it closes the socket.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    cv2.setNumThreads(1)
    connections = [Connection(int(descriptor)) for descriptor in sys.argv[1:]]
    with contextlib.suppress(EOFError, ConnectionError):
        setup = connections[0].recv()
        try:
            if setup.gpu:
                _serve_on_gpu(setup, setup.gpu, connections)
            else:
                _serve_on_cpu(setup, connections[0])
        except ModelError as error:
            connections[0].send(error)


if __name__ == "__main__":
    main()
