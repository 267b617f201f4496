"""Published plans, their names, their logs, and the last answers of option sources."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from semel.core.limits import cut_reason
from semel.kernel import BY_STATE, Batch, Tx, schedules

LOG_LINES_READ = 5_000
# Runs, teardowns and ticks share one action, since each action adds to every idle worker's poll.
PLAN_ACTION = "semel.plan"
SCHEDULE_PREFIX = "plan:"


class Published(NamedTuple):
    app: str
    name: str  # its first, under which its rows stay
    version: int
    starts_on: str | None
    definition: str
    retired: bool = False

    @property
    def subject(self) -> str:
        return f"plan:{self.name}:{self.app}"

    @property
    def called(self) -> str:
        """Its present name."""
        return str(json.loads(self.definition)["name"])

    @property
    def schedule_name(self) -> str:
        return SCHEDULE_PREFIX + self.called

    def schedule(self) -> schedules.Schedule | None:
        plan = json.loads(self.definition)
        if self.retired or not plan["schedule"]:
            return None
        starts = (self.app, self.schedule_name, PLAN_ACTION, json.dumps({"plan": plan["name"]}))
        how = {**plan["schedule"], "overlap": plan["overlap"], "tick_action": PLAN_ACTION}
        return schedules.Schedule(*starts, **how)


async def find(tx: Tx, app: str | None, name: str | None = None) -> list[Published]:
    """A plan is found by any name that it has had."""
    found = await tx.rows(
        "SELECT p.app, p.name, p.version, p.starts_on, v.definition, r.name IS NOT NULL"
        " FROM semel_plans AS p JOIN semel_plan_versions AS v"
        " ON v.app = p.app AND v.name = p.name AND v.version = p.version"
        " LEFT JOIN semel_retired_plans AS r ON r.app = p.app AND r.name = p.name"
        " WHERE p.app = coalesce(?, p.app) AND p.name = coalesce("
        "(SELECT stored FROM semel_plan_names AS n WHERE n.app = p.app AND n.name = ?), ?, p.name)"
        " ORDER BY p.app, p.name",
        *(app, name, name),
    )
    return [Published._make((*row[:-1], bool(row[-1]))) for row in found]


async def lock(tx: Tx, app: str, name: str) -> Published | None:
    for seen in await find(tx, app, name):
        await tx.lock([seen.subject])
        return (await find(tx, app, seen.name))[0]
    return None


async def started_by(tx: Tx, app: str, event: str) -> list[str]:
    sql = "SELECT name FROM semel_plans WHERE app = ? AND starts_on = ? ORDER BY name"
    return [row[0] for row in await tx.rows(sql, app, event)]


async def save(tx: Tx, plan: Published) -> None:
    await tx.run(
        "INSERT INTO semel_plans VALUES (?, ?, ?, ?, NULL, 0) ON CONFLICT (app, name) DO UPDATE"
        " SET version = excluded.version, starts_on = excluded.starts_on, ticked_at = NULL",
        *plan[:4],
    )
    await tx.run("DELETE FROM semel_retired_plans WHERE app = ? AND name = ?", *plan[:2])
    if plan.retired:
        await tx.run("INSERT INTO semel_retired_plans VALUES (?, ?)", *plan[:2])


async def add_name(tx: Tx, plan: Published) -> None:
    await tx.run(
        "INSERT INTO semel_plan_names VALUES (?, ?, ?, ?)"
        " ON CONFLICT (app, name) DO UPDATE SET version = excluded.version",
        *(plan.app, plan.called, plan.name, plan.version),
    )


async def with_own_schedule(tx: Tx) -> Sequence[Sequence[Any]]:
    """The plans whose schedules are in their own rows, as format 4 kept them."""
    sql = "SELECT app, name, ticked_at, held FROM semel_plans WHERE ticked_at IS NOT NULL"
    return await tx.rows(sql)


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
