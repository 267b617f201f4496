"""A target that does not deduplicate, and counts effects outside the process that is killed.

A call spends about as long before its effect as after it, so a kill can fall on either side.
"""

import contextlib
import random
import socket
import socketserver
import threading
import time
from collections import Counter
from collections.abc import Iterator

_LEG_SECONDS = (0.05, 0.15)


def _legs(number: int) -> tuple[float, float]:
    chance = random.Random(number)
    return chance.uniform(*_LEG_SECONDS), chance.uniform(*_LEG_SECONDS)


def act(port: int, number: int) -> int:
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(b"call %d\n" % number)
        time.sleep(_legs(number)[0])
        connection.sendall(b"act\n")
        return int(connection.recv(16))


def has_acted(port: int, number: int) -> bool:
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(b"find %d\n" % number)
        return int(connection.recv(16)) > 0


class Target(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Call)
        self.port = self.server_address[1]
        self.effects: Counter[int] = Counter()
        self.calls: list[int] = []  # those under way
        self.lock = threading.Lock()


class _Call(socketserver.StreamRequestHandler):
    server: Target

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            match self.rfile.readline().split():
                case [b"find", number]:
                    self.wfile.write(b"%d" % self.server.effects[int(number)])
                case [b"call", number]:
                    self._call(int(number))

    def _call(self, number: int) -> None:
        self.server.calls.append(number)
        try:
            if self.rfile.readline():
                with self.server.lock:
                    self.server.effects[number] += 1
                time.sleep(_legs(number)[1])
                self.wfile.write(b"%d" % number)
        finally:
            self.server.calls.remove(number)


@contextlib.contextmanager
def serving() -> Iterator[Target]:
    with Target() as target:
        threading.Thread(target=target.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield target
        finally:
            target.shutdown()
