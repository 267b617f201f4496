"""The routes that providers and peers call. A signature, not an API token, says who they are."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TYPE_CHECKING

from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from semel.app import binding_of
from semel.core import errors
from semel.inbox import receiving, sending
from semel.inbox.door import webhook_inbox
from semel.inbox.intake import OnStandby, Unverified, ready
from semel.inbox.source import Handshake
from semel.web.api.models import ResponseBody
from semel.web.api.wire import json_response
from semel.web.problems import MEDIA_TYPE, problem_body

if TYPE_CHECKING:
    from semel.app import App

Endpoint = Callable[[Request], Awaitable[Response]]
# A body must be read whole before its signature can be checked, so anybody can make us hold one.
HELD_BYTES = 256 * 1024 * 1024
_READ_SECONDS = 60.0


class _Stored(ResponseBody):
    replayed: bool


class _Refusal(Exception):
    def __init__(self, status: int, kind: str, detail: str) -> None:
        headers = {"Retry-After": "1"} if status == 503 else {}
        self.response = Response(
            problem_body(status, detail, kind=kind), status, headers, MEDIA_TYPE
        )


class _Bodies:
    def __init__(self) -> None:
        self._held = 0

    @contextlib.asynccontextmanager
    async def read(self, request: Request, most: int) -> AsyncIterator[bytes]:
        declared = request.headers.get("content-length", "")
        size, chunks = 0, []
        try:
            _require_within(int(declared[:20]) if declared.isdecimal() else 0, most)
            try:
                async with asyncio.timeout(_READ_SECONDS):
                    async for chunk in request.stream():
                        size += len(chunk)
                        self._held += len(chunk)
                        _require_within(size, most)
                        if self._held > HELD_BYTES:
                            raise _Refusal(503, "busy", "too many large bodies are being read")
                        chunks.append(chunk)
            except (TimeoutError, ClientDisconnect):
                raise _Refusal(408, "body-incomplete", "the body did not arrive in time") from None
            chunks = [b"".join(chunks)]
            yield chunks[0]
        finally:
            self._held -= size


def _require_within(size: int, most: int) -> None:
    if size > most:
        raise _Refusal(413, "too-large", f"the body is over the limit of {most:,} bytes")


def _refusal_for(error: errors.Error) -> _Refusal:
    if isinstance(error, Unverified):
        return _Refusal(401, "bad-signature", str(error))
    if isinstance(error, errors.NotFound):
        return _Refusal(404, "not-found", str(error))
    if isinstance(error, errors.InvalidInput):
        return _Refusal(400, "invalid-input", str(error))
    if isinstance(error, OnStandby | receiving.NoPeers):
        return _Refusal(503, "standby", str(error))
    # The error names the ledger's place, which is no business of a provider's.
    return _Refusal(503, "unavailable", "nothing can be stored now; send it again")


def _answering(endpoint: Endpoint) -> Endpoint:
    async def answer(request: Request) -> Response:
        try:
            return await endpoint(request)
        except _Refusal as refusal:
            return refusal.response
        except errors.Error as error:
            return _refusal_for(error).response

    return answer


def routes(app: App) -> list[Route]:
    bodies = _Bodies()

    async def webhook(request: Request) -> Response:
        inbox = webhook_inbox(binding_of(app).registry, request.path_params["name"])
        async with bodies.read(request, inbox.source.max_bytes) as body:
            answer = await inbox.receive(dict(request.headers.items()), body)
        if isinstance(answer, Handshake):
            return PlainTextResponse(answer.text, headers=answer.headers)
        return json_response(_Stored(replayed=not answer))

    async def markers(request: Request) -> Response:
        async with bodies.read(request, receiving.BATCH_BYTES) as body:
            engine = await ready(binding_of(app))
            receipt = await receiving.receive(engine, dict(request.headers.items()), body)
        return json_response(receipt)

    return [
        Route("/inbox/{name}", _answering(webhook), methods=["POST"], name="inbox"),
        Route(sending.PATH, _answering(markers), methods=["POST"], name="message-marker"),
    ]
