"""Searching commands with bounded effort, and finding those that are related to one."""

from __future__ import annotations

from typing import NamedTuple

from semel.core.record import Record
from semel.plans.tables import runs
from semel.plans.tables.runs import RunRow
from semel.runtime.engine import Engine
from semel.store import attention, browsing, rows
from semel.store.browsing import Filters as Filters
from semel.store.browsing import Found
from semel.store.browsing import Listed as Listed
from semel.store.database import Tx


class Relatives(NamedTuple):
    children: Found
    parent: Record | None
    head: Record | None  # of the lane in which the command is queued
    run: RunRow | None  # that it acts for


async def search(
    engine: Engine, filters: Filters, cursor: int | None, most: int, effort: int
) -> Found:
    """One page. `effort` is how many entries of an index it may look at."""

    async def read(tx: Tx) -> Found:
        found = await browsing.find(tx, filters, cursor, most, effort)
        if not found.commands and (key := filters.key):  # it may be an id, from a log or an alert
            return found._replace(commands=await browsing.with_id(tx, filters.app, key))
        return found

    return await engine.ledger.read(read)


async def relatives(engine: Engine, record: Record, most_children: int, effort: int) -> Relatives:
    app, lane = record.app, record.lane if record.lane_role == "queued" else None

    async def read(tx: Tx) -> Relatives:
        return Relatives(
            await browsing.find(tx, Filters(app, parent=record.id), None, most_children, effort),
            next(iter(await rows.by_ids(tx, filter(None, [record.parent]))), None),
            None if lane is None else await attention.lane_head(tx, app, lane),
            await runs.of_command(tx, record.id),
        )

    return await engine.ledger.read(read)
