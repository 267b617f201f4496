"""Changes as server-sent events."""

import asyncio
import contextlib
import json
import math
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Header, Request, Response
from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.exceptions import HTTPException
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from semel.access import tokens
from semel.core.command import moment
from semel.core.errors import ShuttingDown, Unavailable
from semel.core.rule import State
from semel.operations.actions import shown_name
from semel.operations.feed import Changed, Feed, Position
from semel.web.api import models
from semel.web.api.access import Access, Viewer, bearer_token
from semel.web.api.wire import fields_of, refuse_unknown_filters

router = APIRouter(tags=["commands"])

MOST_STREAMS = 64
# A server that mounts the API waits for every response to end before it shuts the app down.
# So there a stream must end by itself, and its client then reconnects.
MOUNTED_STREAM_SECONDS = 20.0
_POLL_SECONDS = 0.2
_KEEP_ALIVE_SECONDS = 10.0
_RECONNECT_MS = 1_000
_MEDIA_TYPE = "text/event-stream"
_EVENT_ID = r"^[0-9]{1,11}\.[0-9]{1,20}-[0-9]{1,18}$"


class Streams:
    def __init__(self, lifetime: float) -> None:
        self.lifetime = lifetime
        self.open = 0


class _EventStream(EventSourceResponse):
    def __init__(self, events: AsyncIterator[ServerSentEvent]) -> None:
        # The library would cut every stream once any uvicorn in this process has had a signal. With
        # endless grace, a stream ends only when `_events` does, which also sends the keep-alives.
        super().__init__(events, ping=0, shutdown_grace_period=math.inf)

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
        feed = await Feed.from_now(access.engine)
    else:
        at, _, seq = last_event_id.partition("-")
        feed = await Feed.resumed(access.engine, Position(float(at), int(seq)))
    return _EventStream(_events(access, request, feed, action))


async def _events(
    access: Access, request: Request, feed: Feed, action: str | None
) -> AsyncIterator[ServerSentEvent]:
    engine, admission, token = access.engine, access.admission, bearer_token(request)
    clock, stored = engine.host.monotonic, action and engine.stored_name(action)
    sent_at = clock()
    ends_at = sent_at + request.app.state.streams.lifetime
    yield _bookmark(feed, retry=_RECONNECT_MS)
    # The HTTP status has been sent, so a failure can only end the stream.
    with contextlib.suppress(Unavailable, ShuttingDown):
        while not admission.leaving and clock() < ends_at:
            changes = [
                (change, backfill)
                for change, backfill in await feed.read_marked()
                if change.app == engine.registry.name and stored in (None, change.action)
            ]
            if changes or clock() - sent_at >= _KEEP_ALIVE_SECONDS:
                if await tokens.holder_of(engine, token) is None:
                    return
                for change, backfill in changes:
                    yield _event(access, change, backfill)
                yield _bookmark(feed)
                sent_at = clock()
            if not feed.behind:
                await admission.unless_leaving(asyncio.sleep(_POLL_SECONDS))


def _bookmark(feed: Feed, retry: int | None = None) -> ServerSentEvent:
    """The id to resume from. It is sent after a batch, so a batch that is cut is sent again."""
    return ServerSentEvent(id=f"{feed.position.at!r}-{feed.position.seq}", retry=retry, sep="\n")


def _event(access: Access, change: Changed, backfill: bool) -> ServerSentEvent:
    event = models.CommandEvent(
        id=change.id,
        action=shown_name(access.engine, change.app, change.action),
        key=change.key,
        state=State(change.state),
        version=change.version,
        changed_at=moment(change.at).isoformat(),
        backfill=backfill,
    )
    return ServerSentEvent(json.dumps(fields_of(event)), event="command", sep="\n")
