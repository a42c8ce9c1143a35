"""Where the service listens, and who may call it."""

import hmac
import ipaddress
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Listening:
    grpc: str
    metrics: str | None = None
    token: str | None = field(default=None, repr=False)
    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_client_ca: Path | None = None

    def __post_init__(self) -> None:
        if bool(self.tls_cert) != bool(self.tls_key) or (self.tls_client_ca and not self.tls_cert):
            raise ValueError("TLS needs both --tls-cert and --tls-key")
        if not (_is_loopback(self.grpc, "--grpc") or self.token or self.tls_client_ca):
            raise ValueError(f"listening on {self.grpc}, beyond this machine, needs FACESIEVE_TOKEN or --tls-client-ca")
        if self.metrics and not (_is_loopback(self.metrics, "--metrics") or self.token):
            raise ValueError(f"serving metrics on {self.metrics}, beyond this machine, needs FACESIEVE_TOKEN")

    def admits(self, authorization: str) -> bool:
        return not self.token or hmac.compare_digest(authorization.encode(), f"Bearer {self.token}".encode())


def _is_loopback(address: str, option: str) -> bool:
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise ValueError(f"{option} takes HOST:PORT, not {address}")
    try:
        return host == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False
