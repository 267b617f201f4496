"""Reads an app's figures from the ledger, so that they cover every process and cost none of them.

Counters follow the ledger's changes. A change is stamped when its transaction begins and may be
committed after later ones, so the last few seconds are counted afresh at each reading.
"""

from __future__ import annotations

import asyncio
import math
import time
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from semel.loops import on_loop, shielded
from semel.runtime.binding import Binding
from semel.runtime.engine import Engine
from semel.statements import tables as statements
from semel.store import measuring, policy, usage, workers
from semel.store.database import SETTLE_SECONDS, Tx
from semel.store.measuring import Group
from semel.store.workers import WorkerInfo

SECONDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, 1800.0, 3600.0)
# A first reading after days without one must not read all that those days did.
_LOOK_BACK_SECONDS = 900.0


class Series(NamedTuple):
    metric: str
    action: str  # as stored
    part: str | float | None = None  # a state, or a bucket's upper bound, or "sum"


Counts = Counter[Series]  # sums of seconds are whole microseconds


@dataclass
class Reading:
    now: float
    policy: policy.Policy
    groups: dict[str, list[Group]]
    queued_in_lanes: int
    workers: list[WorkerInfo]
    counts: Counts
    budgets: list[usage.BudgetUsage]
    findings: list[tuple[str, str, str, int]]  # by app, action and kind


class Meter:
    def __init__(self, binding: Binding) -> None:
        self.binding = binding
        self._made_at = time.monotonic()
        self._settled_until: float | None = None
        self._settled: Counts = Counter()
        self._told: Counts = Counter()
        self._under_way: tuple[Engine, asyncio.Task[Reading]] | None = None

    async def read(self) -> tuple[Engine, Reading]:
        engine = await self.binding.ready()
        return engine, await on_loop(engine.ledger.loop, self._shared_reading(engine))

    async def _shared_reading(self, engine: Engine) -> Reading:
        """However many ask at once, the ledger is asked once."""
        if self._under_way is None or self._under_way[0] is not engine or self._under_way[1].done():
            self._under_way = engine, asyncio.create_task(self._take_reading(engine))
        return await shielded(self._under_way[1])

    async def _take_reading(self, engine: Engine) -> Reading:
        # A caller's transaction may stay open for longer than ours do.
        horizon = await engine.ledger.settled_until()
        reading, settled, until = await engine.ledger.read(lambda tx: self._survey(tx, horizon))
        self._settled.update(settled)
        self._settled_until = until
        # A failure that is retried leaves the recent count, and a counter must never fall.
        self._told = reading.counts = self._told | (self._settled + reading.counts)
        return reading

    async def _survey(self, tx: Tx, horizon: float) -> tuple[Reading, Counts, float]:
        app, now = self.binding.registry.name, await tx.now()
        after = self._settled_until or now - (time.monotonic() - self._made_at)
        after = max(after, now - _LOOK_BACK_SECONDS)
        until = max(after, min(horizon, now - SETTLE_SECONDS))
        await tx.keep_to_indexes()  # statistics lag behind a burst
        settled, recent = await _count(tx, app, after, until)
        groups = {
            "due": await measuring.due(tx, app, now),
            "later": await measuring.due_later(tx, app, now),
            "running": await measuring.running(tx, app),
            "held": await measuring.held(tx, app),
            "in_doubt": await measuring.in_doubt(tx, app),
            "conflicts": await measuring.conflicts(tx, app),
        }
        queued, fleet = await measuring.queued_in_lanes(tx, app), await workers.read_all(tx, app)
        return (
            Reading(
                now,
                await policy.current(tx),
                groups,
                queued,
                fleet,
                recent,
                await usage.of_budgets(tx, app),
                await statements.tallies(tx, app),
            ),
            settled,
            until,
        )


async def _count(tx: Tx, app: str, after: float, until: float) -> tuple[Counts, Counts]:
    """What happened from `after` to `until`, and what has happened since."""
    both: tuple[Counts, Counts] = Counter(), Counter()
    for some in await measuring.attempts(tx, app, after, until):
        both[some.recent][Series(some.event, some.action)] += some.attempts
    for row in await measuring.finished(tx, app, after, until, SECONDS):
        counts = both[row.recent]
        counts[Series("finished", row.action, row.state)] += row.commands
        for metric, bucket, seconds in (
            ("command", row.bucket, row.seconds),
            ("attempt", row.attempt_bucket, row.attempt_seconds),
        ):
            if bucket is not None and seconds is not None:
                counts[Series(metric, row.action, "sum")] += max(0, round(seconds * 1e6))
                for bound in (*SECONDS[bucket:], math.inf):
                    counts[Series(metric, row.action, bound)] += row.commands
    return both
