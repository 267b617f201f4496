"""The rows of runs: where each stands in its plan. Steps' outcomes are in their commands."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass, fields
from typing import Any

from semel.core import budgets
from semel.core.costs import Cap
from semel.core.encrypted import PREFIX
from semel.core.erasure import ERASED
from semel.kernel import Tx

ACTOR_PREFIX = "run:"
PROBLEMS = "problems"  # the private member of `steps_text`


@dataclass(slots=True)
class RunRow:
    """The columns of `semel_runs`, in order, and then its plan's present name."""

    id: str
    app: str
    plan: str
    plan_version: int
    started_at: float
    teardown_command: str
    state: str = "running"  # or paused, completed, aborted, cancelled
    teardown: str = "waiting"  # then stopping, reverting, and stuck or done
    version: int = 1
    reason: str | None = None
    ended_at: float | None = None
    paused: int = 0  # by a person
    lacking: str | None = None  # the action that its next step needs and the app does not have
    phase: int = -1
    until_at: float | None = None  # only of a wait that began under format 4
    awaits: str | None = None
    awaits_where: str | None = None
    steps_text: str = "{}"
    events_text: str = "{}"
    called: str = ""

    @property
    def actor(self) -> str:
        return ACTOR_PREFIX + self.id


_NAMES = [field.name for field in fields(RunRow)][:-1]
_SELECT = (
    f"SELECT {', '.join(_NAMES)}, coalesce((SELECT n.name FROM semel_plan_names AS n"
    " WHERE n.app = semel_runs.app AND n.stored = plan ORDER BY n.version DESC LIMIT 1), plan)"
    " FROM semel_runs"
)
_OPEN = "FROM semel_runs WHERE app = ? AND teardown <> 'done'"
PAUSED = "FROM semel_runs /*by semel_runs_paused*/ WHERE state = 'paused' AND app = ?"


def caps(run: str, amounts: Mapping[str, float]) -> dict[str, Cap]:
    """The caps of a run's steps. One that they cannot afford is not accepted."""
    return budgets.scoped(budgets.scope_of(run), amounts, over=budgets.NOT_ACCEPTED, closed=True)


async def get(tx: Tx, run: str, *, lock: bool = False) -> RunRow | None:
    found = await tx.rows(f"{_SELECT} WHERE id = ?{' FOR UPDATE' if lock else ''}", run)
    return RunRow(*found[0]) if found else None


async def lock(tx: Tx, run: str | None) -> RunRow | None:
    """For a resource, which may have no run. Every writer locks the run before the resource."""
    return await get(tx, run, lock=True) if run else None


def _row(tx: Tx, run: RunRow) -> Sequence[object]:
    return tx.protected("semel_runs", _NAMES, astuple(run)[:-1])


def steps_text(memory: Mapping[str, Any]) -> str:
    """Without spaces, as an encrypted member is recognised by its exact form."""
    return json.dumps(memory, separators=(",", ":"))


async def scrub(tx: Tx, ids: list[str], quotes: Callable[[str | None], bool]) -> None:
    """Take out of these runs whatever quotes a command that is being erased."""
    for found in await tx.rows(f"{_SELECT} WHERE id IN (?*) ORDER BY id FOR UPDATE", ids):
        row = RunRow(*found)
        row.reason = ERASED if quotes(row.reason) else row.reason
        memory = json.loads(row.steps_text)
        if problems := memory.get(PROBLEMS):
            scrubbed = {name: ERASED if quotes(text) else text for name, text in problems.items()}
            memory[PROBLEMS] = {} if PREFIX in problems else scrubbed
        for step in memory.get("steps", {}).values():  # format 4 kept the text here
            step["problem"] = ERASED if quotes(step.get("problem")) else step.get("problem")
        row.steps_text = steps_text(memory)
        await update_locked(tx, row)
    sql = "SELECT subject, line, words FROM semel_plan_log WHERE subject IN (?*)"
    for run, line, words in await tx.rows(sql, ids):
        if quotes(words):
            sql = "UPDATE semel_plan_log SET words = ? WHERE subject = ? AND line = ?"
            await tx.run(sql, ERASED, run, line)


async def insert(tx: Tx, run: RunRow) -> None:
    sql = f"INSERT INTO semel_runs VALUES ({', '.join('?' * len(_NAMES))})"
    await tx.run(sql, *_row(tx, run))


