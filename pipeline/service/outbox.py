"""Messages on their way to Kafka. Each is sent again until the broker acknowledges it."""

import contextlib
import logging
import queue
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from kafka import KafkaAdminClient, KafkaProducer
from kafka.errors import KafkaError

from facesieve.pipeline.service.kafka_settings import KafkaSettings

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1.0
_NEW_TOPIC_PARTITIONS = 12  # the most instances that can share the jobs


class KafkaUnavailableError(Exception):
    pass


@dataclass
class _Letter:
    topic: str
    key: bytes | None
    value: bytes
    delivered: Callable[[], object]
    not_before: float = 0.0


class Outbox:
    def __init__(self, settings: KafkaSettings) -> None:
        """Connects, and makes the topics that are missing if the broker allows it."""
        try:
            self._producer = KafkaProducer(**{"max_block_ms": 15_000, **settings.of(KafkaProducer)})
        except (KafkaError, OSError, ValueError, AssertionError) as error:
            raise KafkaUnavailableError(f"cannot connect to Kafka at {settings.servers}: {error}") from error
        _create_topics(settings)
        for topic in settings.topics:
            try:
                self._producer.partitions_for(topic)
            except KafkaError as error:
                self._producer.close(timeout=0)
                message = f"Kafka at {settings.servers} does not give us the topic {topic}; create it, or allow us to"
                raise KafkaUnavailableError(f"{message} ({error})") from error
        self.undelivered = 0
        self._change = threading.Condition()
        self._letters: queue.SimpleQueue[_Letter | None] = queue.SimpleQueue()
        threading.Thread(target=self._send_all, name="facesieve-outbox", daemon=True).start()

    def post(self, topic: str, key: str | None, value: bytes, delivered: Callable[[], object] = lambda: None) -> None:
        with self._change:
            self.undelivered += 1
        self._letters.put(_Letter(topic, None if key is None else key.encode(), value, delivered))

    def close(self, patience_seconds: float) -> None:
        with self._change:
            if not self._change.wait_for(lambda: not self.undelivered, patience_seconds):
                log.error("%d messages did not reach Kafka before shutdown", self.undelivered)
        self._letters.put(None)
        with contextlib.suppress(KafkaError):
            self._producer.close(timeout=1)

    def _send_all(self) -> None:
        while (letter := self._letters.get()) is not None:
            time.sleep(max(0.0, letter.not_before - time.monotonic()))
            try:
                sending = self._producer.send(letter.topic, letter.value, letter.key)
            except KafkaError as error:
                self._failed(letter, error)
            else:
                sending.add_callback(self._acknowledged, letter).add_errback(self._failed, letter)

    def _acknowledged(self, letter: _Letter, _: object) -> None:
        letter.delivered()
        with self._change:
            self.undelivered -= 1
            self._change.notify_all()

    def _failed(self, letter: _Letter, error: Exception) -> None:
        log.warning("a message to %s was not taken, and will be sent again: %s", letter.topic, error)
        letter.not_before = time.monotonic() + _RETRY_SECONDS
        self._letters.put(letter)


def _create_topics(settings: KafkaSettings) -> None:
    try:
        with contextlib.closing(KafkaAdminClient(**settings.of(KafkaAdminClient))) as admin:
            if missing := set(settings.topics) - set(admin.list_topics()):
                admin.create_topics({topic: {"num_partitions": _NEW_TOPIC_PARTITIONS} for topic in missing}, 5000)
    except KafkaError as error:  # the broker may still make them on first use
        log.debug("could not create topics: %s", error)
