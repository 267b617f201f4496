"""The API under uvicorn, stopped in semel's order rather than uvicorn's.

Left to itself, uvicorn closes its listener first, waits for every stream without limit, and only
then tells the app. Here it keeps listening to the end, so that new requests get a 503.
"""

from __future__ import annotations

import asyncio
import math
import socket
from collections.abc import Iterable

from semel.app import App
from semel.web.api.admission import Admission
from semel.web.application import create_api, create_probes
from semel.web.listening import address_of
from semel.web.uvicorn_server import Uvicorn

# The share of a shutdown's grace period for which requests under way are waited for. Handlers keep
# running during that wait, so it takes none of their time.
SHARE_FOR_REQUESTS = 0.4


class HttpServer:
    def __init__(
        self,
        app: App,
        listener: socket.socket,
        hosts: Iterable[str] = (),
        *,
        only_probes: bool = False,
    ) -> None:
        if only_probes:
            self.api = create_probes(app)
        else:
            self.api = create_api(app, console_hosts=hosts)
            self.api.state.streams.lifetime = math.inf  # we end them ourselves
        self.address = address_of(listener)
        self._admission: Admission = self.api.state.admission
        self._listener = listener
        self._serving: asyncio.Task[None] | None = None
        self._uvicorn = Uvicorn(self.api)

    def login_link(self, actor: str) -> str:
        """The code is in the fragment, which reaches no proxy's log and no link preview."""
        place = self.address.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
        return f"{place}/console/login#{self.api.state.links.issue(actor)}"

    async def start(self) -> None:
        self._serving = asyncio.create_task(self._uvicorn.serve([self._listener]))
        listening = asyncio.create_task(self._uvicorn.listening.wait())
        await asyncio.wait([self._serving, listening], return_when="FIRST_COMPLETED")
        listening.cancel()
        if self._serving.done():
            self._serving.result()

    async def drain(self, grace: float) -> None:
        """Refuse new requests, and wait for those under way. `Engine.shut_down` calls it first."""
        self._admission.close()
        for connection in list(self._uvicorn.server_state.connections):
            connection.shutdown()  # an idle one closes now, and a busy one after its answer
        await self._admission.drain(grace * SHARE_FOR_REQUESTS)

    async def aclose(self) -> None:
        self._uvicorn.should_exit = True
        if self._serving is not None:
            await self._serving
