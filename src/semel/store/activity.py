"""How long commands took lately, and what is waiting to run.

Past a few thousand commands, latencies come from a sample that is even by `seq`. It would miss a
rare action, so those are read whole.
"""

from __future__ import annotations

import itertools
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from semel.store.database import Batch, Row, Tx

SAMPLE_ROWS = 2_000  # up to so many are all read
_FEWEST_IN_A_PERIOD = 16
_RUN_ROWS = 4  # neighbours share a page, so they cost one read
_GOLDEN = 0.618_033_988_75  # its multiples fall in step with no regular workload
# One that was settled after a doubt took as long as somebody took to look.
# The `|| ''` keeps PostgreSQL to the index that was chosen.
_TIMED = (
    "state || '' = 'succeeded' AND unknowns = 0 AND began_at IS NOT NULL"
    " AND app || '' = ? AND action || '' = coalesce(?, action) AND created_at >= ?"
)


class Timings(NamedTuple):
    """Of the commands of one action that were accepted in one period."""

    period: int
    action: str
    weight: float  # how many commands each that was read stands for
    seconds: list[float]  # what each one's successful attempt took


async def latencies(
    tx: Tx, app: str, starts: Sequence[float], rare: list[str], only: str | None, size: int
) -> list[Timings]:
    """Of the periods that begin at `starts`. The `rare` actions are read whole."""
    bounds, wanted = await _bounds(tx, starts), (app, only, starts[0])
    if bounds[-1] - bounds[0] <= SAMPLE_ROWS:
        size, rare = SAMPLE_ROWS, []
    found: list[Timings] = []
    if only not in rare:
        periods, weights = _sample(bounds, size)
        rows = await tx.rows(
            "SELECT seq, action, finished_at - began_at FROM semel_commands"
            f" WHERE seq IN (?*) AND {_TIMED}",
            *(list(periods), *wanted),
        )
        sampled = [(periods[row[0]], *row[1:]) for row in rows]
        found += [each for each in _grouped(sampled, weights) if each.action not in rare]
    if rare:
        whole = await tx.rows(
            "SELECT created_at, action, finished_at - began_at FROM semel_commands"
            f" /*by semel_by_action*/ WHERE action IN (?*) AND seq >= ? AND {_TIMED}",
            *(rare, bounds[0], *wanted),
        )
        placed = [(bisect_right(starts, row[0]) - 1, *row[1:]) for row in whole]
        found += _grouped(placed, [1.0] * len(starts))
    return found


def _grouped(rows: Iterable[Row], weights: Sequence[float]) -> list[Timings]:
    groups: dict[tuple[int, str], list[float]] = defaultdict(list)
    for period, action, seconds in rows:
        groups[period, action].append(seconds)
    return [Timings(*group, weights[group[0]], seconds) for group, seconds in groups.items()]


async def _bounds(tx: Tx, starts: Sequence[float]) -> list[int]:
    """The `seq` at which each period begins, and one past the last. Ids begin with their time."""
    end = (await tx.value("SELECT max(seq) FROM semel_commands") or 0) + 1
    found = await tx.rows(
        "SELECT (SELECT seq FROM semel_commands /*by semel_by_id*/ WHERE id >= batch.stamp"
        " ORDER BY id LIMIT 1) FROM batch",
        batch=Batch("stamp text", [(f"{int(start * 1000):012x}",) for start in starts]),
    )
    return sorted([*(row[0] or end for row in found), end])


def _sample(bounds: Sequence[int], rows: int) -> tuple[dict[int, int], list[float]]:
    """Each `seq` to read, with its period; and the weight of each period's rows.

    They are named one by one, because PostgreSQL joins a list of ranges by reading the whole table.
    """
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
    return {seq: period for period, low, high in runs for seq in range(low, high)}, weights


class Waiting(NamedTuple):
    action: str
    due: int  # a worker could begin them now
    later: int  # delayed, or backing off
    oldest_due_at: float | None
    queued: int = 0  # behind the heads of lanes


async def backlog(tx: Tx, app: str, now: float) -> list[Waiting]:
    """By action. It reads an index entry for each command that it counts."""
    found = {
        action: Waiting(action, due, count - due, first if first <= now else None)
        for action, count, due, first in await tx.rows(
            "SELECT action, count(*), count(CASE WHEN due_at <= ? THEN 1 END), min(due_at)"
            " FROM semel_commands /*by semel_due*/ WHERE due_at IS NOT NULL AND app = ?"
            " GROUP BY action",
            *(now, app),
        )
    }
    for action, count, accepted_at in await tx.rows(
        "SELECT action, count(*), min(created_at) FROM semel_commands /*by semel_lane_queue*/"
        " WHERE app = ? AND lane_role = 'queued' GROUP BY action",
        app,
    ):
        row = found.get(action) or Waiting(action, 0, 0, None)
        oldest = min(accepted_at, row.oldest_due_at or accepted_at)
        found[action] = row._replace(queued=count, oldest_due_at=oldest)
    return list(found.values())


async def running(tx: Tx, app: str) -> int:
    """No more than the workers have slots."""
    sql = "SELECT count(*) FROM semel_commands /*by semel_live*/ WHERE live = 1 AND app = ?"
    return int(await tx.value(sql, app))
