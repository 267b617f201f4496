"""What ran lately and what is waiting, read from one snapshot of the ledger."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from semel.runtime.engine import Engine
from semel.store import activity
from semel.store.activity import MOST_COUNTED as MOST_COUNTED
from semel.store.activity import RARE_ROWS as RARE_ROWS
from semel.store.activity import SAMPLE_ROWS as SAMPLE_ROWS
from semel.store.activity import Cell as Cell
from semel.store.activity import Sample as Sample
from semel.store.database import Tx


class Activity(NamedTuple):
    sample: Sample
    backlog: list[activity.Waiting]
    queued: int  # behind the heads of lanes
    running: int


async def recent(
    engine: Engine,
    starts: Sequence[float],
    now: float,
    *,
    actions: Sequence[str],
    only: str | None,
    sample_rows: int,
) -> Activity:
    """`starts` are the beginnings of the periods to count by. Actions go by their stored names."""
    app = engine.registry.name

    async def read(tx: Tx) -> Activity:
        waiting = await activity.backlog(tx, app, now)
        return Activity(
            await activity.sample(tx, app, starts, actions, only, sample_rows),
            [row for row in waiting if only in (None, row.action)],
            await activity.queued_in_lanes(tx, app),
            await activity.running(tx, app),
        )

    return await engine.ledger.read(read)
