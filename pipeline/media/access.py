"""Which files and hosts a job may name. A service's jobs are untrusted, so it allows none until told to."""

import ipaddress
import os
import socket
from dataclasses import dataclass
from pathlib import Path

from facesieve.pipeline.verdict import ErrorCode, JobError

_NAT64 = ipaddress.ip_network("64:ff9b::/96")


@dataclass(frozen=True)
class Access:
    """Local files below `paths`, public hosts, the private hosts in `hosts`, and the S3 buckets in `buckets`."""

    paths: tuple[Path, ...] = ()
    hosts: tuple[str, ...] = ()  # a name or an address, with or without a port
    buckets: tuple[str, ...] = ()

    def file(self, path: Path) -> Path:
        """The path with `..` and links resolved. The refusal is the same whether or not the file exists."""
        real = Path(os.path.realpath(path))
        if not any(real.is_relative_to(os.path.realpath(folder)) for folder in self.paths):
            raise JobError(ErrorCode.FORBIDDEN, "the path is outside the folders that --allow-path names")
        return real

    def check_address(self, host: str, port: int, address: str) -> None:
        names = {form for name in (host, address) for form in (name, f"[{name}]", f"{name}:{port}", f"[{name}]:{port}")}
        if not _is_public(address) and names.isdisjoint(allowed.lower() for allowed in self.hosts):
            raise JobError(ErrorCode.FORBIDDEN, f"{host} is not a public host, and --allow-host does not name it")


def _is_public(text: str) -> bool:
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address):  # several forms of it carry an IPv4 address
        inner = ipaddress.IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or inner or address
    site_local = isinstance(address, ipaddress.IPv6Address) and address.is_site_local
    return address.is_global and not (address.is_multicast or address.is_reserved or site_local)


def addresses(host: str, port: int, access: Access | None) -> list[str]:
    """What `host` resolves to. The caller connects to these very addresses, so a second answer cannot swap them."""
    try:
        found = [str(entry[4][0]) for entry in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
    except (OSError, UnicodeError) as error:
        passing = getattr(error, "errno", None) == socket.EAI_AGAIN
        raise JobError(ErrorCode.DOWNLOAD_FAILED, f"the host name {host} does not resolve", passing) from None
    if access is not None:
        for address in found:
            access.check_address(host, port, address)
    return list(dict.fromkeys(found))
