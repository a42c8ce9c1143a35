"""Many jobs over one two-way call."""

import queue
import threading
import uuid
from collections.abc import Iterator

import grpc

from facesieve.pipeline import limits
from facesieve.pipeline.job import Event, Job
from facesieve.pipeline.service.admission import Admission, RefusedError
from facesieve.pipeline.service.messages import request_of
from facesieve.pipeline.verdict import JobError, Verdict
from facesieve.proto.v1 import facesieve_pb2 as pb

_UNREAD_EVENTS = 256  # past this, only verdicts are kept for a caller that does not read


class ManyJobs:
    """Yields each event with its job's id. It reads the next request only when it has room for the answer."""

    def __init__(self, requests: Iterator[pb.Job], admission: Admission) -> None:
        self._admission = admission
        self._events: queue.SimpleQueue[tuple[str, Event] | int | RefusedError] = queue.SimpleQueue()
        self._room = threading.Semaphore(max(1, admission.capacity * 3 // 4))  # other callers keep the rest
        self._jobs: set[Job] = set()
        self._ended = threading.Event()
        threading.Thread(target=self._read, args=(requests,), name="facesieve-many", daemon=True).start()

    def cancel(self) -> None:
        self._ended.set()
        self._room.release()
        self._events.put(0)
        for job in self._jobs.copy():
            job.cancel()

    def __iter__(self) -> Iterator[tuple[str, Event]]:
        """Raises `RefusedError`, after the verdicts of the jobs that were taken, if the service took no more."""
        answered, taken, refusal = 0, None, None
        while (taken is None or answered < taken) and not self._ended.is_set():
            match self._events.get():
                case int(count):
                    taken = count
                case RefusedError() as error:
                    refusal = error
                case (id, event):
                    yield id, event
                    if isinstance(event, Verdict):
                        answered += 1
                        self._room.release()
        if refusal:
            raise refusal

    def _read(self, requests: Iterator[pb.Job]) -> None:
        taken = 0
        try:
            while self._room.acquire() and not self._ended.is_set() and (message := next(requests, None)) is not None:
                self._take(message)
                taken += 1
        except RefusedError as error:
            self._events.put(error)
        except grpc.RpcError:
            self.cancel()
        finally:
            self._events.put(taken)

    def _take(self, message: pb.Job) -> None:
        analyzer = self._admission.analyzer
        try:
            request = request_of(message, analyzer.options)
        except JobError as failure:
            id = message.id[: limits.ID_BYTES] or uuid.uuid4().hex
            verdict = analyzer.refusal(id, failure.error, dict(message.metadata))
            self._admission.publish(verdict)
            self._events.put((id, verdict))
            return
        job = None
        while job is None:
            try:
                job = self._admission.submit(request.uri, request, patience_seconds=1.0)
            except RefusedError as error:
                if error.code != grpc.StatusCode.RESOURCE_EXHAUSTED or self._ended.is_set():
                    raise
        self._jobs.add(job)
        if self._ended.is_set():
            job.cancel()
        threading.Thread(target=self._forward, args=(job,), name="facesieve-many", daemon=True).start()

    def _forward(self, job: Job) -> None:
        for event in job:
            if isinstance(event, Verdict) or self._events.qsize() < _UNREAD_EVENTS:
                self._events.put((job.id, event))
        self._jobs.discard(job)
