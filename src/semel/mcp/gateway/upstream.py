"""One kept session with one server, which is started again whenever it ends."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar

import anyio
import httpx2
from mcp import Client, ClientSession, MCPError, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared import subscriptions as events

from semel.connectors.addresses import checked_headers, checked_url
from semel.connectors.mcp import LISTED_PAGES, innermost
from semel.connectors.response import RESPONSE_BYTES
from semel.core.errors import Unavailable
from semel.mcp.gateway.settings import ServerSettings

log = logging.getLogger("semel")

T = TypeVar("T")
START_SECONDS = 60.0
_LONGEST_PAUSE_SECONDS = 10.0
_PROBE_SECONDS = 5.0
_EVENTS: dict[type, events.ServerEvent] = {
    types.ToolListChangedNotification: events.ToolsListChanged(),
    types.PromptListChangedNotification: events.PromptsListChanged(),
    types.ResourceListChangedNotification: events.ResourcesListChanged(),
}


class _Watched:
    """A transport's incoming messages. The SDK does not say when they have ended."""

    def __init__(self, stream: Any, ended: asyncio.Event) -> None:
        self._stream, self._ended = stream, ended

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    async def __aenter__(self) -> _Watched:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._stream.aclose()

    def __aiter__(self) -> _Watched:
        return self

    async def __anext__(self) -> Any:
        try:
            return await self._stream.receive()
        except (anyio.EndOfStream, anyio.ClosedResourceError):
            self._ended.set()
            raise StopAsyncIteration from None


