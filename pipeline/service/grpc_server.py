"""Where the gRPC API listens, and who may call it."""

import hmac
import ipaddress
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from facesieve.pipeline.service.grpc_api import MOST_WATCHERS, Api
from facesieve.proto.v1 import facesieve_pb2 as pb
from facesieve.proto.v1.facesieve_pb2_grpc import add_FacesieveServiceServicer_to_server

_SERVICE = pb.DESCRIPTOR.services_by_name["FacesieveService"].full_name
_OPTIONS = (
    ("grpc.so_reuseport", 0),  # or a second instance would share the port in silence
    ("grpc.max_receive_message_length", 64 * 2**20),
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
)


@dataclass(frozen=True)
class GrpcSettings:
    address: str
    token: str | None = field(default=None, repr=False)
    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_client_ca: Path | None = None

    def __post_init__(self) -> None:
        host, _, port = self.address.rpartition(":")
        if not host or not port.isdecimal() or int(port) > 65535:
            raise ValueError(f"--grpc takes HOST:PORT, not {self.address}")
        if bool(self.tls_cert) != bool(self.tls_key) or (self.tls_client_ca and not self.tls_cert):
            raise ValueError("TLS needs both --tls-cert and --tls-key")
        if not (_is_loopback(host) or self.token or self.tls_client_ca):
            raise ValueError(f"listening on {host}, beyond this machine, needs FACESIEVE_TOKEN or --tls-client-ca")


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


class _TokenCheck(grpc.ServerInterceptor):
    """Health checks pass without the token, because orchestrators' probes cannot send one."""

    def __init__(self, token: str) -> None:
        self._expected = f"Bearer {token}".encode()

    def intercept_service(self, continuation: Callable[..., Any], handler_call_details: Any) -> Any:
        given = str(dict(handler_call_details.invocation_metadata).get("authorization", "")).encode()
        if handler_call_details.method.startswith(f"/{health.SERVICE_NAME}/") or hmac.compare_digest(
            given, self._expected
        ):
            return continuation(handler_call_details)
        return grpc.stream_stream_rpc_method_handler(
            lambda _, context: context.abort(grpc.StatusCode.UNAUTHENTICATED, "the token is missing or wrong")
        )


class GrpcServer:
    """Binds its port at once, and answers from `start` on."""

    def __init__(self, settings: GrpcSettings, most_jobs: int) -> None:
        calls = most_jobs + MOST_WATCHERS + 32
        self._server = grpc.server(
            ThreadPoolExecutor(calls, "facesieve-grpc"),
            interceptors=[_TokenCheck(settings.token)] if settings.token else None,
            options=_OPTIONS,
            maximum_concurrent_rpcs=calls,
        )
        self._health = health.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        reflection.enable_server_reflection([_SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME], self._server)
        try:
            self.address = f"{settings.address.rpartition(':')[0]}:{self._bind(settings)}"
        except RuntimeError as error:
            causes = "the address is in use or not this machine's" + (
                ", or the TLS files are not valid" if settings.tls_cert else ""
            )
            raise OSError(f"cannot listen on {settings.address}: {causes}") from error

    def _bind(self, settings: GrpcSettings) -> int:
        if not (settings.tls_key and settings.tls_cert):
            return self._server.add_insecure_port(settings.address)
        client_ca = settings.tls_client_ca.read_bytes() if settings.tls_client_ca else None
        pair = (settings.tls_key.read_bytes(), settings.tls_cert.read_bytes())
        return self._server.add_secure_port(
            settings.address, grpc.ssl_server_credentials([pair], client_ca, client_ca is not None)
        )

    def start(self, api: Api) -> None:
        add_FacesieveServiceServicer_to_server(api, self._server)
        self._health.set(_SERVICE, health_pb2.HealthCheckResponse.SERVING)
        self._server.start()

    def announce_shutdown(self) -> None:
        self._health.enter_graceful_shutdown()

    def stop(self) -> None:
        self._server.stop(grace=1.0).wait()
