"""The service's log: one JSON object a line, or text for a terminal."""

import json
import logging
from datetime import UTC, datetime

_EXTRAS = ("job", "status", "score", "code", "source", "grpc", "metrics")


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        extras = {name: value for name in _EXTRAS if (value := getattr(record, name, None)) is not None}
        if record.exc_info:
            extras["exception"] = self.formatException(record.exc_info)
        if self._as_json:
            fixed = {"time": time, "level": record.levelname.lower(), "logger": record.name}
            return json.dumps({**fixed, "message": record.getMessage(), **extras})
        return " ".join(
            [time, record.levelname, record.getMessage(), *(f"{k}={json.dumps(v)}" for k, v in extras.items())]
        )


def set_up(as_json: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json))
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("facesieve").setLevel(logging.INFO)
    logging.getLogger("urllib3").setLevel(logging.ERROR)  # its warnings repeat whole URLs
