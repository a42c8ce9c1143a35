"""How to reach Kafka, and which of kafka-python's clients gets which setting."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer

JOBS = "facesieve.jobs"
VERDICTS = "facesieve.verdicts"
DEAD_LETTERS = "facesieve.dead-letters"

_CLIENTS = (KafkaConsumer, KafkaProducer, KafkaAdminClient)
_DEFAULTS = {"client_id": "facesieve", "reconnect_backoff_max_ms": 5000, "metrics_enabled": False}
# Setting these would lose jobs, or change the messages.
_OURS = (
    "enable_auto_commit",
    "acks",
    "key_serializer",
    "value_serializer",
    "key_deserializer",
    "value_deserializer",
    "transactional_id",
)


@dataclass(frozen=True)
class KafkaSettings:
    servers: str  # HOST:PORT[,HOST:PORT...]
    group: str = "facesieve"
    start_from: Literal["earliest", "latest"] = "earliest"
    osprey_topic: str | None = None
    options: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def topics(self) -> list[str]:
        return [JOBS, VERDICTS, DEAD_LETTERS, *filter(None, [self.osprey_topic])]

    def of(self, client: Any) -> dict[str, Any]:
        servers = [server.strip() for server in self.servers.split(",")]
        ours = {"bootstrap_servers": servers, "group_id": self.group, "auto_offset_reset": self.start_from}
        settings = {**_DEFAULTS, **ours, **self.options, "enable_auto_commit": False}
        return {key: value for key, value in settings.items() if key in client.DEFAULT_CONFIG}


def parse_options(pairs: Iterable[str]) -> dict[str, Any]:
    """KEY=VALUE pairs, typed as kafka-python expects. An error never repeats a value, which may be a password."""
    defaults = {key: value for client in _CLIENTS for key, value in client.DEFAULT_CONFIG.items()}
    options: dict[str, Any] = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        key = key.strip().replace(".", "_").replace("-", "_")  # Kafka's own documents write session.timeout.ms
        if not equals:
            raise ValueError("a Kafka option is written KEY=VALUE")
        if key not in defaults:
            raise ValueError(f"kafka-python has no setting {key}")
        if key in _OURS:
            raise ValueError(f"the Kafka setting {key} cannot be changed: delivery depends on it")
        try:
            if key == "api_version":
                options[key] = tuple(int(part) for part in text.strip("()").replace(",", ".").split("."))
            elif isinstance(defaults[key], int | float) or key.endswith("_bytes"):
                options[key] = msgspec.convert(text, bool if isinstance(defaults[key], bool) else int, strict=False)
            else:
                options[key] = text
        except ValueError:
            raise ValueError(
                f"the Kafka setting {key} takes a number, a version, or true or false, as its name says"
            ) from None
    return options
