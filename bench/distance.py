"""A TCP proxy on loopback that stands in for the network between two machines."""

import asyncio
import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import uvloop


class _End(asyncio.Protocol):
    def __init__(self, delay: float, other: "_End | None" = None) -> None:
        self._delay, self._loop = delay, asyncio.get_running_loop()
        self._on_the_way: list[bytes] = []
        self.other = other

    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        self._on_the_way.append(data)
        self._loop.call_later(self._delay, self._deliver)

    def _deliver(self) -> None:
        data = self._on_the_way.pop(0)
        if self.other is not None and not self.other.transport.is_closing():
            self.other.transport.write(data)

    def connection_lost(self, error: object) -> None:
        if self.other is not None:
            self._loop.call_later(2 * self._delay, self.other.transport.close)


@contextlib.contextmanager
def proxy(port: int, to_port: int, round_trip_seconds: float) -> Iterator[None]:
    loop, delay = uvloop.new_event_loop(), round_trip_seconds / 2

    class Client(_End):
        def connection_made(self, transport: Any) -> None:
            self.transport, self._connecting = transport, loop.create_task(self._connect())

        async def _connect(self) -> None:
            _, self.other = await loop.create_connection(
                lambda: _End(delay, self), "127.0.0.1", to_port
            )

        def _deliver(self) -> None:
            if self._connecting.done():
                super()._deliver()
            else:
                loop.call_later(delay, self._deliver)

    loop.run_until_complete(loop.create_server(lambda: Client(delay), "127.0.0.1", port))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    yield