class Upstream:
    def __init__(
        self,
        name: str,
        settings: ServerSettings,
        folder: Path,
        on_change: Callable[[events.ServerEvent], Awaitable[None]],
    ) -> None:
        self.name, self.prefix = name, settings.prefix
        self._settings, self._folder, self._on_change = settings, folder, on_change
        self.tools: list[types.Tool] = []
        self.capabilities = types.ServerCapabilities()
        self.instructions: str | None = None
        self._session: ClientSession | None = None
        self._is_up, self._ended = asyncio.Event(), asyncio.Event()
        self._headers = {key: value.get_secret_value() for key, value in settings.headers.items()}
        if settings.url is not None:
            checked_url(settings.url.get_secret_value(), f"the url of {name}", query=True)
            checked_headers(self._headers, f"the server {name}")

    @contextlib.asynccontextmanager
    async def kept(self) -> AsyncIterator[None]:
        """Keep the server connected. Only a failure of its first start is raised."""
        started: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        keeping = asyncio.create_task(self._keep(started))
        try:
            await started
            yield
        finally:
            keeping.cancel()
            await asyncio.wait([keeping])

    async def _keep(self, started: asyncio.Future[None]) -> None:
        pause = 0.1
        while True:
            cause, began = "it ended the session", asyncio.get_running_loop().time()
            try:
                await self._run_session(started)
            except Exception as error:
                cause = _cause(error)
            if not started.done():
                started.set_exception(Unavailable(f"the server {self.name} did not start: {cause}"))
                return
            log.warning("the server %s is gone (%s), and is started again", self.name, cause)
            has_lasted = asyncio.get_running_loop().time() - began > _LONGEST_PAUSE_SECONDS
            pause = 0.1 if has_lasted else min(pause * 2, _LONGEST_PAUSE_SECONDS)
            await asyncio.sleep(pause)

    async def _run_session(self, started: asyncio.Future[None]) -> None:
        self._ended = ended = asyncio.Event()
        # A result that misses its schema still proves that the tool ran.
        client = Client(
            self._transport(ended),
            validate_tool_results=False,
            cache=None,
            message_handler=self._hear,
        )
        async with asyncio.timeout(START_SECONDS) as starting, client, asyncio.TaskGroup() as tasks:
            self.capabilities, self.instructions = client.server_capabilities, client.instructions
            listening = asyncio.Event()
            listener = tasks.create_task(self._listen(client, listening))
            await listening.wait()
            self._session = client.session
            try:
                await self.list_tools_again()
                starting.reschedule(None)
                self._is_up.set()
                if not started.done():
                    started.set_result(None)
                await ended.wait()
            finally:
                self._is_up.clear()
                self._session = None
                listener.cancel()

    @contextlib.asynccontextmanager
    async def _transport(self, ended: asyncio.Event) -> AsyncIterator[Any]:
        settings = self._settings
        async with contextlib.AsyncExitStack() as stack:
            if settings.url is None:
                command, *args = settings.command or [""]
                env = {name: value.get_secret_value() for name, value in settings.env.items()}
                process = StdioServerParameters(
                    command=command, args=args, env=env, cwd=self._folder
                )
                transport: Any = stdio_client(process)
            else:
                # The SDK would send a redirected call again.
                http = httpx2.AsyncClient(
                    headers=self._headers, timeout=None, max_redirects=0, trust_env=False
                )
                transport = streamable_http_client(
                    settings.url.get_secret_value(),
                    http_client=await stack.enter_async_context(http),
                    max_sse_event_size=RESPONSE_BYTES,
                )
            incoming, outgoing = await stack.enter_async_context(transport)
            yield _Watched(incoming, ended), outgoing

    async def _listen(self, client: Client, listening: asyncio.Event) -> None:
        """From protocol 2026-07-28 on, a server tells of changes only when it is asked to."""
        try:
            async with client.listen(
                tools_list_changed=True, prompts_list_changed=True, resources_list_changed=True
            ) as changes:
                listening.set()
                async for event in changes:
                    await self._changed(event)
        except Exception as error:
            log.debug("the server %s is not listened to: %s", self.name, _cause(error))
        if listening.is_set():  # changes may be missed from here on
            self._ended.set()
        listening.set()

    async def _hear(self, message: object) -> None:
        if (event := _EVENTS.get(type(message))) is not None:
            await self._changed(event)

    async def _changed(self, event: events.ServerEvent) -> None:
        if isinstance(event, events.ToolsListChanged):
            await self.list_tools_again()
        else:
            await self._on_change(event)

    async def list_tools_again(self) -> None:
        if (session := self._session) is not None and self.capabilities.tools:
            tools = await every_page(session.list_tools, "tools")
            if tools != self.tools:
                self.tools = tools
                await self._on_change(events.ToolsListChanged())

    async def session(self) -> ClientSession:
        """It waits for a server that is starting. Nothing has been sent if it raises."""
        if self._ended.is_set():
            self._is_up.clear()
        if not self._is_up.is_set():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(2 * _LONGEST_PAUSE_SECONDS):
                    await self._is_up.wait()
        if self._session is None or not self._is_up.is_set():
            raise Unavailable(f"the server {self.name} is not running")
        return self._session

    async def ask(self, request: Callable[[ClientSession], Awaitable[T]]) -> T:
        return await self.send(await self.session(), request)

    async def send(
        self, session: ClientSession, request: Callable[[ClientSession], Awaitable[T]]
    ) -> T:
        try:
            return await request(session)
        except MCPError:
            ended = self._ended
            if session is self._session and not ended.is_set() and await self._is_lost(session):
                ended.set()
            raise

    async def _is_lost(self, session: ClientSession) -> bool:
        """Probe the session, as servers use the same error codes for it and for their tools.

        Ending a sound session would put its other calls in doubt.
        """
        kinds = [k for k in ("tools", "resources", "prompts") if getattr(self.capabilities, k)]
        try:
            async with asyncio.timeout(_PROBE_SECONDS):
                for kind in kinds[:1]:
                    await getattr(session, f"list_{kind}")()
        except Exception as error:
            return not isinstance(error, TimeoutError)  # it may only be busy
        return False


async def every_page(method: Callable[..., Awaitable[Any]], member: str) -> list[Any]:
    found, cursor = [], None
    for _ in range(LISTED_PAGES):
        page = await method(params=types.PaginatedRequestParams(cursor=cursor))
        found += getattr(page, member)
        if not (cursor := page.next_cursor):
            break
    return found


def _cause(error: BaseException) -> str:
    """The text of an HTTP library's error may quote the URL, which may hold a secret."""
    error = innermost(error)
    is_plain = isinstance(error, OSError | MCPError) and "://" not in str(error)
    return (is_plain and str(error)) or type(error).__name__
