"""Takes jobs from Kafka, at least once. It polls all the time, and pauses its partitions while it is full."""

import functools
import logging
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
from kafka import ConsumerRebalanceListener, KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaError

from facesieve.pipeline import limits
from facesieve.pipeline.analyzer import Analyzer
from facesieve.pipeline.service.kafka_settings import DEAD_LETTERS, JOBS, KafkaSettings
from facesieve.pipeline.service.ledger import Ledger
from facesieve.pipeline.service.messages import read_kafka_job, request_of, to_plain
from facesieve.pipeline.service.metrics import Metrics
from facesieve.pipeline.service.outbox import Outbox
from facesieve.pipeline.verdict import SCHEMA_VERSION, Error, ErrorCode, JobError, Verdict
from facesieve.proto.v1 import facesieve_pb2 as pb

log = logging.getLogger(__name__)

_POLL_MS = 100
_COMMIT_SECONDS = 0.2
_MOST_REFUSALS = 15  # since the last assignment: one failed rebalance passes, and a missing permission does not
Publish = Callable[[Verdict, Callable[[], object]], None]


class Intake(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(
        self,
        settings: KafkaSettings,
        analyzer: Analyzer,
        capacity: int,
        outbox: Outbox,
        publish: Publish,
        metrics: Metrics,
    ) -> None:
        self._lag: dict[int, int] = {}
        self._dead_letters = metrics.dead_letters
        self._analyzer, self._capacity, self._outbox, self._publish = analyzer, capacity, outbox, publish
        self._ledgers: dict[TopicPartition, Ledger] = {}
        self._change = threading.Condition()
        self._drain_until: float | None = None
        self._next_commit, self._refusals = 0.0, 0
        self._consumer = KafkaConsumer(**settings.of(KafkaConsumer))
        self._consumer.subscribe([JOBS], listener=self)
        metrics.jobs_in_hand["kafka"], metrics.lag = self._in_hand, lambda: self._lag

    def drain(self, patience_seconds: float) -> None:
        """Take no more jobs. `run` returns when those in hand are answered, or after this long."""
        self._drain_until = time.monotonic() + patience_seconds

    def run(self) -> None:
        try:
            while self._drain_until is None or (self._in_hand() and time.monotonic() < self._drain_until):
                try:
                    self._turn()
                except KafkaError as error:
                    self._refusals += not error.retriable
                    if self._refusals > _MOST_REFUSALS:
                        raise
                    log.warning("Kafka: %s", error)
                    time.sleep(1)
        finally:
            self._leave()

    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        """Every rebalance revokes everything, and mostly gives it back. So jobs run on until we know."""

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        owned, self._refusals = self._consumer.assignment(), 0
        with self._change:
            for partition, ledger in list(self._ledgers.items()):
                if partition in owned:
                    self._consumer.seek(partition, ledger.next_offset)
                else:  # its new owner starts again from the committed offset
                    self._ledgers.pop(partition).cancel_jobs()
        log.info("reading partitions %s of %s", sorted(partition.partition for partition in owned), JOBS)

    def _in_hand(self) -> int:
        with self._change:
            return sum(len(ledger.unanswered) for ledger in self._ledgers.values())

    def _room(self) -> int:
        return 0 if self._drain_until is not None else max(0, self._capacity - self._in_hand())

    def _turn(self) -> None:
        consumer = self._consumer
        with self._change:
            room = self._change.wait_for(self._room, _POLL_MS / 1000)
        if room:
            consumer.resume(*consumer.paused())
        else:
            consumer.pause(*consumer.assignment())
        for partition, records in consumer.poll(_POLL_MS if room else 0, max(room, 1)).items():
            for record in records:
                self._take(partition, record)
        if time.monotonic() >= self._next_commit:
            self._next_commit = time.monotonic() + _COMMIT_SECONDS
            if offsets := self._uncommitted():
                consumer.commit_async(offsets, self._committed)
            self._measure_lag()

    def _measure_lag(self) -> None:
        """As of each partition's last fetch."""
        with self._change:
            answered = {partition: ledger.committable for partition, ledger in self._ledgers.items()}
        self._lag = {
            partition.partition: max(0, (self._consumer.highwater(partition) or 0) - answered[partition])
            for partition in answered.keys() & self._consumer.assignment()
        }

    def _take(self, partition: TopicPartition, record: Any) -> None:
        with self._change:
            ledger = self._ledgers.setdefault(partition, Ledger())
            answered = functools.partial(self._answered, ledger, record.offset)
            message = pb.Job()
            try:
                read_kafka_job(record.value, message)
                request = request_of(message, self._analyzer.options)
            except JobError as failure:
                ledger.take(record.offset, None)
                self._reject(record, message, failure.error, answered)
                return
            id = request.id or f"{record.topic}-{record.partition}-{record.offset}"
            job = self._analyzer.submit(request.uri, id=id, metadata=request.metadata, options=request.options)
            ledger.take(record.offset, job)

        def finish(verdict: Verdict) -> None:
            # We cancel only jobs that someone will take up again, so their offsets stay open.
            if verdict.error is None or verdict.error.code != ErrorCode.CANCELLED:
                self._publish(verdict, answered)

        job.when_done(finish)

    def _reject(self, record: Any, message: pb.Job, error: Error, answered: Callable[[], object]) -> None:
        id = message.id if 0 < len(message.id.encode()) <= limits.ID_BYTES else None
        place = f"offset {record.offset} of partition {record.partition}"
        log.warning("dead letter at %s: %s", place, error.message, extra={"job": id})
        self._dead_letters.inc()
        letter = pb.DeadLetter(
            schema_version=SCHEMA_VERSION,
            reason=error.message,
            topic=record.topic,
            partition=record.partition,
            offset=record.offset,
            id=id,
        )
        if id is not None:
            verdict = self._analyzer.refusal(id, error, dict(message.metadata))
            answered = functools.partial(self._publish, verdict, answered)
        self._outbox.post(DEAD_LETTERS, id, msgspec.json.encode(to_plain(letter)), answered)

    def _answered(self, ledger: Ledger, offset: int) -> None:
        with self._change:
            ledger.answered(offset)
            self._change.notify()

    def _uncommitted(self) -> dict[TopicPartition, OffsetAndMetadata]:
        with self._change:
            return {
                partition: OffsetAndMetadata(ledger.committable, "", -1)
                for partition, ledger in self._ledgers.items()
                if ledger.committable != ledger.committed
            }

    def _committed(self, offsets: dict[TopicPartition, OffsetAndMetadata], outcome: object) -> None:
        if isinstance(outcome, Exception):  # a later turn tries again
            log.debug("a commit failed: %s", outcome)
            return
        with self._change:
            for partition in offsets.keys() & self._ledgers.keys():
                self._ledgers[partition].committed = offsets[partition].offset

    def _leave(self) -> None:
        with self._change:
            for ledger in self._ledgers.values():
                ledger.cancel_jobs()
        try:
            if offsets := self._uncommitted():
                self._consumer.commit(offsets, timeout_ms=3000)
        except KafkaError as error:
            log.warning("the last commit failed, so a few jobs will be analysed again: %s", error)
        self._consumer.close(autocommit=False, timeout_ms=2000)
