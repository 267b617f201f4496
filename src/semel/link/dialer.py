"""A bridge's connection to its sidecar. No call here waits."""

from __future__ import annotations

import errno
import ipaddress
import logging
import socket
from collections import deque
from collections.abc import Callable

from . import protocol
from .protocol import Frame

log = logging.getLogger("semel.link")

OUTBOX_BYTES = 8 * 1024 * 1024
_FIRST_WAIT_SECONDS = 0.1
_LONGEST_WAIT_SECONDS = 2.0
_READ_BYTES = 64 * 1024
_WRITES_IN_A_FLUSH = 1_024


class Dialer:
    def __init__(self, host: str, port: int, hello: bytes, clock: Callable[[], float]) -> None:
        address = ipaddress.ip_address(host)  # a name would need a lookup, which blocks
        if not address.is_loopback or not 0 < port < 65_536:
            raise ValueError(f"a bridge dials a port on loopback, not {host} port {port}")
        self.paired = False
        self.problem: str | None = None
        self._family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
        self._address = (host, port)
        self._hello = hello
        self._clock = clock
        self._socket: socket.socket | None = None
        self._greeting = b""  # what is still to be written of the hello
        self._dial_at = self._pair_by = clock()
        self._wait = _FIRST_WAIT_SECONDS
        self._received = bytearray()
        self._outbox: deque[bytes] = deque()
        self._outbox_bytes = 0
        self._written = 0  # of the outbox's first line

    @property
    def backed_up(self) -> bool:
        return self._outbox_bytes >= OUTBOX_BYTES

    def queue(self, line: bytes) -> None:
        self._outbox.append(line)
        self._outbox_bytes += len(line)

    def receive(self) -> Frame | None:
        """The next frame, if one has come. It dials and pairs as needed."""
        try:
            if self._socket is None and self._clock() >= self._dial_at:
                self._dial()
            if self._socket is not None and not self.paired:
                self._pair(self._socket)
            # Taking no more commands is what bounds the replies that wait to be written.
            if self._socket is not None and self.paired and not self.backed_up:
                return self._read(self._socket)
        except (OSError, ValueError) as error:
            self.drop(str(error))
        return None

    def flush(self) -> None:
        if self._socket is None or not self.paired:
            return
        try:
            for _ in range(min(len(self._outbox), _WRITES_IN_A_FLUSH)):
                self._written += self._socket.send(self._outbox[0][self._written :])
                if self._written < len(self._outbox[0]):
                    return
                self._outbox_bytes -= len(self._outbox.popleft())
                self._written = 0
        except BlockingIOError:
            pass
        except OSError as error:
            self.drop(str(error))

    def drop(self, why: str | None) -> None:
        if self._socket is not None:
            self._socket.close()
        if why is not None and why != self.problem:
            log.warning("the bridge is not connected, and will keep dialling: %r", why)
        self._socket, self.paired, self.problem = None, False, why
        self._received.clear()
        self._written = 0  # the sidecar discards half a line, so that one is sent again whole
        self._dial_at = self._clock() + self._wait
        self._wait = min(self._wait * 2, _LONGEST_WAIT_SECONDS)

    def _dial(self) -> None:
        self._socket = socket.socket(self._family)
        self._socket.setblocking(False)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._greeting = self._hello
        self._pair_by = self._clock() + protocol.PAIRING_SECONDS
        self._socket.connect_ex(self._address)  # a failure shows at the first write

    def _pair(self, connection: socket.socket) -> None:
        try:
            if self._greeting:
                self._greeting = self._greeting[connection.send(self._greeting) :]
        except OSError as error:
            if not isinstance(error, BlockingIOError) and error.errno != errno.ENOTCONN:
                raise
        if (answer := None if self._greeting else self._read(connection)) is None:
            if self._clock() > self._pair_by:
                raise TimeoutError("the sidecar did not answer the hello")
            return
        if why := protocol.mismatch("bridge", "sidecar", answer.get("protocol")):
            raise ConnectionError(why)
        if answer.get("kind") != protocol.WELCOME:
            raise ConnectionError(f"the sidecar did not pair: {answer.get('reason')!s:.200}")
        self.paired, self.problem, self._wait = True, None, _FIRST_WAIT_SECONDS

    def _read(self, connection: socket.socket) -> Frame | None:
        while (end := self._received.find(b"\n", 0, protocol.FRAME_BYTES)) < 0:
            if len(self._received) >= protocol.FRAME_BYTES:
                raise ValueError(f"a line is over the limit of {protocol.FRAME_BYTES:,} bytes")
            try:
                chunk = connection.recv(_READ_BYTES)
            except BlockingIOError:
                return None
            if not chunk:
                raise ConnectionError("the sidecar closed the connection")
            self._received += chunk
        line = bytes(self._received[:end])
        del self._received[: end + 1]
        return protocol.decode(line)
