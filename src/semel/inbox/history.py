"""A topic's recent messages and replies, for a handler that carries on a conversation."""

from __future__ import annotations

import base64
import json
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from semel import kernel
from semel.core.command import moment, shown_args, shown_result
from semel.core.errors import InvalidInput
from semel.core.limits import checked_count
from semel.core.payload import plain
from semel.core.record import Record
from semel.inbox.message import Message
from semel.inbox.tables import history
from semel.inbox.tables.letters import INBOX_PREFIX
from semel.inbox.tables.markers import ORIGIN
from semel.kernel import AppLedger, Context, Tx, context_state

MOST_MESSAGES = 100
DATA_CHARS = 100_000  # of one message or reply as JSON, which holds any body that is kept inline
ROWS_AT_A_TIME = 50  # a row may hold megabytes

_Listed = list[tuple[str, float, list[str]]]  # each message's id and time, and its replies' ids


@dataclass(frozen=True, slots=True)
class Reply:
    """`args` and `result` are plain JSON values with secrets masked, the same on every machine."""

    action: str
    key: str
    args: dict[str, Any]
    result: Any


@dataclass(frozen=True, slots=True)
class Exchange:
    """An earlier message, and those of its replies that succeeded."""

    message: Message
    received_at: datetime
    replies: tuple[Reply, ...]


async def recent(ctx: Context, limit: int = 20) -> list[Exchange]:
    """The messages of this topic that came before the one being handled, oldest first."""
    checked_count(limit, "recent: limit", MOST_MESSAGES)
    state = context_state(ctx)
    if state.attempt is None or not (origin := state.record.facts.door.get(ORIGIN)):
        raise InvalidInput("semel.inbox.recent is for an inbox's handler, and what that runs")
    app, (inbox, key, topic) = state.attempt.app, origin
    if topic is None:
        return []
    own = (state.record.app, app.stored_name(INBOX_PREFIX + inbox), key)

    async def find(tx: Tx) -> _Listed:
        if (message := (await kernel.commands_by_key(tx, [own])).get(own)) is None:
            return []
        earlier = await history.messages_before(tx, message, limit)
        replies = await history.replies_to(tx, message, earlier) if earlier else []
        return [
            (each.command, each.at, [r.command for r in replies if r.message == each.message])
            for each in earlier
        ]

    async def load(tx: Tx) -> list[Exchange]:
        wanted = [id for message, _, replies in listed for id in (message, *replies)]
        data = {id: json.loads(text) async for id, text in _data(tx, app, wanted)}
        return [
            Exchange(
                _message(data[message], topic),
                moment(at),
                tuple(Reply(**data[id]) for id in replies if id in data),
            )
            for message, at, replies in listed
            if message in data
        ]

    if not state.record.terms.workflow:
        listed = await app.ledger.read(find)
        return await app.ledger.read(load)
    # Every pass must see the same. Only ids are remembered, so erasing leaves no copy behind.
    listed = await ctx.remember(f"semel.recent/{limit}", lambda: app.ledger.read(find))
    return await app.ledger.read(load)


async def _data(tx: Tx, app: AppLedger, commands: Sequence[str]) -> AsyncIterator[tuple[str, str]]:
    for start in range(0, len(commands), ROWS_AT_A_TIME):
        some = commands[start : start + ROWS_AT_A_TIME]
        shared = await history.shared_data(tx, some)
        for record in await kernel.commands_by_id(tx, some):
            if text := shared.get(record.id) or data_of(app, record):
                yield record.id, text


def data_of(app: AppLedger, record: Record) -> str | None:
    """What `recent` shows of a command, unless that has been pruned or is too large."""
    if record.args is None:
        return None
    if record.action.startswith(INBOX_PREFIX):
        args = plain(record.args)
        if args["kept"] not in ("text", "base64"):
            return None
        body = args["body"] or ""
        body = base64.b64encode(body.encode()).decode() if args["kept"] == "text" else body
        data = {"id": record.key, "body": body, "sender": args["sender"], "event": args["event"]}
    else:
        action = app.ledger.policy.shown_name(record.app, record.action)
        data = {"action": action, "key": record.key}
        data |= {"args": shown_args(record), "result": shown_result(record)}
    text = json.dumps(data, separators=(",", ":"))
    return text if len(text) <= DATA_CHARS else None


def _message(data: dict[str, Any], topic: str) -> Message:
    return Message(data["id"], base64.b64decode(data["body"]), data["sender"], topic, data["event"])


def is_well_formed(text: str, *, is_reply: bool) -> bool:
    """Whether `recent` could show what a peer has sent."""
    try:
        data = json.loads(text)
        _ = Reply(**data) if is_reply else _message(data, "")
    except (ValueError, TypeError, KeyError, RecursionError):
        return False
    return text.isascii()