async def update_locked(tx: Tx, run: RunRow) -> None:
    changes = ", ".join(f"{name} = ?" for name in _NAMES[1:])
    await tx.run(f"UPDATE semel_runs SET {changes} WHERE id = ?", *_row(tx, run)[1:], run.id)


async def newest(
    tx: Tx, app: str | None, plan: str | None, after: str | None, limit: int
) -> list[RunRow]:
    older = "(started_at, id) < (SELECT started_at, id FROM semel_runs WHERE id = ?)"
    asked = {"app = ?": app, "plan = ?": plan, older: after}
    given = {condition: value for condition, value in asked.items() if value is not None}
    where = " AND ".join(["true", *given])
    sql = f"{_SELECT} WHERE {where} ORDER BY started_at DESC, id DESC LIMIT ?"
    return [RunRow(*row) for row in await tx.rows(sql, *given.values(), limit)]


async def not_torn_down(tx: Tx) -> list[RunRow]:
    return [
        RunRow(*row) for row in await tx.rows(f"{_SELECT} WHERE teardown <> 'done' ORDER BY id")
    ]


async def paused(tx: Tx, app: str, most: int) -> list[str]:
    found = await tx.rows(f"SELECT id {PAUSED} ORDER BY started_at, id LIMIT ?", app, most)
    return [row[0] for row in found]


async def one_under_way(tx: Tx, app: str, plan: str) -> str | None:
    """A run that has not ended, or is still taking things down."""
    sql = f"SELECT id {_OPEN} AND plan = ? AND teardown <> 'stuck' LIMIT 1"
    run: str | None = await tx.value(sql, app, plan)
    return run


async def lacking_one_of(tx: Tx, app: str, actions: Sequence[str]) -> list[str]:
    found = await tx.rows(f"SELECT id {_OPEN} AND lacking IN (?*) ORDER BY id", app, list(actions))
    return [row[0] for row in found]


async def listening_for(tx: Tx, app: str, event: str) -> Sequence[Sequence[Any]]:
    """Each run's id, and the fields that the event must have."""
    sql = "SELECT id, awaits_where FROM semel_runs WHERE app = ? AND awaits = ? ORDER BY id"
    return await tx.rows(sql, app, event)


async def unstopped_commands(tx: Tx, actor: str) -> list[str]:
    """This actor's commands and their descendants that are running or could be retried."""
    found = await tx.rows(
        "WITH RECURSIVE family (id, action, state, live) AS ("
        "SELECT id, action, state, live FROM semel_commands /*by semel_by_actor*/ WHERE actor = ?"
        " UNION SELECT c.id, c.action, c.state, c.live"
        " FROM family JOIN semel_commands AS c /*by semel_by_parent*/ ON c.parent = family.id)"
        " SELECT id FROM family"
        " WHERE (live = 1 OR state <> 'succeeded') AND action NOT LIKE 'semel.%' ORDER BY id",
        actor,
    )
    return [row[0] for row in found]


async def of_command(tx: Tx, command: str, *, lock: bool = False) -> RunRow | None:
    """The run that a command acts for. A child may have an actor of its own."""
    found = await tx.rows(
        "WITH RECURSIVE line (parent, actor, height) AS ("
        "SELECT parent, actor, 0 FROM semel_commands WHERE id = ?"
        " UNION ALL SELECT c.parent, c.actor, line.height + 1"
        " FROM line JOIN semel_commands AS c ON c.id = line.parent)"
        " SELECT actor FROM line WHERE actor IS NOT NULL ORDER BY height DESC",
        command,
    )
    for (actor,) in found:
        if actor.startswith(ACTOR_PREFIX):
            if run := await get(tx, actor.removeprefix(ACTOR_PREFIX), lock=lock):
                return run
    return None


async def prune(tx: Tx, commands: list[str], *, forget: bool) -> list[str]:
    """Prune each finished run whose teardown is among these commands, and return their ids."""
    found = await tx.rows(
        "SELECT id FROM semel_runs WHERE teardown_command IN (?*) AND teardown = 'done'", commands
    )
    if not (ids := [row[0] for row in found]):
        return []
    if forget:
        await tx.run("DELETE FROM semel_runs WHERE id IN (?*)", ids)
        await tx.run("DELETE FROM semel_plan_log WHERE subject IN (?*)", ids)
    else:
        await tx.run("UPDATE semel_runs SET events_text = '{}' WHERE id IN (?*)", ids)
    return ids
