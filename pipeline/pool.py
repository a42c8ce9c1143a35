"""The supervisor's side of the workers: starts them as they are needed, and replaces those that die or hang."""

import contextlib
import logging
import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from facesieve.engines.bundle import ModelError
from facesieve.pipeline import tasks
from facesieve.pipeline.verdict import ErrorCode, JobError
from facesieve.pipeline.worker_process import Lane, WorkerLostError, WorkerProcess

log = logging.getLogger(__name__)


@dataclass
class Load:
    """What the workers have in hand, and what they have done since the start."""

    tasks: int = 0
    restarts: int = 0
    frames_analyzed: int = 0
    faces: int = 0
    stage_seconds: Counter[str] = field(default_factory=Counter)


class Pool:
    """Tasks are served in the order they come. A worker has one lane, or on a GPU several, each with one task."""

    def __init__(self, workers: list[tasks.Setup]) -> None:
        self.size = len(workers)
        self.lanes = sum(setup.lanes for setup in workers)
        self.runtime = ""
        self._setups = workers
        self._processes: list[WorkerProcess | None] = [None] * len(workers)
        self._threads = ThreadPoolExecutor(self.lanes, "facesieve-worker")
        self._change = threading.Condition()
        self._suspects = 0  # tasks that wait to have a worker to themselves
        self._closed = False
        self._load = Load()

    def load(self) -> Load:
        with self._change:
            return replace(self._load, stage_seconds=self._load.stage_seconds.copy())

    def start(self, count: int) -> None:
        """Have `count` workers begin to load, without waiting for them."""
        with self._change:
            for index in range(min(count, self.size)):
                self._running(index)

    def wait_until_ready(self) -> None:
        """Start every worker and wait for it. Raises `ModelError` if the models do not load."""
        self.start(self.size)
        try:
            for process in filter(None, self._processes):
                self.runtime = process.ready()
        except WorkerLostError as error:
            raise ModelError(f"a worker {error} while it loaded the models") from None

    def submit(self, task: tasks.Task, cancelled: threading.Event) -> Future[tasks.Answer]:
        with self._change:
            self._load.tasks += 1
        future = self._threads.submit(self._run, task, cancelled)
        future.add_done_callback(self._count)
        return future

    def close(self) -> None:
        with self._change:
            self._closed = True
            for process in filter(None, self._processes):
                process.kill()
            self._change.notify_all()
        self._threads.shutdown(wait=False)

    def _count(self, future: Future[tasks.Answer]) -> None:
        with self._change:
            self._load.tasks -= 1
            if future.exception() is None and (seen := future.result().seen):
                self._load.frames_analyzed += len(seen.frames)
                self._load.faces += sum(len(frame.faces) for frame in seen.frames)
                self._load.stage_seconds.update(seen.stage_seconds)

    def _running(self, index: int) -> WorkerProcess:
        process = self._processes[index]
        if process is None or process.ended:
            self._load.restarts += process is not None
            process = self._processes[index] = WorkerProcess(self._setups[index])
        return process

    @contextlib.contextmanager
    def _lane(self, alone: bool) -> Iterator[Lane]:
        """Of the least busy worker. Among equals, one that is running already."""

        def busy(index: int) -> tuple[float, bool]:
            process = self._processes[index]
            return (0, True) if process is None or process.ended else (process.busy_share, False)

        def has_room() -> bool:
            least = min(map(busy, range(self.size)))[0]
            return self._closed or (least == 0 if alone else least < 1 and not self._suspects)

        with self._change:
            self._suspects += alone
            self._change.wait_for(has_room)
            self._suspects -= alone
            self._change.notify_all()
            if self._closed:
                raise JobError(ErrorCode.CANCELLED, "the analyzer was closed")
            process = self._running(min(range(self.size), key=busy))
            lanes = [process.free.pop() for _ in range(len(process.free) if alone else 1)]
        try:
            self.runtime = process.ready()
            yield lanes[0]
        finally:
            with self._change:
                process.free += lanes
                self._change.notify_all()

    def _run(self, task: tasks.Task, cancelled: threading.Event) -> tasks.Answer:
        for alone in (False, True):  # the first loss may be no fault of this task
            if cancelled.is_set():
                raise JobError(ErrorCode.CANCELLED, "the job was cancelled")
            try:
                with self._lane(alone) as lane:
                    return lane.run(replace(task, careful=alone), cancelled)
            except WorkerLostError as error:
                loss = str(error)
                if not self._closed:
                    log.warning("a worker %s, and is replaced", loss)
        raise JobError(ErrorCode.WORKER_FAILED, f"two workers in turn failed on this file; the second {loss}")
