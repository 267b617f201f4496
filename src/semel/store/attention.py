"""What waits for a person. No question here reads the commands that do not."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from semel.core.record import Record
from semel.store import rows
from semel.store.conditions import DOUBT_MATTERS
from semel.store.database import Row, Tx
from semel.store.diverged import DIVERGED
from semel.store.extensions import EXTENSIONS

_PAGE_ROWS = 1_000

# The condition of the index `semel_attention`, which a query must repeat to use it.
_INDEXED = (
    "/*by semel_attention*/"
    f" WHERE (state = 'held' OR state = 'in_doubt' AND {DOUBT_MATTERS}) AND app = ?"
)
COMMAND_KINDS = ("doubts", "conflicts", "approvals", "diverged", "undos")
BLOCKING_KINDS = ("doubts", "approvals", "diverged")  # that hold up a lane
# The condition of the index `semel_failed_undos`, repeated for the same reason.
FAILED_UNDOS = (
    "/*by semel_failed_undos*/"
    " WHERE state = 'failed' AND substr(action, 1, 11) = 'semel.undo:' AND dismissed = 0"
)


def _where(kind: str) -> str:
    if kind == "conflicts":
        return "/*by semel_conflicts*/ WHERE conflict = 1 AND app = ?"
    if kind == "undos":
        return f"{FAILED_UNDOS} AND app = ?"
    if kind == "diverged":
        return f"{DIVERGED} AND app = ?"
    if kind == "approvals":
        return f"{_INDEXED} AND state = 'held'"
    hidden = [prefix for each in EXTENSIONS for prefix in each.shows_doubts_of]
    return f"{_INDEXED} AND state = 'in_doubt'" + "".join(
        f" AND substr(action, 1, {len(prefix)}) <> '{prefix}'" for prefix in hidden
    )


def sources() -> dict[str, str]:
    """Of every kind, as in `Extension.needs_a_person`."""
    found = {kind: f"FROM semel_commands {_where(kind)}" for kind in COMMAND_KINDS}
    for extension in EXTENSIONS:
        found |= extension.needs_a_person
    return found


async def count(tx: Tx, source: str, app: str) -> int:
    return int(await tx.value(f"SELECT count(*) {source}", app))


async def counts(tx: Tx, app: str, most: int, full: Collection[str] = ()) -> dict[str, int]:
    """By kind. Each count stops at `most`, and the kinds that are `full` are taken to reach it."""
    found = dict.fromkeys(sources(), most)
    for kind, source in sources().items():
        if kind not in full:
            found[kind] = await count(tx, f"FROM (SELECT 1 {source} LIMIT {most:d}) AS few", app)
    return found


async def commands(tx: Tx, app: str, kind: str, most: int, after: int = 0) -> list[Record]:
    """Oldest first, from past the `seq` that is given."""
    where = f"{_where(kind)} AND seq > ? ORDER BY seq LIMIT ?"
    return await rows.select(tx, where, app, after, most)


class Waiting(NamedTuple):
    id: str
    action: str
    attempt: int
    generation: int
    changed_at: float


async def newest(tx: Tx, app: str, kind: str, most: int) -> list[Waiting]:
    return await newest_from(tx, f"FROM semel_commands {_where(kind)}", app, most)


async def newest_from(tx: Tx, source: str, app: str, most: int) -> list[Waiting]:
    """`source` is as in `Extension.needs_a_person`, and selects commands."""
    sql = f"SELECT {', '.join(Waiting._fields)} {source} ORDER BY seq DESC LIMIT ?"
    return [Waiting(*row) for row in await tx.rows(sql, app, most)]


class BlockedLane(NamedTuple):
    name: str
    blocker: str  # the id of the command that waits for a person: the head, or one below it
    behind: int


async def blocked_lanes(tx: Tx, app: str) -> list[BlockedLane]:
    """Those in which something waits behind a command that needs a person, oldest first."""
    blockers: dict[str, str] = {}
    steps: list[str] = []
    for kind in BLOCKING_KINDS:
        # The `|| ''` keeps PostgreSQL to the index that was chosen.
        for id, lane, role, parent in await tx.rows(
            f"SELECT id, lane, lane_role, parent FROM semel_commands {_where(kind)}"
            " AND (lane_role || '' = 'head' OR parent || '' <> '') ORDER BY seq",
            app,
        ):
            blockers |= {lane: id} if role == "head" else {}
            steps += [id] if parent else []
    for start in range(0, len(steps), _PAGE_ROWS):
        for step in await rows.by_ids(tx, steps[start : start + _PAGE_ROWS]):
            for lane in step.facts.outer_lanes if step.facts.waiters else []:
                blockers.setdefault(lane, step.id)
    lanes = list(blockers)
    found: list[Row] = []
    for start in range(0, len(lanes), _PAGE_ROWS):
        found += await tx.rows(
            "SELECT seq, lane, (SELECT count(*) FROM semel_commands AS q /*by semel_lane_queue*/"
            "  WHERE q.app = h.app AND q.lane = h.lane AND q.lane_role = 'queued')"
            " FROM semel_commands AS h /*by semel_lane_head*/"
            " WHERE lane_role = 'head' AND app = ? AND lane IN (?*) AND state <> 'running'",
            *(app, lanes[start : start + _PAGE_ROWS]),
        )
    queues = sorted(tuple(row) for row in found if row[2])
    return [BlockedLane(lane, blockers[lane], behind) for _, lane, behind in queues]


async def queued_in(tx: Tx, app: str, lane: str) -> int:
    sql = (
        "SELECT count(*) FROM semel_commands /*by semel_lane_queue*/"
        " WHERE app = ? AND lane = ? AND lane_role = 'queued'"
    )
    return int(await tx.value(sql, app, lane))


async def lane_head(tx: Tx, app: str, lane: str) -> Record | None:
    where = "/*by semel_lane_head*/ WHERE app = ? AND lane = ? AND lane_role = 'head'"
    return next(iter(await rows.select(tx, where, app, lane)), None)
