"""The gRPC calls."""

import math
import threading
import time
from collections.abc import Callable, Iterator

import grpc

from facesieve.pipeline import limits
from facesieve.pipeline.media.naming import Live, Source, Upload, scheme_of
from facesieve.pipeline.service.admission import Admission, RefusedError
from facesieve.pipeline.service.feed import Feed
from facesieve.pipeline.service.many import ManyJobs
from facesieve.pipeline.service.messages import Request, event_to_proto, request_of
from facesieve.pipeline.verdict import ErrorCode, JobError
from facesieve.proto.v1 import facesieve_pb2 as pb
from facesieve.proto.v1.facesieve_pb2_grpc import FacesieveServiceServicer

MOST_WATCHERS = 64
Parts = Iterator[pb.UploadRequest] | Iterator[pb.LiveRequest]


class Api(FacesieveServiceServicer):
    def __init__(self, admission: Admission, feed: Feed) -> None:
        self._admission, self._feed = admission, feed
        self._watchers = threading.Semaphore(MOST_WATCHERS)

    def Analyze(self, request: pb.AnalyzeRequest, context: grpc.ServicerContext) -> Iterator[pb.AnalyzeResponse]:
        job = self._valid(request.job, context)
        return (pb.AnalyzeResponse(event=event) for event in self._events(job.uri, job, context))

    def Upload(
        self, request_iterator: Iterator[pb.UploadRequest], context: grpc.ServicerContext
    ) -> Iterator[pb.UploadResponse]:
        job = self._first(request_iterator, context)
        upload = Upload(_chunks(request_iterator, context), job.uri)
        return (pb.UploadResponse(event=event) for event in self._events(upload, job, context))

    def Live(
        self, request_iterator: Iterator[pb.LiveRequest], context: grpc.ServicerContext
    ) -> Iterator[pb.LiveResponse]:
        job = self._first(request_iterator, context)
        live = Live(job.uri if scheme_of(job.uri) else Upload(_chunks(request_iterator, context), job.uri))
        return (pb.LiveResponse(event=event) for event in self._events(live, job, context))

    def AnalyzeMany(
        self, request_iterator: Iterator[pb.AnalyzeManyRequest], context: grpc.ServicerContext
    ) -> Iterator[pb.AnalyzeManyResponse]:
        jobs = ManyJobs((request.job for request in request_iterator), self._admission)
        _when_ended(context, jobs.cancel)
        try:
            yield from (pb.AnalyzeManyResponse(id=id, event=event_to_proto(event)) for id, event in jobs)
        except RefusedError as refusal:
            context.abort(refusal.code, str(refusal))

    def Watch(self, request: pb.WatchRequest, context: grpc.ServicerContext) -> Iterator[pb.WatchResponse]:
        if not self._watchers.acquire(blocking=False):
            context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, f"there are {MOST_WATCHERS} watchers already")
        gone = threading.Event()
        _when_ended(context, gone.set)
        _when_ended(context, self._watchers.release)
        responses = self._feed.follow(request.cursor, gone)
        context.send_initial_metadata(())  # tells the client that nothing from now on will be missed
        return (
            response
            for response in responses
            if not (request.statuses and response.HasField("verdict")) or response.verdict.status in request.statuses
        )

    def _first(self, parts: Parts, context: grpc.ServicerContext) -> Request:
        with _StallGuard(context) as guard:
            guard.waiting_since = time.monotonic()
            first = next(parts, None)
        if first is None or not first.HasField("job"):
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "the call begins with a job, and its chunks follow")
        first.job.uri = first.job.uri or "upload"
        return self._valid(first.job, context)

    def _valid(self, job: pb.Job, context: grpc.ServicerContext) -> Request:
        try:
            return request_of(job, self._admission.analyzer.options)
        except JobError as error:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))

    def _events(self, source: Source, request: Request, context: grpc.ServicerContext) -> Iterator[pb.Event]:
        try:
            job = self._admission.submit(source, request)
        except RefusedError as refusal:
            context.abort(refusal.code, str(refusal))
        _when_ended(context, job.cancel)
        return map(event_to_proto, job)


class _StallGuard:
    """Cancels a call that has kept us waiting too long for its next part, so that it cannot hold a place for ever."""

    def __init__(self, context: grpc.ServicerContext) -> None:
        self.waiting_since = math.inf
        self._context, self._done = context, threading.Event()

    def __enter__(self) -> _StallGuard:
        threading.Thread(target=self._watch, name="facesieve-stall", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()

    def _watch(self) -> None:
        while not self._done.wait(limits.STALL_SECONDS / 10) and self._context.is_active():
            if time.monotonic() - self.waiting_since > limits.STALL_SECONDS:
                self._context.cancel()


def _when_ended(context: grpc.ServicerContext, callback: Callable[[], None]) -> None:
    """Also when the call is cancelled or passes its deadline, and at once if it has ended already."""
    if not context.add_callback(callback):
        callback()


def _chunks(parts: Parts, context: grpc.ServicerContext) -> Iterator[bytes]:
    try:
        with _StallGuard(context) as guard:
            guard.waiting_since = time.monotonic()
            for part in parts:
                if part.HasField("job"):
                    raise JobError(ErrorCode.INVALID_JOB, "the call holds one job, and this one held a second")
                if part.chunk:
                    guard.waiting_since = math.inf
                    yield part.chunk
                    guard.waiting_since = time.monotonic()
    except grpc.RpcError:
        raise JobError(ErrorCode.CANCELLED, "the upload was broken off") from None
