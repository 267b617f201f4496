"""The API under uvicorn, stopped in semel's order rather than uvicorn's.

Left to itself, uvicorn closes its listener first, waits for every stream without limit, and only
then tells the app. Here it keeps listening to the end, so that new requests get a 503.
"""

from __future__ import annotations

import asyncio
import contextlib
import math
import socket
from collections.abc import Iterable, Iterator

import uvicorn

from semel.app import App
from semel.core.errors import InvalidInput
from semel.web.api.admission import Admission
from semel.web.api.application import create_api

# Of the grace. Running effects go on meanwhile, so they lose nothing by it.
SHARE_FOR_REQUESTS = 0.4
_BACKLOG = 2_048
_KEEP_ALIVE_SECONDS = 75  # above the 60 s of common load balancers, so that they close first


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except (OSError, TypeError) as error:
        raise InvalidInput(f"cannot listen on {host!r:.80}, port {port}: {error}") from None
    # Connections inherit this. asyncio sets it only on sockets that it made itself.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class _Uvicorn(uvicorn.Server):
    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.listening = asyncio.Event()

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self.listening.set()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """By now every request has been answered or aborted."""
        for server in self.servers:
            server.close()
        for connection in list(self.server_state.connections):
            connection.transport.abort()


class HttpServer:
    def __init__(self, app: App, listener: socket.socket, hosts: Iterable[str] = ()) -> None:
        self.api = create_api(app, console_hosts=hosts)
        self.api.state.streams.lifetime = math.inf  # we end them ourselves
        self._admission: Admission = self.api.state.admission
        self._listener = listener
        self._serving: asyncio.Task[None] | None = None
        self._uvicorn = _Uvicorn(
            uvicorn.Config(
                self.api,
                lifespan="off",
                ws="none",
                log_config=None,
                log_level="warning",
                access_log=False,
                server_header=False,
                backlog=_BACKLOG,
                timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            )
        )

    def login_link(self, actor: str) -> str:
        """The code is in the fragment, which reaches no proxy's log and no link preview."""
        place = address_of(self._listener)
        place = place.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
        return f"{place}/console/login#{self.api.state.links.issue(actor)}"

    async def start(self) -> None:
        self._serving = asyncio.create_task(self._uvicorn.serve([self._listener]))
        listening = asyncio.create_task(self._uvicorn.listening.wait())
        await asyncio.wait([self._serving, listening], return_when="FIRST_COMPLETED")
        listening.cancel()
        if self._serving.done():
            self._serving.result()

    async def drain(self, grace: float) -> None:
        """`Engine.shut_down` calls this in the same turn as it marks the worker leaving."""
        self._admission.close()
        for connection in list(self._uvicorn.server_state.connections):
            connection.shutdown()  # an idle one closes now, and a busy one after its answer
        await self._admission.drain(grace * SHARE_FOR_REQUESTS)

    async def aclose(self) -> None:
        self._uvicorn.should_exit = True
        if self._serving is not None:
            await self._serving
