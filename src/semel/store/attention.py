"""What waits for a person. No question here reads more rows as the ledger grows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from semel.core.record import Record
from semel.store import rows
from semel.store.conditions import DOUBT_MATTERS
from semel.store.database import Tx
from semel.store.diverged import DIVERGED
from semel.store.extensions import EXTENSIONS

# Counting stops one past this.
MOST_COUNTED = 1_000

# The condition of the index `semel_attention`, which a query must repeat to use it.
_INDEXED = (
    "/*by semel_attention*/"
    f" WHERE (state = 'held' OR state = 'in_doubt' AND {DOUBT_MATTERS}) AND app = ?"
)
COMMAND_KINDS = ("doubts", "conflicts", "approvals", "diverged", "undos")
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


async def count_up_to(tx: Tx, most: int, source: str, *params: Any) -> int:
    """`most` + 1 stands for any greater number."""
    sql = f"SELECT count(*) FROM (SELECT 1 {source} LIMIT {most + 1}) AS counted"
    return int(await tx.value(sql, *params))


async def counts(tx: Tx, app: str) -> dict[str, int]:
    sources = {kind: f"FROM semel_commands {_where(kind)}" for kind in COMMAND_KINDS}
    for extension in EXTENSIONS:
        sources |= extension.needs_a_person
    return {kind: await count_up_to(tx, MOST_COUNTED, sql, app) for kind, sql in sources.items()}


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


async def blocked_lanes(tx: Tx, app: str, most: int) -> list[BlockedLane]:
    """Those in which something waits, behind the oldest commands that need a person."""
    blockers: dict[str, str] = {}
    for kind in ("doubts", "approvals", "diverged"):
        oldest = f"SELECT seq FROM semel_commands {_where(kind)} ORDER BY seq LIMIT {MOST_COUNTED}"
        where = f"WHERE seq IN ({oldest}) AND (lane IS NOT NULL OR parent IS NOT NULL) ORDER BY seq"
        for record in await rows.select(tx, where, app):
            own = [record.lane] if record.lane and record.lane_role == "head" else []
            awaited_in = record.facts.outer_lanes if record.facts.waiters else []
            for lane in (*own, *awaited_in):
                blockers.setdefault(lane, record.id)
    return [
        BlockedLane(lane, blockers[lane], await queued_in(tx, app, lane))
        for lane in (await _with_a_queue(tx, app, list(blockers)))[:most]
    ]


async def _with_a_queue(tx: Tx, app: str, lanes: Sequence[str]) -> list[str]:
    found = await tx.rows(
        "SELECT lane FROM semel_commands AS h /*by semel_lane_head*/"
        " WHERE lane_role = 'head' AND app = ? AND lane IN (?*) AND state <> 'running'"
        " AND EXISTS (SELECT 1 FROM semel_commands AS q /*by semel_lane_queue*/"
        "  WHERE q.app = h.app AND q.lane = h.lane AND q.lane_role = 'queued') ORDER BY seq",
        *(app, lanes),
    )
    return [row[0] for row in found]


async def queued_in(tx: Tx, app: str, lane: str) -> int:
    source = (
        "FROM semel_commands /*by semel_lane_queue*/"
        " WHERE app = ? AND lane = ? AND lane_role = 'queued'"
    )
    return await count_up_to(tx, MOST_COUNTED, source, app, lane)


async def lane_head(tx: Tx, app: str, lane: str) -> Record | None:
    where = "/*by semel_lane_head*/ WHERE app = ? AND lane = ? AND lane_role = 'head'"
    return next(iter(await rows.select(tx, where, app, lane)), None)
