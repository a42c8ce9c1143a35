"""librdkafka's test cluster: one broker that speaks Kafka's protocol over TCP, on loopback, inside this process."""

import ctypes
import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import confluent_kafka
import psutil

from facesieve.pipeline.service.kafka_settings import DEAD_LETTERS, JOBS, VERDICTS

# The test cluster does not say which versions it speaks, and a short session makes its rebalances short.
_OPTIONS = ("api_version=2.3", "session_timeout_ms=6000", "heartbeat_interval_ms=500")


class Cluster:
    """Any Kafka cluster, as seen through Confluent's client, which shares no code with the service's."""

    options: tuple[str, ...] = ()

    def __init__(self, servers: str) -> None:
        self.servers = servers
        self._settings: dict[str, Any] = {"bootstrap.servers": servers, "log_level": 0}
        self._producer = confluent_kafka.Producer({**self._settings, "linger.ms": 0})

    def serve_arguments(self, group: str = "facesieve") -> list[str]:
        return ["--kafka", self.servers, "--group", group, *(f"--kafka-option={option}" for option in self.options)]

    def send(self, *jobs: bytes | str | dict[str, Any], **place: Any) -> None:
        for job in jobs:
            self._producer.produce(JOBS, json.dumps(job) if isinstance(job, dict) else job, **place)
        if self._producer.flush(60):
            raise TimeoutError("the broker did not take the jobs")

    def reader(self, topic: str) -> Reader:
        return Reader(self._consumer("reader"), topic)

    def uncommitted(self, group: str = "facesieve") -> int:
        """How many jobs lie beyond the group's offsets."""
        consumer = self._consumer(group)
        try:
            places = consumer.committed(_partitions(consumer, JOBS), 30)
            marks = [consumer.get_watermark_offsets(place, 30) for place in places]
            return sum(high - max(place.offset, low) for place, (low, high) in zip(places, marks, strict=True))
        finally:
            consumer.close()

    def _consumer(self, group: str) -> confluent_kafka.Consumer:
        own = {"group.id": group, "enable.auto.commit": False, "fetch.wait.max.ms": 10, "auto.offset.reset": "earliest"}
        return confluent_kafka.Consumer(self._settings | own)


def _partitions(consumer: confluent_kafka.Consumer, topic: str) -> list[confluent_kafka.TopicPartition]:
    found = consumer.list_topics(topic, 30).topics[topic].partitions
    return [confluent_kafka.TopicPartition(topic, number) for number in found]


class Reader:
    """The JSON messages that reach a topic from now on."""

    def __init__(self, consumer: confluent_kafka.Consumer, topic: str) -> None:
        self._consumer = consumer
        self.keys: list[bytes | None] = []
        ends = [(p.partition, consumer.get_watermark_offsets(p, 30)[1]) for p in _partitions(consumer, topic)]
        consumer.assign([confluent_kafka.TopicPartition(topic, *end) for end in ends])

    def within(self, seconds: float) -> Iterator[Any]:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            if (message := self._consumer.poll(0.05)) is not None and not message.error():
                self.keys.append(message.key())
                yield json.loads(message.value() or b"")

    def take(self, count: int, seconds: float = 120) -> list[Any]:
        messages = [message for _, message in zip(range(count), self.within(seconds), strict=False)]
        if len(messages) < count:
            raise TimeoutError(f"{len(messages)} of {count} messages came")
        return messages


class MockCluster(Cluster):
    options = _OPTIONS

    def __init__(self, partitions: int = 4) -> None:
        loaded = (Path(mapping.path) for mapping in psutil.Process().memory_maps())
        self._library = ctypes.CDLL(next(str(path) for path in loaded if path.name.startswith("librdkafka")))
        self._call("conf_set", settings := self._call("conf_new"), b"log_level", b"0", None, 0)
        self._client = self._call("new", 0, settings, None, 0)
        self._cluster = self._call("mock_cluster_new", self._client, 1)
        for topic in (JOBS, VERDICTS, DEAD_LETTERS):
            self.create(topic, partitions)
        super().__init__(ctypes.string_at(self._call("mock_cluster_bootstraps", self._cluster)).decode())

    def create(self, topic: str, partitions: int = 1) -> None:
        self._call("mock_topic_create", self._cluster, topic.encode(), partitions, 1)

    def refuse(self, topic: str, error_code: int) -> None:
        self._call("mock_topic_set_error", self._cluster, topic.encode(), error_code)

    def advertise(self, host: str, port: int) -> None:
        """Have the broker give this address as its own, as one behind a proxy does."""
        self._call("mock_broker_set_host_port", self._cluster, 1, host.encode(), port)

    def down(self) -> None:
        self._call("mock_broker_set_down", self._cluster, 1)

    def up(self) -> None:
        self._call("mock_broker_set_up", self._cluster, 1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._call("mock_cluster_destroy", self._cluster)
        self._call("destroy", self._client)

    def _call(self, name: str, *arguments: object) -> ctypes.c_void_p:
        function = self._library[f"rd_kafka_{name}"]
        function.restype = ctypes.c_void_p
        return ctypes.c_void_p(function(*arguments))
