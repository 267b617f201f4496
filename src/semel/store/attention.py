"""What waits for a person. No question here reads more rows as the ledger grows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from semel.core.record import Record
from semel.store import rows
from semel.store.conditions import DOUBT_MATTERS
from semel.store.database import Tx

# Counting stops one past this.
MOST_COUNTED = 1_000

# The condition of the index `semel_attention`, which a query must repeat to use it.
_INDEXED = f"""/*by semel_attention*/ WHERE (state = 'held'
    OR state = 'in_doubt' AND {DOUBT_MATTERS}
    OR state = 'failed' AND substr(action, 1, 6) = 'inbox:'
        AND coalesce(facts_text, '') NOT LIKE '%"letter_dismissed":true%') AND app = ?"""
_COMMANDS = {
    # A revert in doubt is shown with its resource.
    "doubts": f"{_INDEXED} AND state = 'in_doubt' AND substr(action, 1, 13) <> 'semel.revert.'",
    "conflicts": "/*by semel_conflicts*/ WHERE conflict = 1 AND app = ?",
    "approvals": f"{_INDEXED} AND state = 'held'",
    "letters": f"{_INDEXED} AND state = 'failed'",
}
COMMAND_KINDS = tuple(_COMMANDS)
_PAUSED_RUNS = "FROM semel_runs /*by semel_runs_paused*/ WHERE state = 'paused' AND app = ?"
_FAILED_REVERTS = (
    "FROM semel_resources /*by semel_resources_reverting*/"
    " WHERE state = 'in_force' AND revert_command IS NOT NULL AND app = ?"
    " AND (SELECT c.state FROM semel_commands AS c /*by semel_by_id*/"
    "  WHERE c.id = revert_command) IN ('failed', 'cancelled', 'in_doubt')"
)


async def count_up_to(tx: Tx, most: int, source: str, *params: Any) -> int:
    """`most` + 1 stands for any greater number."""
    sql = f"SELECT count(*) FROM (SELECT 1 {source} LIMIT {most + 1}) AS counted"
    return int(await tx.value(sql, *params))


async def counts(tx: Tx, app: str) -> dict[str, int]:
    sources = {kind: f"FROM semel_commands {where}" for kind, where in _COMMANDS.items()}
    sources |= {"runs": _PAUSED_RUNS, "reverts": _FAILED_REVERTS}
    return {kind: await count_up_to(tx, MOST_COUNTED, sql, app) for kind, sql in sources.items()}


async def commands(tx: Tx, app: str, kind: str, most: int, after: int = 0) -> list[Record]:
    """Oldest first, from past the `seq` that is given."""
    where = f"{_COMMANDS[kind]} AND seq > ? ORDER BY seq LIMIT ?"
    return await rows.select(tx, where, app, after, most)


async def paused_runs(tx: Tx, app: str, most: int) -> list[str]:
    found = await tx.rows(f"SELECT id {_PAUSED_RUNS} ORDER BY started_at, id LIMIT ?", app, most)
    return [row[0] for row in found]


async def failed_reverts(tx: Tx, app: str, most: int) -> list[str]:
    """The ids of their resources."""
    found = await tx.rows(f"SELECT id {_FAILED_REVERTS} ORDER BY id LIMIT ?", app, most)
    return [row[0] for row in found]


class BlockedLane(NamedTuple):
    name: str
    blocker: str  # the id of the command that waits for a person: the head, or one below it
    behind: int


async def blocked_lanes(tx: Tx, app: str, most: int) -> list[BlockedLane]:
    """Those in which something waits, behind the oldest doubts and approvals."""
    blockers: dict[str, str] = {}
    for kind in ("doubts", "approvals"):
        oldest = (
            f"SELECT seq FROM semel_commands {_COMMANDS[kind]} ORDER BY seq LIMIT {MOST_COUNTED}"
        )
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
