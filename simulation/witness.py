"""Reads the ledger after every commit, through a connection and with SQL of its own."""

from __future__ import annotations

import json
import sqlite3
from typing import TYPE_CHECKING, Any, NamedTuple

from simulation.process import EPOCH

if TYPE_CHECKING:
    from simulation.world import World

FINISHED = ("succeeded", "failed", "cancelled")
DID_NOT_HAPPEN = ("failed", "cancelled")


class Row(NamedTuple):
    id: str
    seq: int
    action: str
    key: str
    state: str
    version: int
    attempt: int
    live: int
    args: str
    result: str | None
    lane: str | None
    parent: str | None
    actor: str | None
    conflict: int
    created_at: float
    began_at: float | None
    reason: str | None
    facts_text: str | None

    def __str__(self) -> str:
        return f"{self.action} {self.key!r}"

    def fact(self, name: str) -> Any:
        return json.loads(self.facts_text or "{}").get(name)


class RunRow(NamedTuple):
    id: str
    state: str
    teardown: str
    paused: int
    version: int
    steps_text: str

    @property
    def open_steps(self) -> dict[str, str | None]:
        """The steps that it has come to and not moved past, each with its command's id."""
        steps = json.loads(self.steps_text).get("steps", {})
        return {name: step["command"] for name, step in steps.items() if not step["outcome"]}


class ResourceRow(NamedTuple):
    id: str
    ref: str
    run: str | None
    command: str
    ordinal: int
    state: str
    version: int
    revert_command: str | None


class ScheduleRow(NamedTuple):
    name: str
    cron: str
    grace: float
    ticked_at: float
    state: str

    def ticks_until(self, end: float) -> int:
        seconds = int(self.cron.split()[0].removeprefix("*/"))
        return int(end // seconds - self.ticked_at // seconds)


class Witness:
    def __init__(self, world: World) -> None:
        self.rows: dict[str, Row] = {}
        self.by_key: dict[tuple[str, str], Row] = {}
        self.runs: dict[str, RunRow] = {}
        self.resources: dict[str, ResourceRow] = {}
        self.paused: list[str] = []
        self._world = world
        self._connection: sqlite3.Connection | None = None

    def select(self, columns: Any, rest: str) -> list[Any]:
        self._connection = self._connection or sqlite3.connect(self._world.path)
        return self._connection.execute(f"SELECT {', '.join(columns)} FROM {rest}").fetchall()

    def look(self) -> None:
        world = self._world
        for worker, until in self.select(("id", "lease_until"), "semel_workers"):
            world.processes[worker.partition("-")[0]].hear_of_lease(until - EPOCH)
        found = self.select(Row._fields, "semel_commands ORDER BY seq")
        changes = [(self.rows.get(r[0]), Row(*r)) for r in found if self.rows.get(r[0]) != r]
        for _, row in changes:
            self.rows[row.id] = self.by_key[row.action, row.key] = row
        if len(found) != len(self.rows):
            world.fail("nothing is lost", "a command has left the ledger")
        if len(found) != len(self.by_key):
            world.fail("same key, same answer", "two commands have one key")
        was_paused = self.paused
        paused = self.select(("action",), "semel_actions WHERE paused_at IS NOT NULL")
        self.paused = [action for (action,) in paused]
        world.auditor.commit(changes, was_paused)
        world.control_auditor.commit(changes)
        world.undo_auditor.commit(changes)
        for _, row in changes:
            world.operator.see_change(row)
        if world.scenario.itinerary:
            timers = self.select(("workflow", "question", "ends_at"), "semel_timers")
            world.wait_auditor.commit(changes, timers)
        if world.scenario.schedule:
            found = self.select(ScheduleRow._fields, "semel_schedules WHERE name NOT LIKE 'plan:%'")
            world.schedule_auditor.commit(changes, [ScheduleRow(*row) for row in found])
        if world.scenario.plan:
            runs, resources = self.runs, self.resources
            self.runs = self.by_id(RunRow, "semel_runs")
            self.resources = self.by_id(ResourceRow, "semel_resources")
            world.plan_auditor.commit(changes, runs, resources)

    def by_id(self, kind: Any, table: str) -> dict[str, Any]:
        return {row[0]: kind(*row) for row in self.select(kind._fields, f"{table} ORDER BY id")}

    def children(self, parent: Row) -> dict[str, Row]:
        """By the names that their workflow gave them."""
        found = [row for row in self.rows.values() if row.parent == parent.id]
        return {row.key.rpartition("/")[2]: row for row in found}

    def history(self) -> dict[str, list[str]]:
        """The events of each command that has any written out."""
        events: dict[str, list[str]] = {}
        for command, event in self.select(("command", "event"), "semel_history"):
            events.setdefault(command, []).append(event)
        return events

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
