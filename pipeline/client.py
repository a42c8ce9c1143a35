"""A client of the gRPC API, which speaks in the pipeline's own types."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import grpc

from facesieve.pipeline.job import Event
from facesieve.pipeline.media.naming import Live, Upload, public_name, scheme_of
from facesieve.pipeline.options import FaceRule
from facesieve.pipeline.service.messages import event_of, status_to_proto, verdict_of
from facesieve.pipeline.verdict import Status, Verdict
from facesieve.proto.v1 import facesieve_pb2 as pb
from facesieve.proto.v1.facesieve_pb2_grpc import FacesieveServiceStub


@dataclass(frozen=True)
class News:
    """A verdict, or word of verdicts that the watcher will not get. `cursor` resumes after it."""

    cursor: str
    verdict: Verdict | None
    missed: int
    restarted: bool


class Client:
    """Calls raise `grpc.RpcError` when the service cannot be reached or refuses."""

    def __init__(
        self, server: str, token: str | None = None, credentials: grpc.ChannelCredentials | None = None
    ) -> None:
        options = [("grpc.keepalive_time_ms", 30_000), ("grpc.http2.max_pings_without_data", 0)]
        self._channel = (
            grpc.secure_channel(server, credentials, options) if credentials else grpc.insecure_channel(server, options)
        )
        self._stub = FacesieveServiceStub(self._channel)
        self._metadata = (("authorization", f"Bearer {token}"),) if token else ()

    def events(
        self,
        source: str | Path | Upload | Live,
        *,
        id: str = "",
        metadata: Mapping[str, str] | None = None,
        every: int | None = None,
        faces: FaceRule | None = None,
        evidence: bool | None = None,
        timeout: float | None = None,
    ) -> Iterator[Event]:
        """The service fetches a URI itself, and a path of ours is uploaded. The last event is the verdict."""
        job = pb.Job(id=id, metadata=metadata, options=pb.Options(every=every, faces=faces, evidence=evidence))
        if isinstance(source, str) and scheme_of(source):
            job.uri = source
            yield from _events(self._stub.Analyze(pb.AnalyzeRequest(job=job), timeout, self._metadata))
            return
        job.uri = public_name(source)
        if isinstance(source, Live):
            chunks = source.stream.chunks if isinstance(source.stream, Upload) else ()
            job.uri = source.stream if isinstance(source.stream, str) else job.uri
            parts = itertools.chain([pb.LiveRequest(job=job)], (pb.LiveRequest(chunk=chunk) for chunk in chunks))
            yield from _events(self._stub.Live(parts, timeout, self._metadata))
        elif isinstance(source, Upload):
            yield from self._upload(job, source, timeout)
        else:
            with Path(source).open("rb") as file:
                yield from self._upload(job, Upload.of_file(file, job.uri), timeout)

    def analyze(self, source: str | Path | Upload | Live, **settings: Any) -> Verdict:
        """The verdict alone. Takes what `events` takes."""
        *_, verdict = self.events(source, **settings)
        assert isinstance(verdict, Verdict)
        return verdict

    def analyze_many(self, jobs: Iterable[str | Mapping[str, Any]]) -> Iterator[Verdict]:
        """Verdicts as they come, over one call. A job is a URI, or has the fields of a Kafka job."""
        messages = (pb.Job(uri=job) if isinstance(job, str) else pb.Job(**job) for job in jobs)
        call = self._stub.AnalyzeMany((pb.AnalyzeManyRequest(job=job) for job in messages), metadata=self._metadata)
        return (event for event in _events(call) if isinstance(event, Verdict))

    def watch(self, statuses: Iterable[Status] = (), cursor: str = "") -> Iterator[News]:
        """Returns once the service is watching for us, so that no later verdict is missed."""
        request = pb.WatchRequest(statuses=[status_to_proto(Status(status)) for status in statuses], cursor=cursor)
        call = self._stub.Watch(request, metadata=self._metadata)
        call.initial_metadata()
        return (
            News(
                news.cursor, verdict_of(news.verdict) if news.HasField("verdict") else None, news.missed, news.restarted
            )
            for news in call
        )

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _upload(self, job: pb.Job, upload: Upload, timeout: float | None) -> Iterator[Event]:
        parts = itertools.chain([pb.UploadRequest(job=job)], (pb.UploadRequest(chunk=chunk) for chunk in upload.chunks))
        return _events(self._stub.Upload(parts, timeout, self._metadata))


def _events(call: Any) -> Iterator[Event]:
    try:
        for response in call:
            yield event_of(response.event)
    finally:
        call.cancel()  # a caller that stops reading stops the work
