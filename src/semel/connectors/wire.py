"""Puts one HTTP request on the wire, and knows whether it may have left."""

from __future__ import annotations

import asyncio
import os
import ssl
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import aiohttp

from semel.connectors.call import Call, cause_of
from semel.connectors.response import RESPONSE_BYTES, Response


@dataclass
class _Progress:
    connected: bool = False
    head: Response | None = None


class _Broken(Exception):
    """The exchange broke off, for a cause that is safe to quote."""


async def _note_connection(_: object, trace: SimpleNamespace, __: object) -> None:
    trace.trace_request_ctx.connected = True


async def _never_resend(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp answers these errors by sending a GET, PUT or DELETE a second time."""
    try:
        return await send(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise _Broken(_cause(error)) from None


def _cause(error: Exception) -> str:
    """Most of aiohttp's messages quote the URL, which may hold a secret."""
    if isinstance(error, _Broken | aiohttp.ClientConnectorError):
        return str(error)
    if isinstance(error, aiohttp.ClientResponseError):
        return "the answer was not HTTP"
    if isinstance(error, aiohttp.ServerDisconnectedError | aiohttp.ClientPayloadError):
        return "the connection was cut, or the body garbled"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno)
    return type(error).__name__ if isinstance(error, aiohttp.ClientError) else cause_of(error)


class Wire:
    def __init__(self, tls: ssl.SSLContext | None = None, most_bytes: int = RESPONSE_BYTES) -> None:
        self._tls = tls
        self._most_bytes = most_bytes
        self._session: aiohttp.ClientSession | None = None
        self._users = 0  # handlers that run side by side may each enter one shared connector

    def open(self) -> None:
        self._users += 1
        if self._session is not None:
            return
        trace = aiohttp.TraceConfig()
        trace.on_connection_create_end.append(_note_connection)
        self._session = aiohttp.ClientSession(
            # A kept connection that the target has just closed looks like a crash after delivery,
            # so each request gets a new one. The app's concurrency bounds their number.
            connector=aiohttp.TCPConnector(force_close=True, limit=0, ssl=self._tls or True),
            cookie_jar=aiohttp.DummyCookieJar(),
            middlewares=[_never_resend],
            timeout=aiohttp.ClientTimeout(),
            trace_configs=[trace],
        )

    async def close(self) -> None:
        self._users -= 1
        if not self._users and self._session is not None:
            session, self._session = self._session, None
            await session.close()

    async def exchange(self, call: Call, method: str, url: str, **parts: Any) -> Response:
        if self._session is None:
            raise call.refused("not sent, as the connector is not open; enter it with `async with`")
        progress = _Progress()
        try:
            async with (
                asyncio.timeout(call.seconds),
                self._session.request(
                    method, url, allow_redirects=False, trace_request_ctx=progress, **parts
                ) as answer,
            ):
                progress.head = Response(answer.status, answer.headers, b"")
                return await self._read(answer)
        except Exception as error:
            cause = _cause(error)
            transient = isinstance(error, _Broken | OSError | aiohttp.ClientConnectionError)
        # Raised out here, so that aiohttp's error and its URL are not even the context.
        if progress.head is not None and progress.head.status >= 400:
            return progress.head  # the status is the answer; only its explanation is lost
        if progress.head is not None:
            raise call.unknown(f"{progress.head.status}, but the body was not read: {cause}")
        if progress.connected:
            raise call.unknown(f"no answer: {cause}")
        if transient:
            raise call.retry(f"never connected: {cause}")
        raise call.refused(f"not sent: {cause}")

    async def _read(self, answer: aiohttp.ClientResponse) -> Response:
        body = bytearray()
        async for chunk in answer.content.iter_any():
            body += chunk
            if len(body) > self._most_bytes:
                raise _Broken(f"it is over the limit of {self._most_bytes:,} bytes")
        return Response(answer.status, answer.headers, bytes(body))
