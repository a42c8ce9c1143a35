"""One worker, as the supervisor holds it."""

import threading
from dataclasses import dataclass
from multiprocessing.connection import Connection

from facesieve.engines.bundle import ModelError
from facesieve.pipeline import tasks
from facesieve.pipeline.child import Child
from facesieve.pipeline.verdict import JobError

SILENCE_SECONDS = 60.0  # a worker at work speaks several times a second
_START_SECONDS = 1800.0  # building a GPU's engines takes minutes


class WorkerLostError(Exception):
    pass


@dataclass(frozen=True)
class Lane:
    child: Child
    connection: Connection

    def run(self, task: tasks.Task, cancelled: threading.Event) -> tasks.Answer:
        message = self.exchange(task, SILENCE_SECONDS)
        while message == tasks.ALIVE:
            message = self.exchange(tasks.STOP if cancelled.is_set() else tasks.GO_ON, SILENCE_SECONDS)
        if isinstance(message, JobError):
            raise message
        assert isinstance(message, tasks.Answer)
        return message

    def exchange(self, message: object, patience_seconds: float) -> object:
        try:
            if message is not None:
                self.connection.send(message)
            if self.connection.poll(patience_seconds):
                return self.connection.recv()
        except EOFError, OSError:
            self.child.kill()
            raise WorkerLostError(f"died with status {self.child.status}") from None
        self.child.kill()
        raise WorkerLostError(f"hung for {patience_seconds:g} seconds")


class WorkerProcess:
    def __init__(self, setup: tasks.Setup) -> None:
        environment = {} if setup.gpu is None else {"CUDA_VISIBLE_DEVICES": setup.gpu.id}
        self._child = Child("facesieve.pipeline.worker", setup.lanes, environment=environment)
        self._lanes = [Lane(self._child, connection) for connection in self._child.connections]
        self.free = list(self._lanes)
        self._lanes[0].connection.send(setup)
        self._greeting: object = None
        self._lock = threading.Lock()

    @property
    def ended(self) -> bool:
        return self._child.status is not None

    @property
    def busy_share(self) -> float:
        return 1 - len(self.free) / len(self._lanes)

    def ready(self) -> str:
        """Wait for the models to load. Returns the runtime's name."""
        with self._lock:
            self._greeting = self._greeting or self._lanes[0].exchange(None, _START_SECONDS)
        if isinstance(self._greeting, ModelError):
            self.kill()
            raise self._greeting
        return str(self._greeting)

    def kill(self) -> None:
        self._child.kill()
