"""Exact counts of the commands accepted lately, kept in memory and brought up to date on demand.

The first look reads every command of the window. Each later one reads only the blocks in which
something has changed, so its cost follows the traffic and not the size of the ledger.
"""

from __future__ import annotations

import asyncio
from collections import Counter
from functools import partial

from semel.runtime.engine import Engine
from semel.store import counting
from semel.store.counting import Cell as Cell
from semel.store.counting import Survey
from semel.store.database import Tx

_BLOCKS_IN_A_READ = 32


class Counts:
    """Of one app, by periods of `step` seconds."""

    def __init__(self, step: int) -> None:
        self._step = step
        self._updating: asyncio.Task[None] | None = None
        self._forget()

    def _forget(self) -> None:
        self._blocks: dict[int, dict[Cell, int]] = {}
        self._totals: Counter[Cell] = Counter()
        self._seen: Survey | None = None
        self._since = self._settled_until = 0.0

    async def since(self, engine: Engine, start: float, patience: float) -> dict[Cell, int] | None:
        """None if counting takes longer than `patience`. It then goes on, for a later call."""
        try:
            async with asyncio.timeout(patience):
                if self._updating is not None:  # it began before this call, so it may miss a change
                    await asyncio.wait([self._updating])
                if self._updating is None or self._updating.done():
                    self._updating = asyncio.create_task(self._update(engine, start))
                    # If it fails with nobody waiting, the next call tries again.
                    self._updating.add_done_callback(lambda t: t.cancelled() or t.exception())
                await asyncio.shield(self._updating)
        except TimeoutError:
            return None
        first = start // self._step
        return {cell: count for cell, count in self._totals.items() if count and cell[0] >= first}

    async def _update(self, engine: Engine, start: float) -> None:
        ledger, seen = engine.ledger, self._seen
        settled_until = await ledger.settled_until()
        changed_since, first = max(start, self._settled_until), min(self._blocks, default=2**62)
        survey = await ledger.read(lambda tx: counting.survey(tx, changed_since, first))
        if seen is not None and (survey.epoch != seen.epoch or start < self._since):
            self._forget()
            return await self._update(engine, start)
        if start > self._since:
            self._drop_before(start // self._step)
        stale = sorted(survey.changed | (self._stale_unseen(seen, survey) if seen else set()))
        for place in range(0, len(stale), _BLOCKS_IN_A_READ):
            blocks = stale[place : place + _BLOCKS_IN_A_READ]
            counted = await ledger.read(partial(self._count, engine.registry.name, blocks, start))
            for block, cells in zip(blocks, counted, strict=True):
                self._totals.subtract(self._blocks.pop(block, {}))
                self._totals.update(cells)
                if cells:
                    self._blocks[block] = cells
        # A single writer commits in the order of its stamps, so nothing can land before the last.
        if ledger.database.has_one_writer:
            settled_until = min(settled_until, survey.last_change)
        self._seen, self._since, self._settled_until = survey, start, settled_until

    def _stale_unseen(self, seen: Survey, survey: Survey) -> set[int]:
        """What `changed_at` may not show: deletions, and rows added with an earlier stamp."""
        low, high = sorted((seen.last_block, survey.last_block))
        deleted = {b for b, at in survey.deletions.items() if at != seen.deletions.get(b)}
        return {*range(low, high + 1), *(deleted & self._blocks.keys())}

    async def _count(
        self, app: str, blocks: list[int], start: float, tx: Tx
    ) -> list[dict[Cell, int]]:
        return [await counting.count(tx, app, block, start, self._step) for block in blocks]

    def _drop_before(self, period: float) -> None:
        def recent(cells: dict[Cell, int]) -> dict[Cell, int]:
            return {cell: count for cell, count in cells.items() if cell[0] >= period}

        self._blocks = {b: kept for b, cells in self._blocks.items() if (kept := recent(cells))}
        self._totals = Counter(recent(self._totals))
