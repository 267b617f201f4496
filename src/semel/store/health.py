"""The doctor's counts of commands that are stuck."""

from __future__ import annotations

from typing import NamedTuple

from semel.core.identity import UNDO_PREFIX
from semel.store.attention import FAILED_UNDOS
from semel.store.conditions import BY_STATE, DOUBT_MATTERS
from semel.store.database import Tx
from semel.store.diverged import DIVERGED

_UNSETTLED = f"/*by semel_by_state*/ WHERE {BY_STATE}"


class Tally(NamedTuple):
    app: str
    name: str  # of an action as stored, or of a lane
    commands: int


async def _by_action(tx: Tx, where: str, app: str | None, *params: object) -> list[Tally]:
    found = await tx.rows(
        f"SELECT app, action, count(*) FROM semel_commands {where} AND app = coalesce(?, app)"
        " GROUP BY app, action ORDER BY count(*) DESC, app, action",
        *(*params, app),
    )
    return [Tally(*row) for row in found]


async def every_action(tx: Tx, app: str | None) -> list[Tally]:
    return await _by_action(tx, "WHERE true", app)


async def unfinished(tx: Tx, app: str | None) -> list[Tally]:
    return await _by_action(tx, f"{_UNSETTLED} AND state IN ('pending', 'held', 'in_doubt')", app)


async def unfinished_ids(tx: Tx, app: str) -> list[str]:
    """Oldest first."""
    found = await tx.rows(
        f"SELECT seq, id FROM semel_commands {_UNSETTLED} AND state IN ('pending', 'held')"
        " AND app = ? UNION ALL SELECT seq, id FROM semel_commands /*by semel_live*/"
        " WHERE live = 1 AND state = 'running' AND app = ? ORDER BY 1",
        *(app, app),
    )
    return [row[1] for row in found]


async def diverged(tx: Tx, app: str | None) -> list[Tally]:
    return await _by_action(tx, DIVERGED, app)


async def pending(tx: Tx, app: str | None) -> list[Tally]:
    return await _by_action(tx, f"{_UNSETTLED} AND state = 'pending'", app)


async def undecodable(tx: Tx, app: str | None) -> list[Tally]:
    where = f"{_UNSETTLED} AND finished_at IS NULL AND set_aside = 1"
    running = "/*by semel_live*/ WHERE live = 1 AND state = 'running' AND set_aside = 1"
    return await _by_action(tx, where, app) + await _by_action(tx, running, app)


async def abandoned(tx: Tx, app: str | None, now: float) -> list[Tally]:
    """Running by the ledger's account, on a worker that is gone."""
    where = (
        "/*by semel_live*/ WHERE live = 1 AND state = 'running' AND worker NOT IN"
        " (SELECT id FROM semel_workers WHERE lease_until > ? AND dead_at IS NULL)"
    )
    return await _by_action(tx, where, app, now)


async def doubts(tx: Tx, app: str | None, begun_before: float) -> list[Tally]:
    """Without those that ask for no attention."""
    where = (
        f"{_UNSETTLED} AND state = 'in_doubt' AND coalesce(began_at, changed_at) <= ?"
        f" AND {DOUBT_MATTERS}"
    )
    return await _by_action(tx, where, app, begun_before)


async def conflicts(tx: Tx, app: str | None) -> list[Tally]:
    return await _by_action(tx, "/*by semel_conflicts*/ WHERE conflict = 1", app)


async def failed_undos(tx: Tx, app: str | None) -> list[Tally]:
    return await _by_action(tx, FAILED_UNDOS, app)


async def doubted_undos(tx: Tx, app: str | None) -> list[Tally]:
    doubted = await _by_action(tx, f"{_UNSETTLED} AND state = 'in_doubt'", app)
    return [tally for tally in doubted if tally.name.startswith(UNDO_PREFIX)]


async def blocked_lanes(tx: Tx, app: str | None) -> list[Tally]:
    """Lanes whose heads wait for a person, each with the number of commands behind."""
    found = await tx.rows(
        "SELECT app, lane, (SELECT count(*) FROM semel_commands AS q /*by semel_lane_queue*/"
        "  WHERE q.app = h.app AND q.lane = h.lane AND q.lane_role = 'queued') AS behind"
        " FROM semel_commands AS h /*by semel_lane_head*/ WHERE lane_role = 'head'"
        " AND app = coalesce(?, app) AND (state IN ('in_doubt', 'held') OR state = 'pending'"
        "  AND code IS NOT NULL AND parked = 1 OR state = 'pending'"
        "  AND EXISTS (SELECT 1 FROM semel_commands AS c /*by semel_by_parent*/"
        "   WHERE c.parent = h.id AND c.state IN ('in_doubt', 'held')"
        "   AND h.parked = 1))"
        " ORDER BY behind DESC, app, lane",
        app,
    )
    return [Tally(*row) for row in found]
