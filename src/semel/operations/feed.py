"""Follows every change in the ledger, whichever process made it.

A change is stamped when its transaction begins. With several writers it may then be committed
after later ones, so cursors that trail the clock read each stretch of time again, and catch it.
The last of them does not pass the start of a transaction that is still open.
"""

from __future__ import annotations

import json
import math

from semel.plans.declarations import EVENT_PREFIX
from semel.runtime.engine import Engine
from semel.store import changes, rows
from semel.store.changes import Changed as Changed
from semel.store.changes import Position as Position
from semel.store.database import SETTLE_SECONDS, Tx

_LAGS_SECONDS = (0.0, 1.0, SETTLE_SECONDS)
_PAGE_ROWS = 1_000
_FRESH_SECONDS = 1.0


class Feed:
    def __init__(self, engine: Engine, start: Position) -> None:
        self._ledger = ledger = engine.ledger
        lags = (0.0,) if ledger.database.has_one_writer else _LAGS_SECONDS
        self._cursors = dict.fromkeys(lags, start)
        self._returned: dict[str, Changed] = {}
        self._settled_until = self._looked_at = -math.inf
        self._read_at = ledger.host.monotonic()
        self._resumed_at = -math.inf
        self.behind = True

    @classmethod
    async def resumed(cls, engine: Engine, start: Position) -> Feed:
        feed = cls(engine, start)
        feed._resumed_at = await engine.ledger.now()
        return feed

    @classmethod
    async def from_now(cls, engine: Engine) -> Feed:
        ledger = engine.ledger
        now = await ledger.now()
        feed = cls(engine, Position(await ledger.settled_until() - 1.0))
        # Skip the changes that are visible already, but not those of transactions still open.
        while feed.behind and feed._cursors[0.0].at < now:
            await feed.read()
        return feed

    @property
    def position(self) -> Position:
        """A feed that starts here misses nothing that this one has yet to return."""
        return min(self._cursors.values())

    async def read(self) -> list[Changed]:
        """The commands that have changed since the last time, each as it is now."""
        clock = self._ledger.host.monotonic
        began = clock()
        # Before the snapshot is taken, or a transaction could end unseen between the two.
        if SETTLE_SECONDS in self._cursors and began - self._looked_at >= _FRESH_SECONDS:
            self._settled_until, self._looked_at = await self._ledger.settled_until(), began

        async def pages(tx: Tx) -> dict[float, list[Changed]]:
            now = await tx.now()
            if max(self._cursors.values()).at > now + _FRESH_SECONDS:  # the clock was set back
                again = Position(now - (clock() - self._read_at) - _FRESH_SECONDS)
                self._cursors = {lag: min(at, again) for lag, at in self._cursors.items()}
            ends = {lag: now - lag for lag in self._cursors} | {SETTLE_SECONDS: self._settled_until}
            return {
                lag: await changes.since(tx, cursor, ends[lag], _PAGE_ROWS)
                for lag, cursor in self._cursors.items()
            }

        news, before, found = [], self.position, await self._ledger.read(pages)
        self._read_at = began
        for lag, page in found.items():
            for change in page:
                seen = self._returned.get(change.id)
                if seen is None or seen.version < change.version:
                    self._returned[change.id] = change
                    news.append(change)
                self._cursors[lag] = Position(change.at, change.seq)
        self.behind = any(len(page) == _PAGE_ROWS for page in found.values())
        if (passed := self.position) != before:
            self._returned = {id: seen for id, seen in self._returned.items() if seen[:2] > passed}
        return news

    async def read_marked(self) -> list[tuple[Changed, bool]]:
        """Each change, and whether it is backfill: history, which is being told late.

        That is a change from before the feed resumed, or an event that was recorded as backfill.
        """
        news, resumed_at = await self.read(), self._resumed_at
        if not self.behind:  # all that was committed by then has been read
            self._resumed_at = -math.inf
        events = [change.id for change in news if change.action.startswith(EVENT_PREFIX)]
        records = await self._ledger.read(lambda tx: rows.by_ids(tx, events)) if events else []
        # An event whose result is gone was pruned or erased, which is no news either.
        late = {r.id for r in records if r.result is None or json.loads(r.result)["backfill"]}
        return [(change, change.at < resumed_at or change.id in late) for change in news]
