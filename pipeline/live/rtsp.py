"""A relay between FFmpeg and an RTSP server. FFmpeg follows redirects by itself, so it must never see one."""

import contextlib
import select
import socket
import threading
from collections.abc import Iterator
from urllib.parse import urlsplit

from facesieve.pipeline.media.access import Access, addresses
from facesieve.pipeline.verdict import ErrorCode, JobError

_PATIENCE_SECONDS = 30
_REDIRECT = b"location:"


@contextlib.contextmanager
def relayed(uri: str, access: Access | None, failures: list[JobError]) -> Iterator[str]:
    """Connects to the address that was checked, and gives a loopback URL that leads there, for one connection."""
    try:
        url = urlsplit(uri)
        host, port = url.hostname or "", url.port or 554
    except ValueError:
        raise JobError(ErrorCode.INVALID_JOB, "the RTSP URL is not valid") from None
    with _connected(host, port, access) as server, socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=_relay, args=(listener, server, failures), daemon=True).start()
        credentials = url.netloc.rpartition("@")
        yield url._replace(netloc=f"{''.join(credentials[:2])}127.0.0.1:{listener.getsockname()[1]}").geturl()


def _connected(host: str, port: int, access: Access | None) -> socket.socket:
    for address in addresses(host, port, access):
        with contextlib.suppress(OSError):
            return socket.create_connection((address, port), _PATIENCE_SECONDS)
    raise JobError(ErrorCode.DOWNLOAD_FAILED, f"cannot connect to {host}", retryable=True)


def _relay(listener: socket.socket, server: socket.socket, failures: list[JobError]) -> None:
    playing, recent = False, b""
    listener.settimeout(_PATIENCE_SECONDS)
    with contextlib.suppress(OSError, ValueError), listener.accept()[0] as player:
        while ready := select.select([player, server], [], [], _PATIENCE_SECONDS)[0]:
            for source in ready:
                if not (data := source.recv(1 << 16)):
                    return
                if source is player:
                    playing |= data.startswith(b"PLAY ")  # redirects are followed only before this
                elif not playing:
                    recent = recent[-len(_REDIRECT) :] + data.replace(b"\r", b"").lower()  # as FFmpeg reads lines
                    if _REDIRECT in recent:
                        failures.append(JobError(ErrorCode.FORBIDDEN, "the RTSP server redirects: name its target"))
                        return
                (server if source is player else player).sendall(data)
