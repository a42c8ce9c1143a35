"""Metrics and probes over HTTP."""

import socket
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest

from facesieve.pipeline.service.listening import Listening


class HttpServer(ThreadingHTTPServer):
    """`/live` and `/ready` need no token, because orchestrators' probes cannot keep one."""

    def __init__(self, listening: Listening, registry: CollectorRegistry, ready: Callable[[], bool]) -> None:
        self.listening, self.registry, self.ready = listening, registry, ready
        host, _, port = str(listening.metrics).rpartition(":")
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host.strip("[]"), int(port)), _Handler)
        except OSError as error:
            raise OSError(f"cannot serve metrics on {listening.metrics}: {error.strerror}") from error
        self.address = f"{host}:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.1,), name="facesieve-http", daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: HttpServer
    timeout = 10

    def do_GET(self) -> None:
        status, body = HTTPStatus.OK, b""
        match self.path.partition("?")[0]:
            case "/metrics" if self.server.listening.admits(self.headers.get("Authorization", "")):
                body = generate_latest(self.server.registry)
            case "/metrics":
                status = HTTPStatus.UNAUTHORIZED
            case "/ready" if not self.server.ready():
                status = HTTPStatus.SERVICE_UNAVAILABLE
            case path if path not in ("/ready", "/live"):
                status = HTTPStatus.NOT_FOUND
        self.send_response(status)
        self.send_header("Content-Type", CONTENT_TYPE_PLAIN_0_0_4)
        self.end_headers()
        self.wfile.write(body or f"{status.phrase}\n".encode())

    def log_message(self, format: str, *args: object) -> None:
        """Probes would fill the log."""
