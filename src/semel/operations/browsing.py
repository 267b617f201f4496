"""Searching commands with bounded effort, and finding those that are related to one."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from semel.core.record import Record
from semel.core.rule import State
from semel.operations.counters import Counters
from semel.plans.tables import runs
from semel.plans.tables.runs import RunRow
from semel.runtime.engine import Engine
from semel.store import attention, browsing, rows
from semel.store.browsing import Filters as Filters
from semel.store.browsing import Found as Found
from semel.store.browsing import Listed as Listed
from semel.store.database import Tx

_TOKEN_OR_ID = re.compile("[0-9a-f]{16,32}")
_HASHED_AT_ONCE = 5_000


class Query(NamedTuple):
    filters: Filters
    digits: str | None  # of an id or a token, which was typed where a key would be


class Relatives(NamedTuple):
    parent: Record | None
    head: Record | None  # of the lane in which the command is queued
    run: RunRow | None  # that it acts for


async def query_of(engine: Engine, typed: Filters) -> Query:
    """A bank may quote a token in capitals, in groups, or cut short."""

    async def read(tx: Tx) -> Query:
        filters = await browsing.without_stray_spaces(tx, typed)
        key = filters.key or ""
        digits = re.sub(r"[\s-]", "", key).lower()
        if _TOKEN_OR_ID.fullmatch(digits) and not await browsing.any_key_begins(tx, key):
            return Query(replace(filters, key=None, built_in=True), digits)
        return Query(filters, None)

    return await engine.ledger.read(read, quick=True)


async def search(engine: Engine, query: Query, cursor: int | None, most: int, effort: int) -> Found:
    """One page. `effort` is how many entries of an index it may look at."""
    read, (filters, digits) = engine.ledger.read, query
    if digits is None:
        return await read(lambda tx: browsing.find(tx, filters, cursor, most, effort))
    if cursor is None and (
        settled := await read(lambda tx: _likeliest(tx, filters, digits, effort))
    ):
        return settled
    while True:
        step = min(effort, _HASHED_AT_ONCE)
        found = await read(
            partial(
                browsing.with_token, filters=filters, beginning=digits, cursor=cursor, effort=step
            )
        )
        cursor, effort = found.cursor, effort - step
        if cursor is None or effort <= 0:
            return found


async def _likeliest(tx: Tx, filters: Filters, digits: str, effort: int) -> Found | None:
    """The command with this id, or a doubt with this token."""
    if await browsing.with_id(tx, Filters(filters.app), digits):
        return Found(await browsing.with_id(tx, filters, digits), None, False)
    if filters.state is None:
        doubts = replace(filters, state=State.IN_DOUBT.value)
        if (found := await browsing.with_token(tx, doubts, digits, None, effort)).commands:
            return found
    return None


async def among(engine: Engine, query: Query, seqs: list[int]) -> list[Listed]:
    return await engine.ledger.read(lambda tx: browsing.among(tx, query.filters, seqs), quick=True)


async def unsettled_by_worker(engine: Engine, counters: Counters) -> dict[str, dict[str, int]]:
    """By state, and then by the worker that made the latest attempt."""
    app = engine.registry.name
    return {
        State.RUNNING: await engine.ledger.read(lambda tx: browsing.running_by_worker(tx, app)),
        State.IN_DOUBT: await counters.by(engine, browsing.EVERY_DOUBT, "worker"),
    }


async def relatives(engine: Engine, record: Record) -> Relatives:
    app, lane = record.app, record.lane if record.lane_role == "queued" else None

    async def read(tx: Tx) -> Relatives:
        return Relatives(
            next(iter(await rows.by_ids(tx, filter(None, [record.parent]))), None),
            None if lane is None else await attention.lane_head(tx, app, lane),
            await runs.of_command(tx, record.id),
        )

    return await engine.ledger.read(read)
