"""Looking commands up."""

from __future__ import annotations

import copy
import dataclasses
import re
from datetime import datetime

from semel.core import identity, limits
from semel.core.command import Command, first_shown_as
from semel.core.errors import InvalidInput, no_such_command
from semel.core.record import Record
from semel.core.rule import State
from semel.runtime.app_ledger import AppLedger
from semel.store import attempted, listing, rows
from semel.store.database import Tx
from semel.store.listing import Search

_HASHED_ROWS = 500


async def record_by_id(engine: AppLedger, command: str) -> Record | None:
    ids = [limits.storable(limits.checked_id(command))]

    async def read(tx: Tx) -> list[Record]:
        return await rows.with_stories(tx, await rows.by_ids(tx, ids))

    found = await engine.ledger.read(read, quick=True)
    return found[0] if found and engine.scope in (None, found[0].app) else None


async def require_record(engine: AppLedger, command: str) -> Record:
    record = await record_by_id(engine, command)
    if record is None:
        raise no_such_command(command)
    return record


async def record_by_key(engine: AppLedger, action: str, key: str) -> Record | None:
    stored = engine.stored_name(limits.checked_name(action, "the action's name"))
    identity = (engine.registry.name, stored, limits.checked_name(key, "the key"))

    async def read(tx: Tx) -> list[Record]:
        return await rows.with_stories(tx, list((await rows.by_keys(tx, [identity])).values()))

    found = await engine.ledger.read(read, quick=True)
    return found[0] if found else None


async def full_view(engine: AppLedger, record: Record, *, replayed: bool = False) -> Command:
    """A view of the record as it is, with its history."""
    record = copy.copy(record)  # the worker may still be using it
    if record.lines and len(record.story or ()) < min(record.lines, limits.HISTORY_LINES_READ):
        await engine.ledger.read(lambda tx: rows.with_stories(tx, [record]), quick=True)
    return engine.view(record, replayed=replayed)


async def find(engine: AppLedger, search: Search) -> list[Command]:
    limits.checked_count(search.limit, "limit", limits.PAGE_ROWS)
    if search.state is not None and search.state not in tuple(State):
        raise InvalidInput(f"state must be one of {', '.join(State)}, not {search.state!r:.80}")
    for name in ("action", "key", "key_prefix", "parent", "lane", "actor", "subject"):
        if getattr(search, name) not in (None, ""):
            limits.checked_name(getattr(search, name), name)
    if search.after is not None:
        await require_record(engine, search.after)
    search = dataclasses.replace(
        search,
        app=engine.scope or search.app,
        action=search.action and engine.stored_name(search.action),
        state=search.state and State(search.state).value,
    )
    if search.token is not None:
        holder = await _holder_of(engine, search, checked_token(search.token))
        if holder is None or search.key not in (None, holder.key):
            return []
        search = dataclasses.replace(search, app=holder.app, action=holder.action, key=holder.key)
    return [engine.view(r) for r in await engine.ledger.read(lambda tx: listing.find(tx, search))]


def checked_token(text: object) -> str:
    """As a bank may quote it: in capitals, and with spaces."""
    token = "".join(text.split()).lower() if isinstance(text, str) else ""
    if not re.fullmatch("[0-9a-f]{32}", token):
        raise InvalidInput(f"a token is 32 hex digits, and {text!r:.80} is not")
    return token


def checked_moment(moment: datetime | None, name: str) -> float | None:
    if moment is not None and not (isinstance(moment, datetime) and moment.tzinfo):
        raise InvalidInput(f"{name} must be a datetime that has a time zone, not {moment!r:.80}")
    return None if moment is None else first_shown_as(moment)


async def _holder_of(engine: AppLedger, search: Search, token: str) -> attempted.Summary | None:
    """A token is a hash of the key, so every command is hashed in turn, newest first."""
    async for page in attempted.pages(engine.ledger.peek, search.app, search.action, _HASHED_ROWS):
        for row in page:
            if token in identity.tokens(row.app, row.action, row.key, row.generation):
                return row
    return None
