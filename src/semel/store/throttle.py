"""The limits that hold across all workers: `concurrency`, `rate` and `pause_after`."""

import json
import logging
from collections.abc import Sequence

from semel.core.durations import Rate
from semel.core.record import Record
from semel.store import policy
from semel.store.database import Row, Tx

log = logging.getLogger("semel")

# Starts this close together are logged as one, at the later time. That errs on the slow side.
_SLICES_IN_A_PERIOD = 100
# How soon to look again when another worker is claiming the same action.
_ROW_HELD_SECONDS = 0.005
_ROW = (
    "SELECT unknowns_in_a_row, recent_starts, paused_at FROM semel_actions"
    " WHERE app = ? AND action = ?"
)


async def _locked_row(tx: Tx, app: str, action: str, lock: str = "FOR UPDATE") -> Row | None:
    """None only if `lock` skips a row that someone holds."""
    rows = await tx.rows(f"{_ROW} {lock}", app, action)
    if not rows and not await tx.rows(_ROW, app, action):
        await tx.run(
            "INSERT INTO semel_actions (app, action) VALUES (?, ?) ON CONFLICT DO NOTHING",
            *(app, action),
        )
    rows = rows or await tx.rows(f"{_ROW} {lock}", app, action)
    return rows[0] if rows else None


class Allowance:
    """How many attempts or checks of an action may begin now. Holds its row until the commit."""

    def __init__(self, app: str, action: str, concurrency: int | None, rate: Rate | None) -> None:
        self._app, self._action, self._concurrency, self._rate = app, action, concurrency, rate
        self._slices: list[list[float]] = []  # each: when it opened, its last start, how many
        self._now = 0.0
        self.opens_in: float | None = None  # seconds until the rate allows more, if it is spent
        self.check_ends_at: float | None = None  # when the first check under way is given up

    async def room(self, tx: Tx, wanted: int, *, for_checks: bool = False) -> int:
        # Waiting for the row would hold up the other actions in the same claim.
        row = await _locked_row(tx, self._app, self._action, "FOR UPDATE SKIP LOCKED")
        if row is None:
            self.opens_in = _ROW_HELD_SECONDS
            return 0
        _, recent, paused_at = row
        if paused_at is not None and not for_checks:  # since this transaction read the policy
            return 0
        if self._concurrency is not None:
            # A thread past its deadline keeps its place, but not from the check that asks about it.
            only_in_time = " AND state = 'running'" if for_checks else ""
            ((running, self.check_ends_at),) = await tx.rows(
                "SELECT count(*) + (SELECT count(*) FROM semel_commands /*by semel_live*/"
                f"  WHERE app = ? AND action = ? AND live = 1{only_in_time}), min(check_deadline)"
                " FROM semel_commands /*by semel_being_checked*/"
                " WHERE app = ? AND action = ? AND check_deadline > ?",
                *(self._app, self._action) * 2,
                await tx.now(),
            )
            wanted = min(wanted, self._concurrency - running)
        if self._rate is not None:
            self._now = await tx.now()  # afresh: another's start may be later than our stamp
            since = self._now - self._rate.per_seconds
            self._slices = [part for part in json.loads(recent or "[]") if part[1] > since]
            left = self._rate.starts - int(sum(part[2] for part in self._slices))
            if left <= 0:
                self.opens_in = self._slices[0][1] - since
            wanted = min(wanted, left)
        return max(wanted, 0)

    async def spend(self, tx: Tx, count: int) -> None:
        if self._rate is None or not count:
            return
        width = self._rate.per_seconds / _SLICES_IN_A_PERIOD
        if not self._slices or self._now - self._slices[-1][0] > width:
            self._slices.append([self._now, self._now, 0])
        self._slices[-1][1:] = self._now, self._slices[-1][2] + count
        await tx.run(
            "UPDATE semel_actions SET recent_starts = ? WHERE app = ? AND action = ?",
            *(json.dumps(self._slices), self._app, self._action),
        )


async def count_outcomes(tx: Tx, outcomes: Sequence[tuple[Record, bool]], now: float) -> bool:
    """Pause each action whose last `pause_after` outcomes were all unknown. Says if any was."""
    paused = False
    for app, action in sorted({(record.app, record.action) for record, _ in outcomes}):
        row = await _locked_row(tx, app, action)
        assert row is not None
        streak = before = row[0]
        for record, known in outcomes:
            if (record.app, record.action) != (app, action):
                continue
            streak = 0 if known else streak + 1
            if streak >= record.terms.pause_after:
                why = f"{streak} unknown outcomes in a row. The last: {record.reason}"
                if await policy.pause(tx, policy.Pause(app, action, now, "pause_after", why)):
                    paused = True
                    log.warning("%s is paused: %s", action, why, extra={"action": action})
        if streak != before:
            await tx.run(
                "UPDATE semel_actions SET unknowns_in_a_row = ? WHERE app = ? AND action = ?",
                *(streak, app, action),
            )
    return paused
