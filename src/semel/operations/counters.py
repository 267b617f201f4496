"""What one server remembers so that its pages can show large counts exactly, and stay quick.

Most counts follow the ledger's changes, as in `counts.py`. Some cannot, because they move with the
clock or with a lane, or are not of commands. While such a count is small it is taken for each page.
A large one is taken in the background, and the page says when.
"""

from __future__ import annotations

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Any, Generic, NamedTuple, TypeVar

from semel.operations.counts import IndexCounts
from semel.runtime.engine import Engine
from semel.store.database import Tx

T = TypeVar("T")
Count = Callable[[Tx], Awaitable[tuple[T, int]]]  # what it found, and how many rows that took

ROWS_AT_ONCE = 10_000
# Between two counts in the background, rest this many times as long as the last one took.
_REST_FACTOR = 10
_LONGEST_GAP_SECONDS = 60.0  # between the refreshes of an open page, with room to spare
_WORTH_WAITING_SECONDS = 0.25


class Dated(NamedTuple, Generic[T]):
    value: T
    counted_at: float | None  # by the ledger's clock, or None if it was counted for this call


class _Taken(NamedTuple):
    value: Any
    rows: int
    at: float
    began: float  # these two are by the monotonic clock
    ended: float


class Counters:
    def __init__(self) -> None:
        self._following: dict[str, IndexCounts] = {}
        self._taken: dict[str, _Taken] = {}
        self._taking: dict[str, asyncio.Task[_Taken]] = {}

    async def by(self, engine: Engine, source: str, column: str = "app") -> Counter[str]:
        """As of now. A source is always counted by the same column. See `IndexCounts`."""
        return await self._following.setdefault(source, IndexCounts(source, column)).now(engine)

    def last_total(self, source: str) -> int:
        return self._following[source].last_total if source in self._following else 0

    async def latest(self, engine: Engine, name: str, count: Count[T]) -> Dated[T]:
        if (last := self._taken.get(name)) is None or last.rows <= ROWS_AT_ONCE:
            return await self.afresh(engine, name, count)
        age, rest = time.monotonic() - last.ended, _REST_FACTOR * (last.ended - last.began)
        if age >= rest and (name not in self._taking or self._taking[name].done()):
            self._taking[name] = asyncio.create_task(self._take(engine, name, count))
            # If it fails with nobody waiting, the next call tries again.
            self._taking[name].add_done_callback(lambda t: t.cancelled() or t.exception())
        if age > 2 * rest + _LONGEST_GAP_SECONDS:  # nobody has looked for a while
            await asyncio.wait([self._taking[name]], timeout=_WORTH_WAITING_SECONDS)
            last = self._taken[name]
        return Dated(last.value, last.at)

    async def afresh(self, engine: Engine, name: str, count: Count[T]) -> Dated[T]:
        return Dated((await self._take(engine, name, count)).value, None)

    async def _take(self, engine: Engine, name: str, count: Count[T]) -> _Taken:
        async def read(tx: Tx) -> tuple[float, tuple[T, int]]:
            return await tx.now(), await count(tx)

        began = time.monotonic()
        at, (value, rows) = await engine.ledger.read(read)
        taken = _Taken(value, rows, at, began, time.monotonic())
        if self._taken.get(name, taken).began <= began:
            self._taken[name] = taken
        return taken
