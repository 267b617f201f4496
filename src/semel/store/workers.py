"""Workers' heartbeats and leases, judged by the database's clock."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import NamedTuple

from semel.store import marks
from semel.store.database import Tx

_KEEP_DEPARTED_SECONDS = 86_400.0
_LATE_CLAIM_SECONDS = 60.0  # a claim that waited for the ledger may be later than its lease


class Beat(NamedTuple):
    id: str
    app: str
    state: str  # active, leaving or left
    version: str
    actions: Sequence[str]  # by their stored names
    running: int
    capacity: int


class WorkerInfo(NamedTuple):
    id: str
    app: str
    state: str
    version: str
    actions: Sequence[str]
    running: int
    capacity: int
    started_at: float
    seen_at: float
    lease_until: float
    dead_at: float | None  # when its death was proven
    alive: bool  # it holds its lease

    def serves(self, action: str) -> bool:
        return self.alive and self.state == "active" and action in self.actions


class LiveAttempt(NamedTuple):
    """An attempt whose handler may be running, and what is known of its worker."""

    command: str
    action: str
    attempt_id: str
    state: str
    version: int
    deadline: float | None
    worker: str
    lease_until: float | None  # None if the worker's record is gone
    dead_at: float | None


async def renew(tx: Tx, beat: Beat, lease_seconds: float) -> str:
    """Returns the worker's state, which is `leaving` if an operator has asked it to drain."""
    now = await tx.now()
    rows = await tx.rows(
        "INSERT INTO semel_workers VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL)"
        " ON CONFLICT (id) DO UPDATE SET actions = excluded.actions, running = excluded.running,"
        " seen_at = excluded.seen_at, lease_until = excluded.lease_until, state = CASE"
        " WHEN excluded.state = 'active' OR semel_workers.state = 'left' THEN semel_workers.state"
        " ELSE excluded.state END RETURNING state",
        *beat._replace(actions=json.dumps(beat.actions)),
        *(now, now, now + lease_seconds),
    )
    return str(rows[0][0])


async def ask_to_leave_if_active(tx: Tx, worker: str) -> bool:
    return bool(
        await tx.run(
            "UPDATE semel_workers SET state = 'leaving' WHERE id = ? AND state = 'active'", worker
        )
    )


async def mark_dead(tx: Tx, worker: str, now: float) -> None:
    await tx.run(
        "UPDATE semel_workers SET dead_at = ? WHERE id = ? AND dead_at IS NULL", now, worker
    )


async def forget_departed(tx: Tx, now: float) -> None:
    if gone := await tx.rows(
        "DELETE FROM semel_workers WHERE lease_until < ? RETURNING id, lease_until",
        now - _KEEP_DEPARTED_SECONDS,
    ):
        await tx.run("DELETE FROM semel_marks WHERE worker IN (?*)", [row[0] for row in gone])
        await marks.void_until(tx, max(row[1] for row in gone) + _LATE_CLAIM_SECONDS)


async def read_all(tx: Tx, app: str | None = None) -> list[WorkerInfo]:
    now = await tx.now()
    found = []
    for row in await tx.rows(
        "SELECT id, app, state, version, actions, running, capacity, started_at, seen_at,"
        " lease_until, dead_at FROM semel_workers WHERE app = coalesce(?, app) ORDER BY started_at",
        app,
    ):
        info = WorkerInfo._make((*row, False))
        alive = info.lease_until > now and info.dead_at is None and info.state != "left"
        found.append(info._replace(actions=json.loads(row[4]), alive=alive))
    return found


async def unproven(tx: Tx, app: str) -> dict[str, float]:
    """Workers that have neither left nor been proven dead, each with the end of its lease."""
    rows = await tx.rows(
        "SELECT id, lease_until FROM semel_workers"
        " WHERE app = ? AND state <> 'left' AND dead_at IS NULL",
        app,
    )
    return {row[0]: row[1] for row in rows}


_LIVE = (
    "SELECT c.id, c.action, c.attempt_id, c.state, c.version, c.deadline, c.worker,"
    " w.lease_until, w.dead_at FROM semel_commands AS c /*by {index}*/"
    " LEFT JOIN semel_workers AS w ON w.id = c.worker WHERE c.live = 1 AND {condition}"
)


async def live_attempts(tx: Tx, app: str) -> list[LiveAttempt]:
    sql = _LIVE.format(index="semel_live", condition="c.app = ?")
    return [LiveAttempt(*row) for row in await tx.rows(sql, app)]


async def live_attempt(tx: Tx, command: str) -> LiveAttempt | None:
    rows = await tx.rows(_LIVE.format(index="semel_by_id", condition="c.id = ?"), command)
    return LiveAttempt(*rows[0]) if rows else None
