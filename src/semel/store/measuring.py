"""Counts for metrics. They read partial indexes and recent changes, never the finished past."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from semel.store.conditions import BY_STATE, DOUBT_MATTERS
from semel.store.database import Tx

# The `|| ''` leaves PostgreSQL no index but the one that is meant.
_OURS = "c.app || '' = ?"
_CHANGED = "semel_commands AS c /*by semel_by_change*/"
_SINCE = f"c.changed_at > ? AND c.changed_at < 1e11 AND {_OURS}"


class Group(NamedTuple):
    action: str  # as stored
    commands: int
    oldest: float


async def _groups(tx: Tx, index: str, where: str, since: str, *params: object) -> list[Group]:
    found = await tx.rows(
        f"SELECT action, count(*), min({since}) FROM semel_commands AS c /*by {index}*/"
        f" WHERE {where} GROUP BY action",
        *params,
    )
    return [Group(*row) for row in found]


async def due(tx: Tx, app: str, now: float) -> list[Group]:
    return await _groups(tx, "semel_due", "app = ? AND due_at <= ?", "due_at", app, now)


async def due_later(tx: Tx, app: str, now: float) -> list[Group]:
    return await _groups(tx, "semel_due", "app = ? AND due_at > ?", "due_at", app, now)


async def running(tx: Tx, app: str) -> list[Group]:
    where = "live = 1 AND app = ? AND state || '' = 'running'"
    return await _groups(tx, "semel_live", where, "began_at", app)


async def held(tx: Tx, app: str) -> list[Group]:
    return await _groups(tx, "semel_by_state", _in_state("held"), "changed_at", app)


async def in_doubt(tx: Tx, app: str) -> list[Group]:
    """Without those that ask for no attention."""
    where = f"{_in_state('in_doubt')} AND {DOUBT_MATTERS}"
    return await _groups(tx, "semel_by_state", where, "coalesce(began_at, changed_at)", app)


def _in_state(state: str) -> str:
    return f"{BY_STATE} AND state = '{state}' AND {_OURS}"


async def conflicts(tx: Tx, app: str) -> list[Group]:
    return await _groups(tx, "semel_conflicts", f"conflict = 1 AND {_OURS}", "changed_at", app)


async def queued_in_lanes(tx: Tx, app: str) -> int:
    count: int = await tx.value(
        "SELECT count(*) FROM semel_commands /*by semel_lane_queue*/"
        " WHERE lane_role = 'queued' AND app = ?",
        app,
    )
    return count


class Finished(NamedTuple):
    """Commands that are alike. A bucket is an index into the bounds, or one past them."""

    action: str
    recent: bool
    state: str
    bucket: int
    attempt_bucket: int | None  # None unless an attempt's own report made it succeed
    commands: int
    seconds: float
    attempt_seconds: float | None


def _bucket(seconds: str, bounds: Sequence[float]) -> str:
    steps = " ".join(f"WHEN {seconds} <= {bound} THEN {n}" for n, bound in enumerate(bounds))
    return f"CASE {steps} WHEN {seconds} IS NOT NULL THEN {len(bounds)} END"


async def finished(
    tx: Tx, app: str, after: float, recent_after: float, bounds: Sequence[float]
) -> list[Finished]:
    found = await tx.rows(
        f"SELECT action, recent, state, {_bucket('whole', bounds)}, {_bucket('own', bounds)},"
        " count(*), sum(whole), sum(own) FROM (SELECT action, state, finished_at > ? AS recent,"
        "  finished_at - created_at AS whole, CASE WHEN state = 'succeeded'"
        "  AND confirmed = 0"
        "  THEN finished_at - began_at END AS own"
        f"  FROM {_CHANGED} WHERE {_SINCE} AND finished_at > ?) AS c GROUP BY 1, 2, 3, 4, 5",
        *(recent_after, after, app, after),
    )
    return [Finished(*row) for row in found]


class Attempts(NamedTuple):
    action: str
    recent: bool
    event: str  # began or unknown
    attempts: int


async def attempts(tx: Tx, app: str, after: float, recent_after: float) -> list[Attempts]:
    """A command with no lines of history has been begun once at most."""
    found = await tx.rows(
        f"SELECT action, began_at > ?, 'began', count(*) FROM {_CHANGED}"
        f" WHERE {_SINCE} AND lines = 0 AND began_at > ? GROUP BY 1, 2"
        f" UNION ALL SELECT action, h.at > ?, h.event, count(*) FROM {_CHANGED}"
        f" CROSS JOIN semel_history AS h WHERE {_SINCE} AND lines > 0 AND h.command = c.id"
        " AND h.at > ? AND h.event IN ('began', 'unknown') GROUP BY 1, 2, 3",
        *(recent_after, after, app, after) * 2,
    )
    return [Attempts(*row) for row in found]
