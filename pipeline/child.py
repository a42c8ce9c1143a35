"""A fresh Python process that runs one of our modules, with sockets to speak to it."""

import os
import socket
import subprocess
import sys
from collections.abc import Mapping
from multiprocessing.connection import Connection

_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # Keeps freed frames in the heap: handing them back to the kernel costs a page fault for every 4 KB of the next.
    "MALLOC_MMAP_THRESHOLD_": str(16 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(64 * 2**20),
}


class Child:
    """A plain subprocess, because multiprocessing would run the caller's main script again."""

    def __init__(self, module: str, sockets: int = 1, piped: bool = False, environment: Mapping[str, str] = {}) -> None:
        ours, theirs = zip(*(socket.socketpair() for _ in range(sockets)), strict=True)
        descriptors = [end.fileno() for end in theirs]
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", module, *map(str, descriptors)],
            pass_fds=descriptors,
            stdin=subprocess.PIPE if piped else subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            env={**os.environ, **_ENVIRONMENT, **environment, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        )
        for end in theirs:
            end.close()
        self.stdin = self._process.stdin
        self.connections = [Connection(end.detach()) for end in ours]

    @property
    def status(self) -> int | None:
        """None while it runs."""
        return self._process.poll()

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
