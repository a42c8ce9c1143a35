"""The supervisor's side of the workers: starts them as they are needed, and replaces those that die or hang."""

import logging
import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing.connection import Connection

from facesieve.engines.bundle import Bundle, ClassifierManifest, DetectorManifest, ModelError
from facesieve.pipeline import tasks
from facesieve.pipeline.verdict import ErrorCode, JobError

log = logging.getLogger(__name__)

SILENCE_SECONDS = 60.0  # a worker at work speaks several times a second
_START_SECONDS = 600.0
_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # Keeps freed frames in the heap: handing them back to the kernel costs a page fault for every 4 KB of the next.
    "MALLOC_MMAP_THRESHOLD_": str(16 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(64 * 2**20),
}
Models = tuple[Bundle[DetectorManifest], Bundle[ClassifierManifest]]


class _WorkerLostError(Exception):
    pass


class _Process:
    def __init__(self, models: Models) -> None:
        ours, theirs = socket.socketpair()
        # A plain subprocess: multiprocessing would run the caller's main script again.
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "facesieve.pipeline.worker", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                env={**os.environ, **_ENVIRONMENT, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            )
        self._connection = Connection(ours.detach())
        self._connection.send(models)
        self._runtime = ""

    @property
    def ended(self) -> bool:
        return self._process.poll() is not None

    def ready(self) -> str:
        """Wait for the models to load. Returns the runtime's name."""
        if not self._runtime:
            greeting = self._exchange(None, _START_SECONDS)
            if isinstance(greeting, ModelError):
                self.kill()
                raise greeting
            self._runtime = str(greeting)
        return self._runtime

    def run(self, task: tasks.Task, cancelled: threading.Event) -> tasks.Answer:
        message = self._exchange(task, SILENCE_SECONDS)
        while message == tasks.ALIVE:
            message = self._exchange(tasks.STOP if cancelled.is_set() else tasks.GO_ON, SILENCE_SECONDS)
        if isinstance(message, JobError):
            raise message
        assert isinstance(message, tasks.Answer)
        return message

    def _exchange(self, message: object, patience_seconds: float) -> object:
        try:
            if message is not None:
                self._connection.send(message)
            if self._connection.poll(patience_seconds):
                return self._connection.recv()
        except (EOFError, OSError):
            self.kill()
            raise _WorkerLostError(f"died with status {self._process.returncode}") from None
        self.kill()
        raise _WorkerLostError(f"hung for {patience_seconds:g} seconds")

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()


class Pool:
    """Tasks are served in the order they come. A worker holds one at a time, so a crash has one suspect."""

    def __init__(self, models: Models, size: int) -> None:
        self.size = size
        self.runtime = ""
        self._models = models
        self._threads = ThreadPoolExecutor(size, "facesieve-worker")
        self._idle: list[_Process] = []
        self._processes: list[_Process] = []
        self._lock = threading.Lock()
        self._closed = False

    def start(self, count: int) -> None:
        """Have `count` workers begin to load, without waiting for them."""
        with self._lock:
            while len(self._processes) < min(count, self.size):
                self._idle.append(self._spawn())

    def wait_until_ready(self) -> None:
        """Start every worker and wait for it. Raises `ModelError` if the models do not load."""
        self.start(self.size)
        barrier = threading.Barrier(self.size)

        def warm() -> None:
            barrier.wait()  # so that each thread takes a different worker
            process = self._take()
            barrier.wait()
            try:
                self.runtime = process.ready()
            except _WorkerLostError as error:
                raise ModelError(f"a worker {error} while it loaded the models") from None
            finally:
                self._idle.append(process)

        for future in [self._threads.submit(warm) for _ in range(self.size)]:
            future.result()

    def submit(self, task: tasks.Task, cancelled: threading.Event) -> Future[tasks.Answer]:
        return self._threads.submit(self._run, task, cancelled)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for process in self._processes:
                process.kill()
        self._threads.shutdown(wait=False)

    def _spawn(self) -> _Process:
        self._processes = [process for process in self._processes if not process.ended]
        self._processes.append(_Process(self._models))
        return self._processes[-1]

    def _take(self) -> _Process:
        with self._lock:
            if self._closed:
                raise JobError(ErrorCode.CANCELLED, "the analyzer was closed")
            while self._idle:
                if not (process := self._idle.pop()).ended:
                    return process
            return self._spawn()

    def _run(self, task: tasks.Task, cancelled: threading.Event) -> tasks.Answer:
        for _ in range(2):  # the first loss may be no fault of this task
            if cancelled.is_set():
                raise JobError(ErrorCode.CANCELLED, "the job was cancelled")
            process = self._take()
            try:
                self.runtime = process.ready()
                return process.run(task, cancelled)
            except _WorkerLostError as error:
                loss = str(error)
                if not self._closed:
                    log.warning("a worker %s, and is replaced", loss)
            finally:
                self._idle.append(process)
        raise JobError(ErrorCode.WORKER_FAILED, f"two workers in turn failed on this file; the second {loss}")
