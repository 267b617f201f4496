"""The tools over standard input and output, and over streamable HTTP."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import socket
import sys
from collections.abc import AsyncIterator, Callable
from typing import Any, NamedTuple, Protocol, TextIO

import anyio
from mcp.server import NotificationOptions, Server
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from semel.access import tokens
from semel.core.errors import Error
from semel.host import Host
from semel.loops import in_thread
from semel.mcp.tools import Context
from semel.runtime.engine import Engine
from semel.web import bearer, problems
from semel.web.headers import with_lower_case_names
from semel.web.uvicorn_server import Uvicorn

log = logging.getLogger("semel")

PATH = "/mcp"
MESSAGE_CHARS = 64 * 1024 * 1024  # over stdio; a message within it always gets an answer
_ACTOR = "semel.actor"


class Served(Protocol):
    streams: bool  # whether it sends notifications, and not only answers

    @property
    def names(self) -> list[str]: ...

    def server(self, actor_of: Callable[[Context], str]) -> Server[Any]: ...

    async def stop_waiting(self, seconds: float) -> None: ...


class Wire(NamedTuple):
    incoming: TextIO
    outgoing: TextIO


def take_standard_streams() -> Wire:
    """Reserve them for the protocol. The app then reads nothing, and prints to standard error."""
    wire = Wire(
        os.fdopen(os.dup(0), encoding="utf-8", errors="replace", closefd=False),
        os.fdopen(os.dup(1), "w", buffering=1, encoding="utf-8", newline="\n"),
    )
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return wire


class _Incoming(anyio.AsyncFile[str]):
    """Reads on a daemon thread. The SDK's would hold up the exit until the client hung up."""

    _host = Host()

    async def readline(self) -> str:
        return await in_thread(self._host, self._next_message)

    def _next_message(self) -> str:
        while len(line := self.wrapped.readline(MESSAGE_CHARS + 1)) > MESSAGE_CHARS:
            log.warning("a message of over %s characters was dropped", f"{MESSAGE_CHARS:,}")
            while line and not line.endswith("\n"):
                line = self.wrapped.readline(MESSAGE_CHARS)
        return line


async def serve_stdio(tools: Served, wire: Wire, actor: str) -> None:
    """Until the client closes its end."""
    server = tools.server(lambda _: actor)
    try:
        async with stdio_server(_Incoming(wire.incoming), anyio.wrap_file(wire.outgoing)) as pipes:
            incoming, outgoing = pipes
            changes = NotificationOptions(*[tools.streams] * 3)
            await server.run(incoming, outgoing, server.create_initialization_options(changes))
    except* (BrokenPipeError, anyio.BrokenResourceError):
        pass


def _holder_name(ctx: Context) -> str:
    assert ctx.request is not None
    name: str = ctx.request.scope[_ACTOR]
    return name


async def _obstacle(engine: Engine, scope: Scope) -> tuple[int, str] | None:
    headers = Headers(scope=scope)
    if scope["path"].rstrip("/") != PATH:
        return 404, f"the tools are at {PATH}"
    if "origin" in headers:
        return 403, "requests from web pages are refused"
    if not (token := bearer.token_in(headers.get("authorization", ""))):
        return 401, bearer.MISSING
    try:
        holder = await tokens.holder_of(engine, token)
    except Error:
        return 503, "the ledger did not answer; repeat with the same key"
    if holder is None:
        return 401, bearer.UNKNOWN
    if not holder.may_act_as("caller"):
        return 403, holder.lacks("caller")
    scope[_ACTOR] = holder.name
    return None


@contextlib.asynccontextmanager
async def serving_http(
    tools: Served, engine: Engine, listener: socket.socket
) -> AsyncIterator[None]:
    """It keeps no sessions, so any server on the same ledger can take any request."""
    sdk = StreamableHTTPSessionManager(
        tools.server(_holder_name), json_response=not tools.streams, stateless=True
    )

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        if (obstacle := await _obstacle(engine, scope)) is None:
            await sdk.handle_request(scope, receive, send)
            return
        status = obstacle[0]
        headers = bearer.CHALLENGE if status == 401 else None
        response = JSONResponse(problems.problem(*obstacle), status, headers, problems.MEDIA_TYPE)
        await response(scope, receive, send)

    server = Uvicorn(with_lower_case_names(guarded))
    async with sdk.run():
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield
        finally:
            server.should_exit = True
            await serving
