"""The gateway as its clients see it."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable
from typing import Any

from mcp import MCPError, types
from mcp.server import Server
from mcp.server.session import ServerSession
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared.subscriptions import ServerEvent, ToolsListChanged, event_to_notification

from semel.core.errors import InvalidInput
from semel.mcp import answers
from semel.mcp.gateway import offering
from semel.mcp.gateway.calls import Calls
from semel.mcp.gateway.offering import Offer
from semel.mcp.gateway.passthrough import PassThrough
from semel.mcp.gateway.settings import File
from semel.mcp.gateway.upstream import Upstream
from semel.mcp.tools import MOST_CALLS, Context
from semel.version import VERSION

log = logging.getLogger("semel")

_LISTING_SECONDS = 5.0
_FIRST_WITHOUT_A_HANDSHAKE = "2026-07-28"


class Gateway:
    streams = True  # over HTTP, for progress and changes
    calls: Calls  # is set before it serves

    def __init__(self, file: File) -> None:
        self._file, folder = file, file.path.absolute().parent
        self._servers = [
            Upstream(name, settings, folder, self._changed)
            for name, settings in file.settings.servers.items()
        ]
        self.offers: dict[str, Offer] = {}
        self._clashes: list[str] = []
        self._bus = InMemorySubscriptionBus()
        self._listeners = ListenHandler(self._bus)
        # A stdio client of an older protocol is sent changes without subscribing to them.
        self._older_client: ServerSession | None = None
        self._under_way: set[asyncio.Task[types.CallToolResult]] = set()
        self._has_started = False

    @property
    def names(self) -> list[str]:
        return [name for name, offer in self.offers.items() if offer.settings.treat != "hide"]

    @contextlib.asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as stack:
            starts = (stack.enter_async_context(server.kept()) for server in self._servers)
            for failure in filter(None, await asyncio.gather(*starts, return_exceptions=True)):
                raise failure
            for clash in self._clashes:
                raise InvalidInput(clash)
            offering.require_fit(self._file, self.offers)
            self._has_started = True
            yield

    async def _changed(self, event: ServerEvent) -> None:
        if isinstance(event, ToolsListChanged):
            self.offers, self._clashes = offering.offers_of(self._servers, self._file.settings)
            for clash in self._clashes if self._has_started else ():
                log.warning("%s", clash)
        await self._bus.publish(event)
        if self._older_client is not None:
            with contextlib.suppress(Exception):  # it may have left
                await self._older_client.send_notification(event_to_notification(event, {}))

    def server(self, actor_of: Callable[[Context], str]) -> Server[Any]:
        async def call(ctx: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
            return await self._call(ctx, params.name, dict(params.arguments or {}), actor_of(ctx))

        return Server(
            self._file.settings.name,
            version=VERSION,
            instructions="\n\n".join(filter(None, (s.instructions for s in self._servers))) or None,
            on_list_tools=self._list_tools,
            on_call_tool=call,
            on_subscriptions_listen=self._listeners,
            **PassThrough(self._servers).handlers(),
        )

    async def _list_tools(self, ctx: Context, params: object) -> types.ListToolsResult:
        if ctx.request is None and ctx.protocol_version < _FIRST_WITHOUT_A_HANDSHAKE:
            self._older_client = ctx.session
        # A server may change its tools and tell nobody.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LISTING_SECONDS):
                listings = (server.list_tools_again() for server in self._servers)
                await asyncio.gather(*listings, return_exceptions=True)
        return types.ListToolsResult(tools=[self.offers[name].listed() for name in self.names])

    async def _call(
        self, ctx: Context, name: str, given: dict[str, Any], actor: str
    ) -> types.CallToolResult:
        if (offer := self.offers.get(name)) is None or offer.settings.treat == "hide":
            raise MCPError(types.INVALID_PARAMS, f"there is no tool {name!r:.80}")
        if not offer.settings.is_guarded:
            return await self.calls.read(ctx, offer, given)
        if len(self._under_way) >= MOST_CALLS:
            busy = f"{MOST_CALLS:,} calls are already under way."
            return answers.refusal(busy, "This call did nothing. Make it again later.")
        # A client that gives up must not cut the call off, which would only leave it in doubt.
        task = asyncio.create_task(self.calls.guarded(ctx, offer, given, actor))
        self._under_way.add(task)
        task.add_done_callback(self._under_way.discard)
        return await asyncio.shield(task)

    async def stop_waiting(self, seconds: float) -> None:
        self._listeners.close()
        if self._under_way:
            await asyncio.wait(self._under_way, timeout=seconds)
