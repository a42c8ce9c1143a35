"""The gRPC server, with its token check, health and reflection."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from facesieve.pipeline.service.grpc_api import MOST_WATCHERS, Api
from facesieve.pipeline.service.listening import Listening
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


class _TokenCheck(grpc.ServerInterceptor):
    """Health checks pass without the token, because orchestrators' probes cannot send one."""

    def __init__(self, listening: Listening) -> None:
        self._listening = listening

    def intercept_service(self, continuation: Callable[..., Any], handler_call_details: Any) -> Any:
        given = str(dict(handler_call_details.invocation_metadata).get("authorization", ""))
        if handler_call_details.method.startswith(f"/{health.SERVICE_NAME}/") or self._listening.admits(given):
            return continuation(handler_call_details)
        return grpc.stream_stream_rpc_method_handler(
            lambda _, context: context.abort(grpc.StatusCode.UNAUTHENTICATED, "the token is missing or wrong")
        )


class GrpcServer:
    """Binds its port at once, and answers from `start` on."""

    def __init__(self, settings: Listening, most_jobs: int) -> None:
        calls = most_jobs + MOST_WATCHERS + 32
        self._server = grpc.server(
            ThreadPoolExecutor(calls, "facesieve-grpc"),
            interceptors=[_TokenCheck(settings)] if settings.token else None,
            options=_OPTIONS,
            maximum_concurrent_rpcs=calls,
        )
        self._health = health.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        reflection.enable_server_reflection([_SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME], self._server)
        try:
            self.address = f"{settings.grpc.rpartition(':')[0]}:{self._bind(settings)}"
        except RuntimeError as error:
            causes = "the address is in use or not this machine's" + (
                ", or the TLS files are not valid" if settings.tls_cert else ""
            )
            raise OSError(f"cannot listen on {settings.grpc}: {causes}") from error

    def _bind(self, settings: Listening) -> int:
        if not (settings.tls_key and settings.tls_cert):
            return self._server.add_insecure_port(settings.grpc)
        client_ca = settings.tls_client_ca.read_bytes() if settings.tls_client_ca else None
        pair = (settings.tls_key.read_bytes(), settings.tls_cert.read_bytes())
        return self._server.add_secure_port(
            settings.grpc, grpc.ssl_server_credentials([pair], client_ca, client_ca is not None)
        )

    def start(self, api: Api) -> None:
        add_FacesieveServiceServicer_to_server(api, self._server)
        self._health.set(_SERVICE, health_pb2.HealthCheckResponse.SERVING)
        self._server.start()

    def announce_shutdown(self) -> None:
        self._health.enter_graceful_shutdown()

    def stop(self) -> None:
        self._server.stop(grace=1.0).wait()
