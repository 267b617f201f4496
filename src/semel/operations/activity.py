"""How long commands took lately and what is waiting."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from semel.operations.counters import Counters, Dated
from semel.runtime.engine import Engine
from semel.store import activity
from semel.store.activity import SAMPLE_ROWS as SAMPLE_ROWS
from semel.store.activity import Timings as Timings
from semel.store.database import Tx


class Activity(NamedTuple):
    timings: list[Timings]
    running: int


async def recent(
    engine: Engine,
    starts: Sequence[float],
    *,
    rare: list[str],
    only: str | None,
    sample_rows: int,
) -> Activity:
    """`starts` are the beginnings of the periods. Actions go by their stored names."""
    app = engine.registry.name

    async def read(tx: Tx) -> Activity:
        return Activity(
            await activity.latencies(tx, app, starts, rare, only, sample_rows),
            await activity.running(tx, app),
        )

    return await engine.ledger.read(read)


async def backlog(engine: Engine, counters: Counters) -> Dated[list[activity.Waiting]]:
    async def count(tx: Tx) -> tuple[list[activity.Waiting], int]:
        found = await activity.backlog(tx, engine.registry.name, await tx.now())
        return found, sum(row.due + row.later + row.queued for row in found)

    return await counters.latest(engine, "backlog", count)
