"""Pausing an action whose outcomes keep being unknown: `pause_after`."""

import logging
from collections.abc import Sequence

from semel.core.record import Record
from semel.store import policy
from semel.store.database import Tx

log = logging.getLogger("semel")

_STREAK = "SELECT unknowns_in_a_row FROM semel_actions WHERE app = ? AND action = ? FOR UPDATE"


async def _locked_streak(tx: Tx, app: str, action: str) -> int:
    if (streak := await tx.value(_STREAK, app, action)) is None:
        sql = "INSERT INTO semel_actions (app, action) VALUES (?, ?) ON CONFLICT DO NOTHING"
        await tx.run(sql, app, action)
        streak = await tx.value(_STREAK, app, action)
    return int(streak)


async def count_outcomes(tx: Tx, outcomes: Sequence[tuple[Record, bool]], now: float) -> bool:
    """Pause each action whose last `pause_after` outcomes were all unknown. Says if any was."""
    paused = False
    for app, action in sorted({(record.app, record.action) for record, _ in outcomes}):
        streak = before = await _locked_streak(tx, app, action)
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
