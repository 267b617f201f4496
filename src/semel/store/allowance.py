"""Counting attempts and checks against limits, across all workers."""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Iterable, Sequence

from semel.core.flow import Limit, value_in
from semel.store.database import Batch, Blocked, Row, Tx

# Starts this close together are logged as one, at the later time. That errs on the slow side.
_SLICES_IN_A_PERIOD = 100
# How soon to look again when another worker is counting against the same limit.
_ROW_HELD_SECONDS = 0.005
_ROW = "SELECT actions FROM semel_limits WHERE app = ? AND name = ?"
# As in `rows.by_keys`, the `|| ''` leaves PostgreSQL no index but the key's.
_BY_VALUE = "WHERE app || '' = ? AND name || '' = ? AND value IN"
_PLACES = (
    "SELECT limit_key, count(*), CAST(NULL AS float8), min(id)"
    " FROM semel_commands /*by semel_live*/"
    " WHERE app = ? AND action IN (?*) AND live = 1{} GROUP BY limit_key UNION ALL"
    " SELECT limit_key, count(*), min(check_deadline), min(id) FROM semel_commands"
    " /*by semel_being_checked*/ WHERE app = ? AND action IN (?*) AND check_deadline > ?"
    " GROUP BY limit_key"
)
Slices = list[list[float]]  # each: when it opened, its last start, and how many it holds


def declared_values(limit: Limit) -> tuple[object, ...]:
    """The last columns of `semel_limits`."""
    return *(limit.rate or (None, None)), limit.concurrency, limit.per


def recent_starts(counted_at: float, text: str, seconds: float, now: float) -> Slices:
    slices = [[counted_at + first, counted_at + last, n] for first, last, n in json.loads(text)]
    return [part for part in slices if part[1] + seconds > now]


async def places_taken(
    tx: Tx, app: str, actions: list[str], now: float, *, for_checks: bool = False
) -> Sequence[Row]:
    """Rows of a `limit_key`, a count, when the first check is given up, and one of their ids."""
    # A thread past its deadline keeps its place, but not from the check that asks about it.
    sql = _PLACES.format(" AND state = 'running'" if for_checks else "")
    return await tx.rows(sql, app, actions, app, actions, now)


