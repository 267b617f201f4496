"""What alerts have told of, and those that have not got through."""

from __future__ import annotations

from collections.abc import Collection

from semel.kernel import BY_STATE, Batch, Tx

ALERT_ACTION = "semel.alert"

Told = dict[tuple[str, str], float]  # when, by kind and subject
_SUBJECTS = "kind text, subject text"


async def told(tx: Tx, app: str) -> Told:
    found = await tx.rows("SELECT kind, subject, at FROM semel_alerted WHERE app = ?", app)
    return {(kind, subject): at for kind, subject, at in found}


async def note_told(tx: Tx, app: str, subjects: Collection[tuple[str, str]], now: float) -> None:
    sql = "INSERT INTO semel_alerted SELECT ?, kind, subject, ? FROM batch"
    await tx.run(sql, app, now, batch=Batch(_SUBJECTS, list(subjects)))


async def forget_told(
    tx: Tx, app: str, subjects: Collection[tuple[str, str]], before: float
) -> None:
    await tx.run(
        "DELETE FROM semel_alerted WHERE app = ? AND at < ?"
        " AND (kind, subject) IN (SELECT kind, subject FROM batch)",
        *(app, before),
        batch=Batch(_SUBJECTS, list(subjects)),
    )


async def undelivered(tx: Tx, app: str | None) -> int:
    """Those that have been tried, and are still to be delivered or have been given up."""
    return int(
        await tx.value(
            f"SELECT count(*) FROM semel_commands /*by semel_by_state*/ WHERE {BY_STATE}"
            " AND state IN ('pending', 'in_doubt', 'failed') AND action = ? AND attempt > 0"
            " AND args IS NOT NULL AND app = coalesce(?, app)",
            *(ALERT_ACTION, app),
        )
    )
