"""Starts the service's parts, routes every verdict to Kafka and to the watchers, and stops without losing a job."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Self

from facesieve.pipeline.analyzer import Analyzer
from facesieve.pipeline.service.feed import Feed
from facesieve.pipeline.service.grpc_api import Api
from facesieve.pipeline.service.grpc_server import GrpcServer, GrpcSettings
from facesieve.pipeline.service.intake import Intake
from facesieve.pipeline.service.kafka_settings import VERDICTS, KafkaSettings
from facesieve.pipeline.service.messages import to_proto
from facesieve.pipeline.service.outbox import Outbox
from facesieve.pipeline.verdict import Verdict
from facesieve.proto.v1 import facesieve_pb2 as pb

log = logging.getLogger(__name__)

DRAIN_SECONDS = 20.0  # with what follows it, within the 30 seconds that Kubernetes allows
_MOST_UNDELIVERED = 1000


class Service:
    """Serves from construction to `close`. `ending` is set if it cannot go on, and `failure` then says why."""

    def __init__(self, analyzer: Analyzer, grpc: GrpcSettings, kafka: KafkaSettings | None = None) -> None:
        self.ending = threading.Event()
        self.failure: Exception | None = None
        share = analyzer.capacity // 2  # for each entrance, so that neither can shut the other out
        self._server = GrpcServer(grpc, share)
        self.address = self._server.address
        analyzer.warm_up()
        self._feed = Feed()
        self._outbox = Outbox(kafka) if kafka else None
        self._api = Api(analyzer, share, self._feed, self._publish, self._backed_up)
        self._intake = Intake(kafka, analyzer, share, self._outbox, self._publish) if kafka and self._outbox else None
        self._consuming = threading.Thread(target=self._consume, name="facesieve-intake", daemon=True)
        self._server.start(self._api)
        self._consuming.start()

    def close(self) -> None:
        """Finish the jobs in hand, commit, and leave the group. Kafka's unfinished jobs go to another instance."""
        deadline = time.monotonic() + DRAIN_SECONDS
        self._server.announce_shutdown()
        if self._intake:
            self._intake.drain(DRAIN_SECONDS)
        self._api.drain(DRAIN_SECONDS)
        self._consuming.join()
        self._feed.close()
        self._server.stop()
        if self._outbox:
            self._outbox.close(max(1.0, deadline - time.monotonic()))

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
        log.info("job %r: %s", verdict.id, verdict.error.code if verdict.error else verdict.status)
        if self._outbox:
            self._outbox.post(VERDICTS, verdict.id, verdict.to_json().encode(), delivered)
        self._feed.add(to_proto(verdict, pb.Verdict))
