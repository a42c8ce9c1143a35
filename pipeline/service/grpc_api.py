"""The gRPC calls."""

import threading
from collections.abc import Callable, Iterator

import grpc

from facesieve.pipeline.analyzer import Analyzer
from facesieve.pipeline.media.sources import Source, Upload
from facesieve.pipeline.service.feed import Feed
from facesieve.pipeline.service.messages import Request, event_to_proto, request_of
from facesieve.pipeline.verdict import ErrorCode, JobError, Verdict
from facesieve.proto.v1 import facesieve_pb2 as pb
from facesieve.proto.v1.facesieve_pb2_grpc import FacesieveServiceServicer

MOST_WATCHERS = 64


class Api(FacesieveServiceServicer):
    def __init__(
        self,
        analyzer: Analyzer,
        capacity: int,
        feed: Feed,
        publish: Callable[[Verdict], None],
        backed_up: Callable[[], bool],
    ) -> None:
        self._analyzer, self._feed, self._publish, self._backed_up = analyzer, feed, publish, backed_up
        self._capacity = capacity
        self._running = 0
        self._open = True
        self._change = threading.Condition()
        self._watchers = threading.Semaphore(MOST_WATCHERS)

    def Analyze(self, request: pb.AnalyzeRequest, context: grpc.ServicerContext) -> Iterator[pb.AnalyzeResponse]:
        job = self._valid(request.job, context)
        return (pb.AnalyzeResponse(event=event) for event in self._events(job.uri, job, context))

    def Upload(
        self, request_iterator: Iterator[pb.UploadRequest], context: grpc.ServicerContext
    ) -> Iterator[pb.UploadResponse]:
        first = next(request_iterator, None)
        if first is None or not first.HasField("job"):
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "an upload begins with a job, and its chunks follow")
        first.job.uri = first.job.uri or "upload"
        job = self._valid(first.job, context)
        upload = Upload(_chunks(request_iterator), job.uri)
        return (pb.UploadResponse(event=event) for event in self._events(upload, job, context))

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

    def drain(self, patience_seconds: float) -> None:
        """Refuse new jobs, and wait for those in hand."""
        with self._change:
            self._open = False
            self._change.wait_for(lambda: not self._running, patience_seconds)

    def _valid(self, job: pb.Job, context: grpc.ServicerContext) -> Request:
        try:
            return request_of(job, self._analyzer.options)
        except JobError as error:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))

    def _events(self, source: Source, request: Request, context: grpc.ServicerContext) -> Iterator[pb.Event]:
        with self._change:
            if not self._open:
                context.abort(grpc.StatusCode.UNAVAILABLE, "the service is shutting down")
            if self._running >= self._capacity:
                context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "the service is full; try again shortly")
            if self._backed_up():
                context.abort(grpc.StatusCode.UNAVAILABLE, "verdicts are not reaching Kafka")
            job = self._analyzer.submit(source, id=request.id, metadata=request.metadata, options=request.options)
            self._running += 1
        job.when_done(self._finished)
        _when_ended(context, job.cancel)
        return map(event_to_proto, job)

    def _finished(self, verdict: Verdict) -> None:
        self._publish(verdict)
        with self._change:
            self._running -= 1
            self._change.notify_all()


def _when_ended(context: grpc.ServicerContext, callback: Callable[[], None]) -> None:
    """Also when the call is cancelled or passes its deadline, and at once if it has ended already."""
    if not context.add_callback(callback):
        callback()


def _chunks(requests: Iterator[pb.UploadRequest]) -> Iterator[bytes]:
    try:
        for request in requests:
            if request.HasField("job"):
                raise JobError(ErrorCode.INVALID_JOB, "an upload holds one job, and this one held a second")
            yield request.chunk
    except grpc.RpcError:
        raise JobError(ErrorCode.CANCELLED, "the upload was broken off") from None
