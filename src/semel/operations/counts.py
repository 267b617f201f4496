"""Exact counts of commands, kept in memory and brought up to date on demand.

The first look reads every command that is counted. Each later one reads only the blocks in which
something has changed, so its cost follows the traffic and not the size of the ledger.
"""

from __future__ import annotations

import asyncio
import itertools
import math
from collections import Counter
from functools import partial
from typing import NamedTuple

from semel.runtime.engine import Engine
from semel.store import counting
from semel.store.counting import Cell as Cell
from semel.store.counting import Survey
from semel.store.database import SETTLE_SECONDS, Tx

_BLOCKS_IN_A_READ = 32
_CLOCK_TICK_SECONDS = 1.0  # no clock is coarser
# After so long without a look, reading what has changed may cost more than counting afresh.
_CATCH_UP_SECONDS = 3_600.0


class _Clocks(NamedTuple):
    asked_at: float  # by the monotonic clock
    settled_until: float  # by the ledger's


class _Seen(NamedTuple):
    survey: Survey
    clocks: _Clocks  # from just before it


class Counts:
    """Of the commands that one app accepted lately, by periods of `step` seconds."""

    def __init__(self, step: int) -> None:
        self._step = step
        self._updating: asyncio.Task[None] | None = None
        self._forget()

    def _forget(self) -> None:
        self._blocks: dict[int, dict[Cell, int]] = {}
        self._totals: Counter[Cell] = Counter()
        self._seen: _Seen | None = None
        self._since = 0.0

    async def prepare(self, engine: Engine, start: float) -> None:
        """Take the first count, unless somebody has asked for it already."""
        if self._updating is None:
            await self._begin(engine, start)

    def _begin(self, engine: Engine, start: float) -> asyncio.Future[None]:
        if self._updating is None or self._updating.done():
            self._updating = asyncio.create_task(self._update(engine, start))
            # If it fails with nobody waiting, the next call tries again.
            self._updating.add_done_callback(lambda t: t.cancelled() or t.exception())
        return asyncio.shield(self._updating)

    async def since(self, engine: Engine, start: float, patience: float) -> dict[Cell, int] | None:
        """None if counting takes longer than `patience`. It then goes on, for a later call."""
        try:
            async with asyncio.timeout(patience):
                if self._updating is not None:  # it began before this call, so it may miss a change
                    await asyncio.wait([self._updating])
                await self._begin(engine, start)
        except TimeoutError:
            return None
        first = start // self._step
        return {cell: count for cell, count in self._totals.items() if count and cell[0] >= first}

    async def _update(self, engine: Engine, start: float) -> None:
        ledger, seen = engine.ledger, self._seen
        if seen is None:
            self._forget()  # the first count may have been cut short
        clocks, first = await _read_clocks(engine), min(self._blocks, default=2**62)
        changed_since = max(start, _missed_since(engine, seen, clocks)) if seen else start
        survey = await ledger.read(lambda tx: counting.survey(tx, changed_since, first))
        if seen is not None and (survey.epoch != seen.survey.epoch or start < self._since):
            self._forget()
            return await self._update(engine, start)
        if start > self._since:
            self._drop_before(start // self._step)
        stale = sorted(survey.stale_since(seen.survey, self._blocks) if seen else survey.changed)
        for place in range(0, len(stale), _BLOCKS_IN_A_READ):
            blocks = stale[place : place + _BLOCKS_IN_A_READ]
            counted = await ledger.read(partial(self._count, engine.registry.name, blocks, start))
            for block, cells in zip(blocks, counted, strict=True):
                self._totals.subtract(self._blocks.pop(block, {}))
                self._totals.update(cells)
                if cells:
                    self._blocks[block] = cells
        self._seen, self._since = _Seen(survey, clocks), start

    async def _count(
        self, app: str, blocks: list[int], start: float, tx: Tx
    ) -> list[dict[Cell, int]]:
        return [await counting.count(tx, app, block, start, self._step) for block in blocks]

    def _drop_before(self, period: float) -> None:
        def recent(cells: dict[Cell, int]) -> dict[Cell, int]:
            return {cell: count for cell, count in cells.items() if cell[0] >= period}

        self._blocks = {b: kept for b, cells in self._blocks.items() if (kept := recent(cells))}
        self._totals = Counter(recent(self._totals))


class IndexCounts:
    """Of one app's commands in a partial index, whatever their age, by the value of a column.

    Whatever puts a command into `source`, or takes it out, must set its `changed_at`.
    """

    def __init__(self, source: str, column: str) -> None:
        self._source, self._column = source, column
        self._blocks: dict[int, dict[str, int]] = {}
        self._totals: Counter[str] = Counter()
        self._seen: _Seen | None = None
        self._looking = asyncio.Lock()

    @property
    def last_total(self) -> int:
        return self._totals.total()

    async def now(self, engine: Engine) -> Counter[str]:
        async with self._looking:
            clocks, seen = await _read_clocks(engine), self._seen
            if seen and abs(clocks.settled_until - seen.clocks.settled_until) > _CATCH_UP_SECONDS:
                seen = self._seen = None
            since = _missed_since(engine, seen, clocks) if seen else math.inf
            survey, stale, found = await engine.ledger.read(
                partial(self._read, engine.registry.name, since)
            )
            for block in stale:
                self._totals.subtract(self._blocks.pop(block, {}))
            for block, value, count in found:
                self._blocks.setdefault(block, {})[value] = count
                self._totals[value] += count
            self._seen = _Seen(survey, clocks)
            return +self._totals

    async def _read(
        self, app: str, since: float, tx: Tx
    ) -> tuple[Survey, set[int], list[tuple[int, str, int]]]:
        survey = await counting.survey(tx, since, 0)
        if self._seen is None or survey.epoch != self._seen.survey.epoch:
            stale, stretches = set(self._blocks), [counting.ALL_BLOCKS]
        else:
            stale = survey.stale_since(self._seen.survey, self._blocks)
            stretches = _stretches(stale)
        found = []
        for blocks in stretches:
            found += await counting.count_among(tx, self._source, app, self._column, blocks)
        return survey, stale, found


def _stretches(blocks: set[int]) -> list[range]:
    starts = sorted(block for block in blocks if block - 1 not in blocks)
    ends = sorted(block + 1 for block in blocks if block + 1 not in blocks)
    return list(itertools.starmap(range, zip(starts, ends, strict=True)))


async def _read_clocks(engine: Engine) -> _Clocks:
    asked_at = engine.ledger.host.monotonic()
    return _Clocks(asked_at, await engine.ledger.settled_until())


def _missed_since(engine: Engine, seen: _Seen, clocks: _Clocks) -> float:
    """No change that the last survey has missed can have an earlier stamp."""
    survey, earlier = seen
    # If the ledger's clock has been set back since, this is how far back a stamp may be.
    elapsed = engine.ledger.host.monotonic() - earlier.asked_at
    settled_until = min(earlier.settled_until, clocks.settled_until - elapsed)
    if not engine.ledger.database.has_one_writer:
        return settled_until
    if survey.last_change > survey.at:  # a stamp from a faster clock says nothing of the order
        return settled_until - SETTLE_SECONDS
    # A single writer commits in the order of its stamps, so nothing can land before the last.
    # Once the clock has moved on, nothing can land at it either, and a large batch is left behind.
    if settled_until > survey.last_change + _CLOCK_TICK_SECONDS:
        return math.nextafter(survey.last_change, math.inf)
    return min(settled_until, survey.last_change)
