"""TLS and a SASL/PLAIN login in front of the test broker, which has neither.

It shows that the service's settings reach its Kafka clients. It shows nothing of a real broker's login.
"""

import contextlib
import select
import socket
import socketserver
import ssl
import struct
import threading

_HANDSHAKE, _AUTHENTICATE = 17, 36


class SecureFront(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, broker, authority, login):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.broker, self.login, self.admitted = ("127.0.0.1", int(broker.rpartition(":")[2])), login, 0
        self.port, self.tls = self.server_address[1], ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(self.tls)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def _frame(reader):
    return reader.read(int.from_bytes(reader.read(4)))


def _framed(content):
    return struct.pack(">i", len(content)) + content


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        with (
            contextlib.suppress(OSError),
            self.server.tls.wrap_socket(self.request, server_side=True) as client,
            socket.create_connection(self.server.broker) as broker,
        ):
            if self.logs_in(client, broker):
                self.server.admitted += 1
                while data := (source := select.select([client, broker], [], [])[0][0]).recv(1 << 20):
                    (broker if source is client else client).sendall(data)

    def logs_in(self, client, broker):
        requests, answers = client.makefile("rb"), broker.makefile("rb")
        while request := _frame(requests):
            kind, correlation = int.from_bytes(request[:2]), request[4:8]
            if kind == _HANDSHAKE:
                client.sendall(_framed(correlation + struct.pack(">hih5s", 0, 1, 5, b"PLAIN")))
            elif kind == _AUTHENTICATE and request.endswith(self.server.login):
                client.sendall(_framed(correlation + struct.pack(">hhiq", 0, -1, 0, 0)))
                return True
            elif kind == 18:  # which versions are spoken may be asked first
                broker.sendall(_framed(request))
                client.sendall(_framed(_frame(answers)))
            elif request.endswith(self.server.login):  # the older login, outside the protocol's frames
                client.sendall(_framed(b""))
                return True
            else:
                break
        return False