class Allowance:
    """How many attempts or checks may begin now. It holds its limits' rows until the commit.

    A `key` is a command's `limit_key`. Without one, the limits that are `per` a value are left out.
    """

    def __init__(self, tx: Tx, app: str, *, for_checks: bool = False) -> None:
        self._tx, self._app, self._for_checks = tx, app, for_checks
        self._actions: dict[str, list[str] | None] = {}  # by limit; None if another holds its row
        self._places: dict[str, Counter[str]] = {}  # by limit and value
        self._starts: dict[tuple[Limit, str], Slices] = {}
        self._spent: dict[tuple[Limit, str], str] = {}  # each with the last command counted
        self.now = 0.0
        self.check_ends_at = math.inf  # when the first check under way is given up

    async def lock(self, action: str, limits: Sequence[Limit]) -> bool:
        """False if another worker has one of them. To wait would hold up the rest of a claim."""
        for limit in sorted(limits, key=lambda limit: limit.name):
            if limit.name not in self._actions:
                self._actions[limit.name] = await self._locked_row(limit, action)
            if (actions := self._actions[limit.name]) is None:
                return False
            if action not in actions:
                actions.append(action)
                self._places.pop(limit.name, None)
                sql = "UPDATE semel_limits SET actions = ? WHERE app = ? AND name = ?"
                await self._tx.run(sql, json.dumps(sorted(actions)), self._app, limit.name)
        self.now = await self._tx.now()  # afresh: another's start may be later than our stamp
        for limit in limits:
            if limit.concurrency is not None and limit.name not in self._places:
                await self._count_places(limit)
        await self.read([limit for limit in limits if limit.per is None], [None])
        return True

    async def has_room_for_one(self, action: str, limits: Sequence[Limit], key: str | None) -> bool:
        """Unlike `lock`, this waits for the limits' rows, as no worker will try again later."""
        names = sorted(limit.name for limit in limits)
        sql = "SELECT 1 FROM semel_limits WHERE app = ? AND name IN (?*) ORDER BY name FOR UPDATE"
        await self._tx.rows(sql, self._app, names)
        if not await self.lock(action, limits):
            raise Blocked("another worker has just made the row of a limit")
        await self.read(limits, [key])
        return self.room(limits, 1, key) > 0

    async def _locked_row(self, limit: Limit, action: str) -> list[str] | None:
        tx, row = self._tx, (self._app, limit.name)
        text = await tx.value(f"{_ROW} FOR UPDATE SKIP LOCKED", *row)
        if text is None and not await tx.rows(_ROW, *row):
            sql = "INSERT INTO semel_limits VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
            await tx.run(sql, *row, json.dumps([action]), *declared_values(limit))
            text = await tx.value(f"{_ROW} FOR UPDATE SKIP LOCKED", *row)
        return None if text is None else list(json.loads(text))

    async def _count_places(self, limit: Limit) -> None:
        taken = self._places[limit.name] = Counter()
        actions = self._actions[limit.name] or []
        for key, count, check_ends_at, _ in await places_taken(
            self._tx, self._app, actions, self.now, for_checks=self._for_checks
        ):
            taken[value_in(key, limit)] += count
            self.check_ends_at = min(self.check_ends_at, check_ends_at or math.inf)

    async def read(self, limits: Sequence[Limit], keys: Iterable[str | None]) -> None:
        """Fetch the recent starts of these keys, before anything else is asked about them."""
        keys = set(keys)
        for limit in limits:
            values = {value_in(key, limit) for key in keys}
            wanted = sorted(value for value in values if (limit, value) not in self._starts)
            if limit.rate is None or not wanted:
                continue
            self._starts |= {(limit, value): [] for value in wanted}
            for value, counted_at, text in await self._tx.rows(
                f"SELECT value, counted_at, recent FROM semel_starts {_BY_VALUE} (?*)",
                *(self._app, limit.name, wanted),
            ):
                slices = recent_starts(counted_at, text, limit.rate.per_seconds, self.now)
                self._starts[limit, value] = slices

    def places_in(self, limits: Sequence[Limit]) -> int:
        return sum(self._places[limit.name].total() for limit in limits if limit.concurrency)

    def room(self, limits: Sequence[Limit], wanted: int, key: str | None = None) -> int:
        for limit in limits:
            if limit.per is None or key is not None:
                wanted = min(wanted, *self._left(limit, value_in(key, limit)))
        return int(max(wanted, 0))

    def _left(self, limit: Limit, value: str) -> tuple[int, int]:
        """How many starts its rate has left, and how many places its concurrency."""
        starts = places = 1 << 62
        if limit.rate is not None:
            starts = limit.rate.starts - int(sum(part[2] for part in self._starts[limit, value]))
        if limit.concurrency is not None:
            places = limit.concurrency - self._places[limit.name][value]
        return starts, places

    def opens_at(self, limits: Sequence[Limit], key: str | None) -> float | None:
        """When the spent rates among these limits allow a start again. None if none is spent."""
        moments = [
            self._starts[limit, value][0][1] + limit.rate.per_seconds
            for limit in limits
            if limit.rate and self._left(limit, value := value_in(key, limit))[0] <= 0
        ]
        return max(moments, default=None)

    def in_the_way(self, limits: Sequence[Limit]) -> dict[str, float | None]:
        """The shared limits that allow nothing more, each with the seconds to wait, if known."""
        held = [limit.name for limit in limits if self._actions.get(limit.name, ()) is None]
        if held:
            return dict.fromkeys(held, _ROW_HELD_SECONDS)
        found: dict[str, float | None] = {}
        for limit in limits:
            if limit.per is None and not self.room([limit], 1):
                opens_at = self.opens_at([limit], None)
                found[limit.name] = opens_at and opens_at - self.now
        return found

    def spend(self, limits: Sequence[Limit], key: str | None, command: str) -> None:
        for limit in limits:
            value = value_in(key, limit)
            if limit.concurrency is not None:
                self._places[limit.name][value] += 1
            if limit.rate is not None:
                slices, self._spent[limit, value] = self._starts[limit, value], command
                width = limit.rate.per_seconds / _SLICES_IN_A_PERIOD
                if not slices or self.now - slices[-1][0] > width:
                    slices.append([self.now, self.now, 0])
                slices[-1][1:] = self.now, slices[-1][2] + 1

    async def write(self) -> None:
        now, spent, self._spent = self.now, self._spent, {}
        values = []
        for (limit, value), command in spent.items():
            recent = [[first - now, last - now, n] for first, last, n in self._starts[limit, value]]
            values.append((limit.name, value, json.dumps(recent), command))
        await self._tx.run(
            "INSERT INTO semel_starts SELECT ?, name, value, ?, recent, command FROM batch"
            " WHERE true ON CONFLICT (value, name, app) DO UPDATE SET"
            " counted_at = excluded.counted_at, recent = excluded.recent,"
            " command = excluded.command",
            *(self._app, now),
            batch=Batch("name text, value text, recent text, command text", values),
        )
        # For each value that is written, delete up to two expired ones, so none can pile up.
        for limit, count in Counter(limit for limit, _ in spent if limit.per).items():
            assert limit.rate is not None
            await self._tx.run(
                f"DELETE FROM semel_starts {_BY_VALUE} (SELECT value"
                " FROM semel_starts /*by semel_starts_by_age*/"
                " WHERE app = ? AND name = ? AND counted_at < ? ORDER BY counted_at LIMIT ?)",
                *(self._app, limit.name) * 2,
                *(now - limit.rate.per_seconds, 2 * count),
            )
