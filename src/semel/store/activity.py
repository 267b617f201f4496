"""What ran lately and what is waiting, at a cost that does not grow with the ledger.

Counters would tax every write, so activity is read from the commands themselves. Past a few
thousand they are sampled evenly by `seq`. A sample would miss what is rare, which is what an
operator looks for, so every state and action with few commands is read whole.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from semel.core.rule import State
from semel.store.attention import count_up_to
from semel.store.browsing import Walk, walk_of
from semel.store.database import Batch, Row, Tx

SAMPLE_ROWS = 3_000
RARE_ROWS = {"state": 1_000, "action": 300}
MOST_COUNTED = 10_000
_MOST_ACTIONS = 200
_FEWEST_IN_A_PERIOD = 16
_RUN_ROWS = 4  # neighbours share a page, so they cost one read
_GOLDEN = 0.618_033_988_75  # its multiples fall in step with no regular workload
_UNUSUAL = (State.FAILED, State.IN_DOUBT, State.CANCELLED, State.HELD, State.PENDING)
# One that was settled after a doubt took as long as somebody took to look.
_SECONDS = "CASE WHEN state = 'succeeded' AND unknowns = 0 THEN finished_at - began_at END"
_COLUMNS = f"seq, app, action, state, created_at, {_SECONDS}"


class Seen(NamedTuple):
    action: str
    state: str
    created_at: float
    seconds: float | None  # that the attempt which succeeded took
    weight: float  # how many commands it stands for


class Sample(NamedTuple):
    seen: list[Seen]
    read_whole: set[tuple[str, str]] | None  # such as ("state", "failed"); None if all was read

    def is_exact(self, action: str | None, state: str) -> bool:
        kinds = {("action", action), ("state", state)}
        return self.read_whole is None or not kinds.isdisjoint(self.read_whole)


async def sample(
    tx: Tx, app: str, starts: Sequence[float], actions: Sequence[str], only: str | None
) -> Sample:
    """Commands accepted since the first of `starts`, at each of which a period begins."""
    bounds = await _bounds(tx, starts)
    whole: dict[int, Row] = {}
    read_whole: set[tuple[str, str]] = set()
    if are_many := bounds[-1] - bounds[0] > SAMPLE_ROWS:
        kinds = [("state", state.value) for state in _UNUSUAL]
        kinds += [("action", name) for name in ([only] if only else actions[:_MOST_ACTIONS])]
        for kind in kinds:
            most = SAMPLE_ROWS if kind == ("action", only) else RARE_ROWS[kind[0]]
            if (found := await _all_if_few(tx, walk_of(*kind), bounds[0], most)) is not None:
                read_whole.add(kind)
                whole.update((row[0], row) for row in found)
    sampled = await tx.rows(
        f"SELECT {_COLUMNS}, weight FROM batch CROSS JOIN semel_commands"
        " WHERE seq >= batch.low AND seq < batch.high",
        batch=Batch(
            "low int8, high int8, weight float8",
            [] if ("action", only) in read_whole else _runs(bounds),
        ),
    )
    rows = [*((*row, 1.0) for row in whole.values()), *(r for r in sampled if r[0] not in whole)]
    seen = [
        Seen(*row[2:])
        for row in rows
        if row[1] == app and row[4] >= starts[0] and only in (None, row[2])
    ]
    return Sample(seen, read_whole if are_many else None)


async def _bounds(tx: Tx, starts: Sequence[float]) -> list[int]:
    """The `seq` at which each period begins, and one past the last. Ids begin with their time."""
    end = (await tx.value("SELECT max(seq) FROM semel_commands") or 0) + 1
    found = await tx.rows(
        "SELECT (SELECT seq FROM semel_commands /*by semel_by_id*/ WHERE id >= batch.stamp"
        " ORDER BY id LIMIT 1) FROM batch",
        batch=Batch("stamp text", [(f"{int(start * 1000):012x}",) for start in starts]),
    )
    return sorted([*(row[0] or end for row in found), end])


def _runs(bounds: Sequence[int]) -> list[tuple[int, int, float]]:
    """Stretches of `seq` to read, each with the weight of its rows."""
    runs, total = [], bounds[-1] - bounds[0]
    for low, high in itertools.pairwise(bounds):
        size = high - low
        share = max(_FEWEST_IN_A_PERIOD, size * SAMPLE_ROWS // max(total, 1))
        if size <= share:
            runs += [(low, high, 1.0)] if size else []
            continue
        count = share // _RUN_ROWS
        for number in range(count):
            first, past = (low + size * n // count for n in (number, number + 1))
            start = first + int((past - first - _RUN_ROWS + 1) * (len(runs) * _GOLDEN % 1))
            runs.append((start, start + _RUN_ROWS, (past - first) / _RUN_ROWS))
    return runs


async def _all_if_few(tx: Tx, walk: Walk, since: int, most: int) -> Sequence[Row] | None:
    source, params = f"FROM {walk.source} AND seq >= ? ORDER BY seq", (*walk.params, since)
    if await tx.rows(f"SELECT 1 {source} LIMIT 1 OFFSET ?", *params, most):
        return None
    return await tx.rows(f"SELECT {_COLUMNS} {source}", *params)


class Waiting(NamedTuple):
    action: str
    due: int  # a worker could begin them now
    later: int  # delayed, or backing off
    oldest_due_at: float | None


async def backlog(tx: Tx, app: str, now: float) -> list[Waiting]:
    """By action. Commands behind the head of a lane are not among them."""
    source = "FROM semel_commands /*by semel_due*/ WHERE due_at IS NOT NULL AND app = ?"
    first = f"SELECT action, due_at {source} AND action > ? ORDER BY app, action, due_at LIMIT 1"
    due, later = (f"{source} AND action = ? AND due_at {side} ?" for side in ("<=", ">"))
    found: list[Waiting] = []
    while len(found) < _MOST_ACTIONS:
        if not (row := await tx.rows(first, app, found[-1].action if found else "")):
            break
        action, due_at = row[0]
        counts = [await count_up_to(tx, MOST_COUNTED, s, app, action, now) for s in (due, later)]
        found.append(Waiting(action, counts[0], counts[1], due_at if due_at <= now else None))
    return found


async def queued_in_lanes(tx: Tx, app: str) -> int:
    source = "FROM semel_commands /*by semel_lane_queue*/ WHERE app = ? AND lane_role = 'queued'"
    return await count_up_to(tx, MOST_COUNTED, source, app)


async def running(tx: Tx, app: str) -> int:
    source = "FROM semel_commands /*by semel_live*/ WHERE live = 1 AND app = ?"
    return await count_up_to(tx, MOST_COUNTED, source, app)
