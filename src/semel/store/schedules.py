"""The rows of schedules, and the log of each."""

from __future__ import annotations

from dataclasses import astuple, dataclass, fields
from typing import NamedTuple

from semel.core.errors import NotAllowed
from semel.core.limits import cut_reason
from semel.core.record import Record
from semel.core.rule import State
from semel.store.database import Row, Tx
from semel.store.extensions import Extension, Transaction

ACTIVE, HELD, REMOVED = "active", "held", "removed"
LOG_LINES_KEPT = 1_000
TICK = "tick"  # in `Facts.door` of a tick


@dataclass(slots=True)
class Schedule:
    """The columns of `semel_schedules`, in order."""

    app: str
    name: str
    action: str
    args: str | None
    cron: str
    timezone: str
    grace: float
    missed: str
    overlap: str
    tick_action: str
    ticked_at: float = 0.0
    state: str = ACTIVE
    tick: str | None = None
    command: str | None = None


class LogLine(NamedTuple):
    at: float
    words: str
    cause: str | None = None
    ticks: int | None = None
    fire_time: float | None = None
    command: str | None = None


_NAMES = [field.name for field in fields(Schedule)]
_INSERT = f"INSERT INTO semel_schedules VALUES ({', '.join('?' * len(_NAMES))})"
_ONE = "app = ? AND name = ?"


async def find(
    tx: Tx, app: str | None, name: str | None = None, *, lock: bool = False
) -> list[Schedule]:
    """Those that were removed as well."""
    given = {column: value for column, value in (("app", app), ("name", name)) if value is not None}
    where = " AND ".join(["true", *(f"{column} = ?" for column in given)])
    sql = f"SELECT {', '.join(_NAMES)} FROM semel_schedules WHERE {where} ORDER BY app, name"
    found = await tx.rows(sql + " FOR UPDATE" * lock, *given.values())
    return [Schedule(*row) for row in found]


async def get(tx: Tx, app: str, name: str, *, lock: bool = False) -> Schedule | None:
    return next(iter(await find(tx, app, name, lock=lock)), None)


def _row(tx: Tx, schedule: Schedule) -> Row:
    return tx.protected("semel_schedules", _NAMES, astuple(schedule))


async def save(tx: Tx, schedule: Schedule) -> None:
    changes = ", ".join(f"{name} = excluded.{name}" for name in _NAMES[2:])
    await tx.run(f"{_INSERT} ON CONFLICT (app, name) DO UPDATE SET {changes}", *_row(tx, schedule))


async def insert_if_absent(tx: Tx, schedule: Schedule) -> None:
    await tx.run(f"{_INSERT} ON CONFLICT DO NOTHING", *_row(tx, schedule))


async def rename(tx: Tx, schedule: Schedule, name: str) -> None:
    """Move a locked schedule and its log. A removed one that had the name makes way."""
    for table in ("semel_schedules", "semel_schedule_log"):
        await tx.run(f"DELETE FROM {table} WHERE {_ONE}", schedule.app, name)
        await tx.run(f"UPDATE {table} SET name = ? WHERE {_ONE}", name, schedule.app, schedule.name)
    schedule.name = name


async def unfinished_ticks(tx: Tx, schedule: Schedule) -> list[str]:
    """Their ids, for a schedule that has its `tick_action` to itself."""
    found = await tx.rows(
        "SELECT id FROM semel_commands /*by semel_due*/"
        " WHERE app = ? AND action = ? AND due_at IS NOT NULL"
        " UNION SELECT id FROM semel_commands /*by semel_live*/"
        " WHERE app = ? AND action = ? AND live = 1",
        *(schedule.app, schedule.tick_action) * 2,
    )
    return [row[0] for row in found]


async def log(tx: Tx, schedule: Schedule, line: LogLine) -> None:
    """The caller holds the schedule's lock."""
    which = (schedule.app, schedule.name)
    last = await tx.value(f"SELECT max(line) FROM semel_schedule_log WHERE {_ONE}", *which) or 0
    await tx.run(
        "INSERT INTO semel_schedule_log VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        *(*which, last + 1, *line._replace(words=cut_reason(line.words))),
    )
    if last >= LOG_LINES_KEPT:
        sql = f"DELETE FROM semel_schedule_log WHERE {_ONE} AND line <= ?"
        await tx.run(sql, *which, last + 1 - LOG_LINES_KEPT)


async def read_log(
    tx: Tx, app: str, name: str, most: int = LOG_LINES_KEPT, *, missed: bool = False
) -> list[LogLine]:
    """The latest lines, oldest first. With `missed`, only those of ticks that started nothing."""
    found = await tx.rows(
        f"SELECT {', '.join(LogLine._fields)} FROM semel_schedule_log"
        f" WHERE {_ONE}{' AND cause IS NOT NULL' * missed} ORDER BY line DESC LIMIT ?",
        *(app, name, most),
    )
    return [LogLine(*row) for row in reversed(found)]


async def lost_ticks(tx: Tx, app: str, since: float, most: int) -> list[tuple[str, int, int]]:
    """The schedule, the line and the number of ticks, of each line about ticks that did nothing."""
    found = await tx.rows(
        "SELECT name, line, ticks FROM semel_schedule_log WHERE app = ? AND at >= ?"
        " AND cause IS NOT NULL ORDER BY at DESC LIMIT ?",
        *(app, since, most),
    )
    return [(name, line, ticks or 1) for name, line, ticks in found]


class SchedulesExtension(Extension[None]):
    async def on_restore(self, transaction: Transaction, actor: str) -> list[str]:
        """Hold every schedule, as its ticks may have fired in the time that the ledger has lost."""
        tx, held = transaction.tx, []
        for schedule in await find(tx, None, lock=True):
            if schedule.state == ACTIVE:
                schedule.state = HELD
                await save(tx, schedule)
                words = f"Held by {actor}, as the ledger was restored."
                await log(tx, schedule, LogLine(transaction.now, words))
            if schedule.state == HELD:
                held.append(schedule.name)
        if not held:
            return []
        return [f"Schedules held until `semel schedule release NAME`: {', '.join(held)}."]

    def check_retry(self, record: Record, *, corrected: bool) -> None:
        if TICK in record.facts.door and record.state == State.PENDING and not record.attempt:
            raise NotAllowed(
                f"{record.action} {record.key!r} cannot be retried: its schedule would fire "
                "before its time; submit the action under a key of your own instead"
            )

    def check_cancel(self, record: Record) -> None:
        if TICK in record.facts.door:
            raise NotAllowed(
                f"{record.action} {record.key!r} cannot be cancelled: its schedule would stop; "
                "hold the schedule instead"
            )
