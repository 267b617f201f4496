"""What ran lately and what is waiting, at a cost that does not grow with the ledger.

Counters would tax every write, so activity is read from the commands themselves. Past a few
thousand they are sampled evenly by `seq`. A sample would miss what is rare, which is what an
operator looks for, so every state and action with few commands is read whole.
"""

from __future__ import annotations

import itertools
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from semel.core.rule import State
from semel.store import due
from semel.store.attention import count_up_to
from semel.store.browsing import walk_of
from semel.store.database import Batch, Row, Tx

SAMPLE_ROWS = 2_000  # up to so many are all read
RARE_ROWS = {"state": 500, "action": 200}
MOST_COUNTED = 10_000
_MOST_ACTIONS = 200
_FEWEST_IN_A_PERIOD = 16
_RUN_ROWS = 4  # neighbours share a page, so they cost one read
_GOLDEN = 0.618_033_988_75  # its multiples fall in step with no regular workload
_UNUSUAL = (State.FAILED, State.IN_DOUBT, State.CANCELLED, State.HELD, State.PENDING)
# One that was settled after a doubt took as long as somebody took to look.
_SECONDS = "CASE WHEN state = 'succeeded' AND unknowns = 0 THEN finished_at - began_at END"
_COLUMNS = f"action, nullif(state, 'succeeded'), {_SECONDS}"
# The `|| ''` keeps PostgreSQL to the index that was chosen.
_WANTED = "app || '' = ? AND action || '' = coalesce(?, action) AND created_at >= ?"

Kind = tuple[str, str]  # such as ("state", "failed")


class Cell(NamedTuple):
    """The commands of one action that were accepted in one period and are in one state."""

    period: int
    action: str
    state: str
    weight: float  # how many commands each that was read stands for
    seconds: list[float | None]  # for each that was read: what its successful attempt took


class Sample(NamedTuple):
    cells: list[Cell]
    read_whole: set[Kind] | None  # None if every command was read

    def is_exact(self, action: str | None, state: str) -> bool:
        kinds = {("action", action), ("state", state)}
        return self.read_whole is None or not kinds.isdisjoint(self.read_whole)


async def sample(
    tx: Tx,
    app: str,
    starts: Sequence[float],
    actions: Sequence[str],
    only: str | None,
    size: int = SAMPLE_ROWS,
) -> Sample:
    """Of the periods that begin at `starts`, which are evenly spaced."""
    bounds, rare = await _bounds(tx, starts), None
    if bounds[-1] - bounds[0] <= SAMPLE_ROWS:
        size = SAMPLE_ROWS
    else:
        kinds = [("state", state.value) for state in _UNUSUAL]
        kinds += [("action", name) for name in ([only] if only else actions[:_MOST_ACTIONS])]
        rare = await _those_with_few(tx, kinds, bounds[0], only)
    found, wanted = Sample([], None if rare is None else set(rare)), (app, only, starts[0])
    if rare and ("action", only) in rare:
        rare = [kind for kind in rare if kind[0] == "action"]  # the states would add nothing
    else:
        sampled = await _sampled(tx, bounds, size, wanted)
        found.cells.extend(c for c in sampled if not (rare and found.is_exact(c.action, c.state)))
    if rare:
        found.cells.extend(await _read_whole(tx, rare, starts, (bounds[0], *wanted)))
    return found


async def _sampled(tx: Tx, bounds: list[int], size: int, params: Sequence[Any]) -> list[Cell]:
    runs, weights = _runs(bounds, size)
    # Handing values to Python is most of the cost, so the rows are narrow.
    rows = await tx.rows(
        f"SELECT period, {_COLUMNS} FROM batch CROSS JOIN semel_commands"
        f" WHERE seq >= batch.low AND seq < batch.high AND {_WANTED}",
        *params,
        batch=Batch("period int4, low int8, high int8", runs),
    )
    return _cells(rows, weights)


async def _read_whole(
    tx: Tx, kinds: list[Kind], starts: Sequence[float], params: Sequence[Any]
) -> list[Cell]:
    walks = [walk_of(*kind) for kind in kinds]
    select = f"SELECT seq, created_at, {_COLUMNS} FROM"
    rows = await tx.rows(
        " UNION ".join(f"{select} {walk.source} AND seq >= ? AND {_WANTED}" for walk in walks),
        *(value for walk in walks for value in (*walk.params, *params)),
    )
    placed = [(bisect_right(starts, row[1]) - 1, *row[2:]) for row in rows]
    return _cells(placed, [1.0] * len(starts))


