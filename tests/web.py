"""Servers and helpers that tests set up for themselves, on loopback."""

import importlib
import os
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from benchmarks.instance import FACESIEVE


class Web(ThreadingHTTPServer):
    """`pages` maps a path to bytes, or to a list of (status, headers, body), which are given out in turn."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.pages, self.asked = {}, []
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http{'s' if tls else ''}://{self.host}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append((self.path, self.headers))
        page = self.server.pages.get(self.path.partition("?")[0], [(404, {}, b"")])
        status, headers, body = (200, {}, page) if isinstance(page, bytes) else page.pop(0) if page[1:] else page[0]
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return result


def program(name):
    """A program from outside PyPI. CI installs them all, and there a missing one fails the test."""
    if path := shutil.which(name):
        return path
    _missing(name)


def library(name):
    """The same for a large library."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        _missing(name)


def _missing(name):
    (pytest.fail if os.environ.get("FACESIEVE_TEST_PROGRAMS") == "required" else pytest.skip)(f"{name} is missing")


@contextmanager
def running(command, port, **settings):
    def listening():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **settings) as process:
        try:
            eventually(listening)
            yield process
        finally:
            process.kill()


def facesieve(*arguments, stdin=b"", **environment):
    command = [*FACESIEVE, *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, timeout=180, env={**os.environ, **environment})
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert "Traceback" not in done.stderr, done.stderr
    return done
