"""Published plans, their schedules, their logs, and the last answers of option sources."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from semel.core.limits import cut_reason
from semel.kernel import BY_STATE, Batch, Tx

LOG_LINES_READ = 5_000
# Runs, teardowns and ticks share one action, since each action adds to every idle worker's poll.
PLAN_ACTION = "semel.plan"


class Published(NamedTuple):
    app: str
    name: str
    version: int
    starts_on: str | None
    ticked_at: float | None
    held: int
    definition: str

    @property
    def subject(self) -> str:
        return f"plan:{self.name}:{self.app}"


_SELECT = (
    "SELECT p.app, p.name, p.version, p.starts_on, p.ticked_at, p.held, v.definition"
    " FROM semel_plans AS p JOIN semel_plan_versions AS v"
    " ON v.app = p.app AND v.name = p.name AND v.version = p.version"
)


async def find(tx: Tx, app: str | None, name: str | None = None) -> list[Published]:
    where = "p.app = coalesce(?, p.app) AND p.name = coalesce(?, p.name)"
    found = await tx.rows(f"{_SELECT} WHERE {where} ORDER BY p.app, p.name", app, name)
    return [Published(*row) for row in found]


async def lock(tx: Tx, app: str, name: str) -> Published | None:
    await tx.lock([f"plan:{name}:{app}"])
    return next(iter(await find(tx, app, name)), None)


async def started_by(tx: Tx, app: str, event: str) -> list[str]:
    sql = "SELECT name FROM semel_plans WHERE app = ? AND starts_on = ? ORDER BY name"
    return [row[0] for row in await tx.rows(sql, app, event)]


async def save(tx: Tx, plan: Published) -> None:
    await tx.run(
        "INSERT INTO semel_plans VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (app, name) DO UPDATE"
        " SET version = excluded.version, starts_on = excluded.starts_on,"
        " ticked_at = excluded.ticked_at, held = excluded.held",
        *plan[:-1],
    )


async def add_version(tx: Tx, plan: Published, source: str) -> None:
    await tx.run(
        "INSERT INTO semel_plan_versions VALUES (?, ?, ?, ?, ?)",
        *(plan.app, plan.name, plan.version, plan.definition, source),
    )


async def version(tx: Tx, app: str, name: str, number: int) -> tuple[str, str]:
    """Its definition, and the text that it was published from."""
    found = await tx.rows(
        "SELECT definition, source FROM semel_plan_versions"
        " WHERE app = ? AND name = ? AND version = ?",
        *(app, name, number),
    )
    return found[0][0], found[0][1]


async def write_log(tx: Tx, subject: str, now: float, lines: Sequence[str]) -> None:
    """The caller holds the subject's lock."""
    if lines:
        last = await tx.value("SELECT max(line) FROM semel_plan_log WHERE subject = ?", subject)
        numbered = enumerate(lines, (last or 0) + 1)
        values = [(subject, number, now, cut_reason(words)) for number, words in numbered]
        await tx.run(
            "INSERT INTO semel_plan_log SELECT * FROM batch",
            batch=Batch("subject text, line int4, at float8, words text", values),
        )


async def read_log(tx: Tx, subject: str) -> list[tuple[float, str]]:
    found = await tx.rows(
        "SELECT at, words FROM semel_plan_log WHERE subject = ? ORDER BY line DESC LIMIT ?",
        *(subject, LOG_LINES_READ),
    )
    return [(at, words) for at, words in reversed(found)]


async def apps_with_work_due(tx: Tx, now: float) -> set[str]:
    """The apps with a tick, a run or a teardown that a worker could begin now."""
    found = await tx.rows(
        "SELECT DISTINCT app FROM semel_commands /*by semel_by_state*/"
        f" WHERE {BY_STATE} AND state = 'pending'"
        " AND action = ? AND due_at <= ?",
        *(PLAN_ACTION, now),
    )
    return {row[0] for row in found}


async def remember_options(tx: Tx, app: str, name: str, choices: str) -> None:
    await tx.run(
        "INSERT INTO semel_options VALUES (?, ?, ?)"
        " ON CONFLICT (app, name) DO UPDATE SET choices = excluded.choices",
        *(app, name, choices),
    )


async def recall_options(tx: Tx, app: str, name: str) -> str | None:
    sql = "SELECT choices FROM semel_options WHERE app = ? AND name = ?"
    choices: str | None = await tx.value(sql, app, name)
    return choices