def _cells(rows: Iterable[Row], weights: Sequence[float]) -> list[Cell]:
    cells: dict[tuple[int, str, str | None], list[float | None]] = defaultdict(list)
    for period, action, state, seconds in rows:
        cells[period, action, state].append(seconds)
    return [
        Cell(period, action, state or "succeeded", weights[period], seconds)
        for (period, action, state), seconds in cells.items()
    ]


async def _bounds(tx: Tx, starts: Sequence[float]) -> list[int]:
    """The `seq` at which each period begins, and one past the last. Ids begin with their time."""
    end = (await tx.value("SELECT max(seq) FROM semel_commands") or 0) + 1
    found = await tx.rows(
        "SELECT (SELECT seq FROM semel_commands /*by semel_by_id*/ WHERE id >= batch.stamp"
        " ORDER BY id LIMIT 1) FROM batch",
        batch=Batch("stamp text", [(f"{int(start * 1000):012x}",) for start in starts]),
    )
    return sorted([*(row[0] or end for row in found), end])


def _runs(bounds: Sequence[int], rows: int) -> tuple[list[tuple[int, int, int]], list[float]]:
    """Stretches of `seq` to read, each after its period; and the weight of each period's rows."""
    runs, weights, total = [], [], bounds[-1] - bounds[0]
    for period, (low, high) in enumerate(itertools.pairwise(bounds)):
        size = high - low
        share = max(_FEWEST_IN_A_PERIOD, size * rows // max(total, 1))
        if size <= share:
            runs += [(period, low, high)] if size else []
            weights.append(1.0)
            continue
        count = share // _RUN_ROWS
        stride = size / count
        weights.append(stride / _RUN_ROWS)
        for number in range(count):
            start = low + int(number * stride + (stride - _RUN_ROWS) * (len(runs) * _GOLDEN % 1))
            runs.append((period, start, start + _RUN_ROWS))
    return runs, weights


async def _those_with_few(tx: Tx, kinds: list[Kind], since: int, only: str | None) -> list[Kind]:
    probes, params = [], []
    for kind in kinds:
        source, values = walk_of(*kind)
        probes.append(f"(SELECT seq FROM {source} AND seq >= ? ORDER BY seq LIMIT 1 OFFSET ?)")
        params += [*values, since, SAMPLE_ROWS if kind == ("action", only) else RARE_ROWS[kind[0]]]
    (beyond,) = await tx.rows(f"SELECT {', '.join(probes)}", *params)
    return [kind for kind, seq in zip(kinds, beyond, strict=True) if seq is None]


class Waiting(NamedTuple):
    action: str
    due: int  # a worker could begin them now
    later: int  # delayed, or backing off
    oldest_due_at: float | None


async def backlog(tx: Tx, app: str, now: float) -> list[Waiting]:
    """By action. Commands behind the head of a lane are not among them."""
    source = "FROM semel_commands /*by semel_due*/ WHERE due_at IS NOT NULL AND app = ?"
    first = f"SELECT action {source} AND action > ? ORDER BY app, action LIMIT 1"
    ours = f"{source} AND action = ? AND queue"
    found: list[Waiting] = []
    while len(found) < _MOST_ACTIONS:
        if (action := await tx.value(first, app, found[-1].action if found else "")) is None:
            break
        levels, later = await due.by_priority(tx, app, action), 0
        sample = f"SELECT due_at {ours} > '' LIMIT ?"  # those in queues are all due
        ((count, oldest),) = await tx.rows(
            f"SELECT count(*), min(due_at) FROM ({sample}) AS queued", app, action, MOST_COUNTED
        )
        for priority in levels:
            level, params = f"{ours} = '' AND priority = ? AND due_at", (app, action, priority, now)
            count += await count_up_to(tx, MOST_COUNTED - count, f"{level} <= ?", *params)
            later += await count_up_to(tx, MOST_COUNTED - later, f"{level} > ?", *params)
        since = [at for at in (oldest, *levels.values()) if at is not None and at <= now]
        found.append(Waiting(action, count, later, min(since, default=None)))
    return found


async def queued_in_lanes(tx: Tx, app: str) -> int:
    source = "FROM semel_commands /*by semel_lane_queue*/ WHERE app = ? AND lane_role = 'queued'"
    return await count_up_to(tx, MOST_COUNTED, source, app)


async def running(tx: Tx, app: str) -> int:
    source = "FROM semel_commands /*by semel_live*/ WHERE live = 1 AND app = ?"
    return await count_up_to(tx, MOST_COUNTED, source, app)
