"""HTTP and a WebSocket in front of a bridge. It forwards each request once, and keeps no keys."""

from __future__ import annotations

import asyncio
import contextlib
import hmac
import logging
import socket
from collections.abc import AsyncIterator

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from semel.link import protocol
from semel.link.feed import MOST_LISTENERS, Feed, Listener
from semel.link.pairing import Pairing
from semel.link.protocol import Frame

_STATUSES = {
    protocol.OK: 200,
    protocol.INVALID: 400,
    protocol.UNAUTHORIZED: 401,
    protocol.WRONG_BOOT: 412,
    protocol.BUSY: 425,
    protocol.FULL: 429,
    protocol.OVERLOADED: 429,
    protocol.UNKNOWN: 500,
    protocol.NOT_CONNECTED: 503,
    protocol.NO_REPLY: 504,
}
_FIELDS = ("args", "idempotencyKey", "bootId", "actor")
HEARTBEAT_SECONDS = 30.0


def _in_one_line(record: logging.LogRecord) -> bool:
    """A caller's broken HTTP is no bug of ours, and aiohttp's account may quote its token."""
    error = record.exc_info[1] if record.exc_info else None
    if isinstance(error, HttpProcessingError | web.RequestPayloadError):
        record.msg, record.args = "a request was not valid HTTP: %s", (type(error).__name__,)
        record.exc_info = None
    return True


_http_log = logging.getLogger("semel.link.http")
_http_log.addFilter(_in_one_line)


def _response(answer: Frame) -> web.Response:
    status = _STATUSES.get(answer["kind"], 502)
    if answer["kind"] == protocol.REFUSED:
        status = int(answer["status"]) if answer.get("status") in protocol.REFUSAL_STATUSES else 422
    return web.json_response(answer, status=status)


def _invalid(reason: str) -> web.Response:
    return _response({"kind": protocol.INVALID, "reason": reason})


class Sidecar:
    def __init__(self, token: str, reply_seconds: float) -> None:
        self.feed = Feed()
        self.pairing = Pairing(self.feed, reply_seconds)
        self._authorization = f"Bearer {token}".encode()

    @contextlib.asynccontextmanager
    async def serving(self, http: socket.socket, bridges: socket.socket) -> AsyncIterator[None]:
        app = web.Application(middlewares=[self._admit], client_max_size=protocol.FRAME_BYTES)
        app.router.add_get("/status", self._status)
        app.router.add_get("/events", self._events)
        app.router.add_post("/commands/{name}", self._command)
        runner = web.AppRunner(app, access_log=None, logger=_http_log, shutdown_timeout=1.0)
        await runner.setup()
        server = await asyncio.start_server(
            self.pairing.accept, sock=bridges, limit=protocol.FRAME_BYTES
        )
        try:
            await web.SockSite(runner, http).start()
            yield
        finally:
            server.close()
            self.pairing.close()
            for listener in self.feed.listeners:
                listener.drop()
            await runner.cleanup()

    @web.middleware
    async def _admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(given, self._authorization):
            reason = "the sidecar's token is missing or wrong"
            response = _response({"kind": protocol.UNAUTHORIZED, "reason": reason})
            response.headers["WWW-Authenticate"] = "Bearer"
            return response
        version = request.headers.get(protocol.PROTOCOL_HEADER, str(protocol.PROTOCOL))[:9]
        number = int(version) if version.isdecimal() else version
        if why := protocol.mismatch("sidecar", "client", number):
            return _invalid(why)
        return await handler(request)

    async def _status(self, request: web.Request) -> web.Response:
        return web.json_response(self.pairing.state())

    async def _command(self, request: web.Request) -> web.Response:
        try:
            body = protocol.decode(await request.read() or b"{}")
        except web.HTTPRequestEntityTooLarge:
            return _invalid(f"the body is over the limit of {protocol.FRAME_BYTES:,} bytes")
        except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
            return _invalid("the body was not sent, as it was cut short or wrongly encoded")
        except ValueError as error:
            return _invalid(f"the body was not sent, as {error}")
        # A misspelt or misplaced key would quietly turn at-most-once off.
        if strange := sorted(body.keys() - _FIELDS):
            return _invalid(f"the body has {strange[0]!r:.80}; its fields are {', '.join(_FIELDS)}")
        if "Idempotency-Key" in request.headers:
            return _invalid("the key belongs in the body, as idempotencyKey, not in a header")
        command = body | {"name": request.match_info["name"]}
        if fault := protocol.fault_in_command(command):
            return _invalid(fault)
        return _response(await self.pairing.ask(command))

    async def _events(self, request: web.Request) -> web.StreamResponse:
        if len(self.feed.listeners) >= MOST_LISTENERS:
            reason = f"the sidecar has its limit of {MOST_LISTENERS} listeners"
            return _response({"kind": protocol.OVERLOADED, "reason": reason})
        stream = web.WebSocketResponse(
            heartbeat=HEARTBEAT_SECONDS, compress=False, max_msg_size=1_024
        )
        await stream.prepare(request)
        if (transport := request.transport) is None:
            return stream
        # A close frame would queue behind all that a slow listener has not read.
        listener = self.feed.join(self.pairing.state(), transport.abort)
        sending = asyncio.create_task(_send(listener, stream))
        try:
            async for _ in stream:  # reading is what answers pings and notices a close
                pass
        finally:
            self.feed.listeners.discard(listener)
            sending.cancel()
        return stream


async def _send(listener: Listener, stream: web.WebSocketResponse) -> None:
    with contextlib.suppress(ConnectionError):
        while True:
            await stream.send_str(await listener.next())
