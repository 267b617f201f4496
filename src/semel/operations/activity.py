"""How long commands took lately and what is waiting, read from one snapshot of the ledger."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from semel.runtime.engine import Engine
from semel.store import activity
from semel.store.activity import MOST_COUNTED as MOST_COUNTED
from semel.store.activity import SAMPLE_ROWS as SAMPLE_ROWS
from semel.store.activity import Timings as Timings
from semel.store.database import Tx


class Activity(NamedTuple):
    timings: list[Timings]
    backlog: list[activity.Waiting]
    more_queued: bool  # counting the queues of lanes stopped at the limit
    running: int


async def recent(
    engine: Engine,
    starts: Sequence[float],
    now: float,
    *,
    rare: list[str],
    only: str | None,
    sample_rows: int,
) -> Activity:
    """`starts` are the beginnings of the periods. Actions go by their stored names."""
    app = engine.registry.name

    async def read(tx: Tx) -> Activity:
        waiting = await activity.backlog(tx, app, now)
        return Activity(
            await activity.latencies(tx, app, starts, rare, only, sample_rows),
            [row for row in waiting if only in (None, row.action)],
            sum(row.queued for row in waiting) > MOST_COUNTED,
            await activity.running(tx, app),
        )

    return await engine.ledger.read(read)
