"""`facesieve serve` as a process of its own, on free ports of loopback."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Mapping
from typing import Self

import psutil

FACESIEVE = (sys.executable, "-P", "-m", "facesieve.pipeline.cli")


class Instance:
    """Is ready once constructed. `log` holds what it has written to standard error."""

    def __init__(self, *arguments: object, environment: Mapping[str, str] = {}) -> None:
        command = [*FACESIEVE, "serve", "--grpc", "127.0.0.1:0", *map(str, arguments)]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env={**os.environ, **environment})
        self.log: list[str] = []
        assert self.process.stderr
        for line in self.process.stderr:
            self.log.append(line)
            if '"message": "ready' in line:
                break
        else:
            raise RuntimeError(f"serve ended with status {self.process.wait()}: {''.join(self.log)}")
        self.grpc, self.metrics = json.loads(line)["grpc"], json.loads(line).get("metrics")
        threading.Thread(target=self.log.extend, args=(self.process.stderr,), daemon=True).start()

    def workers(self) -> list[psutil.Process]:
        children = psutil.Process(self.process.pid).children()
        return [child for child in children if child.status() != psutil.STATUS_ZOMBIE]

    def megabytes(self) -> float:
        """Resident, of the supervisor and its workers."""
        return sum(one.memory_info().rss for one in [psutil.Process(self.process.pid), *self.workers()]) / 2**20

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def stop(self) -> int:
        self.process.terminate()
        try:
            return self.process.wait(40)
        finally:
            self.kill()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
