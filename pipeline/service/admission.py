"""Lets gRPC's jobs in while there is room, and publishes their verdicts."""

import threading
from collections.abc import Callable

import grpc

from facesieve.pipeline.analyzer import Analyzer
from facesieve.pipeline.job import Job
from facesieve.pipeline.media.naming import Source
from facesieve.pipeline.service.messages import Request
from facesieve.pipeline.verdict import Verdict


class RefusedError(Exception):
    def __init__(self, code: grpc.StatusCode, message: str) -> None:
        super().__init__(message)
        self.code = code


class Admission:
    def __init__(
        self, analyzer: Analyzer, capacity: int, publish: Callable[[Verdict], None], backed_up: Callable[[], bool]
    ) -> None:
        self.analyzer, self.capacity, self.publish, self._backed_up = analyzer, capacity, publish, backed_up
        self.running = 0
        self._open = True
        self._change = threading.Condition()

    def submit(self, source: Source, request: Request, patience_seconds: float = 0.0) -> Job:
        with self._change:
            has_room = self._change.wait_for(lambda: self.running < self.capacity or not self._open, patience_seconds)
            if not self._open:
                raise RefusedError(grpc.StatusCode.UNAVAILABLE, "the service is shutting down")
            if not has_room:
                raise RefusedError(grpc.StatusCode.RESOURCE_EXHAUSTED, "the service is full; try again shortly")
            if self._backed_up():
                raise RefusedError(grpc.StatusCode.UNAVAILABLE, "verdicts are not reaching Kafka")
            job = self.analyzer.submit(source, id=request.id, metadata=request.metadata, options=request.options)
            self.running += 1
        job.when_done(self._finished)
        return job

    def drain(self, patience_seconds: float) -> None:
        """Refuse new jobs, and wait for those in hand."""
        with self._change:
            self._open = False
            self._change.notify_all()
            self._change.wait_for(lambda: not self.running, patience_seconds)

    def _finished(self, verdict: Verdict) -> None:
        self.publish(verdict)
        with self._change:
            self.running -= 1
            self._change.notify_all()
