"""Starts the service's parts, routes every verdict to Kafka and to the watchers, and stops without losing a job."""

import contextlib
import functools
import logging
import threading
import time
from collections.abc import Callable
from typing import Self

from facesieve.pipeline.analyzer import Analyzer
from facesieve.pipeline.service.admission import Admission
from facesieve.pipeline.service.feed import Feed
from facesieve.pipeline.service.grpc_api import Api
from facesieve.pipeline.service.grpc_server import GrpcServer
from facesieve.pipeline.service.http_server import HttpServer
from facesieve.pipeline.service.intake import Intake
from facesieve.pipeline.service.kafka_settings import VERDICTS, KafkaSettings
from facesieve.pipeline.service.listening import Listening
from facesieve.pipeline.service.messages import osprey_action, to_proto
from facesieve.pipeline.service.metrics import Metrics
from facesieve.pipeline.service.outbox import Outbox
from facesieve.pipeline.verdict import Verdict
from facesieve.proto.v1 import facesieve_pb2 as pb

log = logging.getLogger(__name__)

DRAIN_SECONDS = 20.0  # with what follows it, within the 30 seconds that Kubernetes allows
_MOST_UNDELIVERED = 1000


class Service:
    """Serves from construction to `close`. `ending` is set if it cannot go on, and `failure` then says why."""

    def __init__(self, analyzer: Analyzer, listening: Listening, kafka: KafkaSettings | None = None) -> None:
        self.ending = threading.Event()
        self.failure: Exception | None = None
        self._ready = False
        self._osprey_topic = kafka.osprey_topic if kafka else None
        self._metrics, self._feed = Metrics(analyzer), Feed()
        share = analyzer.capacity // 2  # for each entrance, so that neither can shut the other out
        with contextlib.ExitStack() as undo:
            self._http = (
                HttpServer(listening, self._metrics.registry, lambda: self._ready) if listening.metrics else None
            )
            if self._http:
                undo.callback(self._http.close)
            self._server = GrpcServer(listening, share)
            analyzer.warm_up()
            self._outbox = Outbox(kafka) if kafka else None
            undo.pop_all()
        self.address, self.metrics_address = self._server.address, self._http and self._http.address
        self._admission = Admission(analyzer, share, self._publish, self._backed_up)
        self._metrics.jobs_in_hand["grpc"] = lambda: self._admission.running
        self._intake = None
        if kafka and (outbox := self._outbox):
            self._intake = Intake(kafka, analyzer, share, outbox, self._publish, self._metrics)
            self._metrics.undelivered = lambda: outbox.undelivered
        self._consuming = threading.Thread(target=self._consume, name="facesieve-intake", daemon=True)
        self._server.start(Api(self._admission, self._feed))
        self._consuming.start()
        self._ready = True

    def close(self) -> None:
        """Finish the jobs in hand, commit, and leave the group. Kafka's unfinished jobs go to another instance."""
        deadline = time.monotonic() + DRAIN_SECONDS
        self._ready = False
        self._server.announce_shutdown()
        if self._intake:
            self._intake.drain(DRAIN_SECONDS)
        self._admission.drain(DRAIN_SECONDS)
        self._consuming.join()
        self._feed.close()
        self._server.stop()
        self._admission.drain(1.0)  # stopping cancelled the calls that were left, and their verdicts say so
        if self._outbox:
            self._outbox.close(max(1.0, deadline - time.monotonic()))
        if self._http:
            self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _consume(self) -> None:
        try:
            if self._intake:
                self._intake.run()
        except Exception as error:  # a service that no longer consumes must not look alive
            self.failure = error
            self.ending.set()

    def _backed_up(self) -> bool:
        return self._outbox is not None and self._outbox.undelivered >= _MOST_UNDELIVERED

    def _publish(self, verdict: Verdict, delivered: Callable[[], object] = lambda: None) -> None:
        facts = {"job": verdict.id, "status": verdict.status, "score": verdict.score, "source": verdict.source}
        log.info("verdict", extra={**facts, "code": verdict.error and verdict.error.code})
        self._metrics.count(verdict)
        if self._outbox:
            if self._osprey_topic:
                action = osprey_action(verdict)
                delivered = functools.partial(self._outbox.post, self._osprey_topic, verdict.id, action, delivered)
            self._outbox.post(VERDICTS, verdict.id, verdict.to_json().encode(), delivered)
        self._feed.add(to_proto(verdict, pb.Verdict))
