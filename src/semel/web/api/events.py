"""Changes as server-sent events."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Header, Request, Response
from starlette.exceptions import HTTPException
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from semel.core.command import moment
from semel.core.errors import ShuttingDown, Unavailable
from semel.store.changes import Changed, Position
from semel.web import tokens
from semel.web.api.access import Access, Viewer, bearer_token
from semel.web.api.feed import Feed
from semel.web.api.wire import refuse_unknown_filters

router = APIRouter(tags=["commands"])

MOST_STREAMS = 64
# Somebody else's server waits for every response to end before it tells us that it is stopping.
MOUNTED_STREAM_SECONDS = 20.0
_POLL_SECONDS = 0.2
_KEEP_ALIVE_SECONDS = 10.0
_MEDIA_TYPE = "text/event-stream"
_EVENT_ID = r"^[0-9]{1,11}\.[0-9]{1,20}-[0-9]{1,18}$"


class Streams:
    def __init__(self, lifetime: float) -> None:
        self.lifetime = lifetime
        self.open = 0


class _EventStream(StreamingResponse):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        streams: Streams = scope["app"].state.streams
        if streams.open >= MOST_STREAMS:
            raise HTTPException(503, f"the limit of {MOST_STREAMS} open streams has been reached")
        streams.open += 1
        try:
            await super().__call__(scope, receive, send)
        finally:
            streams.open -= 1


@router.get(
    "/api/events",
    response_class=StreamingResponse,
    responses={200: {"content": {_MEDIA_TYPE: {"schema": {"type": "string"}}}}},
)
async def stream_events(
    access: Viewer,
    request: Request,
    action: str | None = None,
    last_event_id: Annotated[str | None, Header(pattern=_EVENT_ID)] = None,
) -> Response:
    """A `command` event for each command that changes. Quick changes may be told as one."""
    refuse_unknown_filters(request)
    if last_event_id is None:
        feed = await Feed.from_now(access.engine.ledger)
    else:
        at, _, seq = last_event_id.partition("-")
        feed = Feed(access.engine.ledger, Position(float(at), int(seq)))
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return _EventStream(_events(access, request, feed, action), 200, headers, _MEDIA_TYPE)


async def _events(
    access: Access, request: Request, feed: Feed, action: str | None
) -> AsyncIterator[str]:
    engine, admission, token = access.engine, access.admission, bearer_token(request)
    clock, stored = engine.host.monotonic, action and engine.stored_name(action)
    sent_at = clock()
    ends_at = sent_at + request.app.state.streams.lifetime
    yield f"retry: 1000\n{_bookmark(feed)}"
    # The status has been sent, so all that a failure can do is end the stream.
    with contextlib.suppress(Unavailable, ShuttingDown):
        while not admission.leaving and clock() < ends_at:
            news = [
                _event(access, change)
                for change in await feed.read()
                if change.app == engine.registry.name and stored in (None, change.action)
            ]
            if news or clock() - sent_at >= _KEEP_ALIVE_SECONDS:
                if await tokens.holder_of(engine, token) is None:
                    return
                yield "".join(news) + _bookmark(feed)
                sent_at = clock()
            if not feed.behind:
                await admission.unless_leaving(asyncio.sleep(_POLL_SECONDS))


def _bookmark(feed: Feed) -> str:
    """It follows the events, so that a stream cut among them is resumed before them."""
    return f"id: {feed.position.at!r}-{feed.position.seq}\n\n"


def _event(access: Access, change: Changed) -> str:
    data = {
        "id": change.id,
        "action": access.engine.ledger.policy.shown_name(change.app, change.action),
        "key": change.key,
        "state": change.state,
        "version": change.version,
        "changedAt": moment(change.at).isoformat(),
    }
    return f"event: command\ndata: {json.dumps(data)}\n\n"
