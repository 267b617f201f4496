"""Reads the ledger after every commit, in a transaction and with SQL of its own."""

from __future__ import annotations

import functools
import json
import re
from typing import TYPE_CHECKING, Any, NamedTuple

from simulation.process import EPOCH

if TYPE_CHECKING:
    from simulation.world import World

FINISHED = ("succeeded", "failed", "cancelled")
DID_NOT_HAPPEN = ("failed", "cancelled")

_facts = functools.lru_cache(256)(json.loads)


@functools.cache
def _tables_written_by(sql: str) -> list[str]:
    return re.findall(r"\b(?:INTO|UPDATE|DELETE FROM)\s+(semel_\w+)", sql)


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
        return _facts(self.facts_text).get(name) if self.facts_text else None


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
        self._kept: dict[str, dict[tuple[Any, ...], Any]] = {}  # what was read, by table
        self._by_id: dict[type, tuple[list[Any], dict[str, Any]]] = {}

    def _read(self, columns: tuple[str, ...], rest: str) -> list[Any]:
        connection = self._world.file.lend(self)
        try:
            return connection.execute(f"SELECT {', '.join(columns)} FROM {rest}").fetchall()
        finally:
            self._world.file.take_back(connection, self)

    def select(self, columns: tuple[str, ...], rest: str) -> list[Any]:
        """From one table, which `rest` begins with. It is read again once it has been written."""
        kept = self._kept.setdefault(rest.partition(" ")[0], {})
        if (columns, rest) not in kept:
            kept[columns, rest] = self._read(columns, rest)
        return kept[columns, rest]

    def look(self, statements: set[str]) -> None:
        """After a commit of these statements."""
        world = self._world
        for sql in statements:
            for table in _tables_written_by(sql):
                self._kept.pop(table, None)
        for worker, until in self.select(("id", "lease_until"), "semel_workers"):
            world.processes[worker.partition("-")[0]].hear_of_lease(until - EPOCH)
        changes = [] if "semel_commands" in self._kept else self._changes_of_commands()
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

    def _changes_of_commands(self) -> list[tuple[Row | None, Row]]:
        found = self.select(Row._fields, "semel_commands ORDER BY seq")
        changes = [(self.rows.get(r[0]), Row(*r)) for r in found if self.rows.get(r[0]) != r]
        for _, row in changes:
            self.rows[row.id] = self.by_key[row.action, row.key] = row
        if len(found) != len(self.rows):
            self._world.fail("nothing is lost", "a command has left the ledger")
        if len(found) != len(self.by_key):
            self._world.fail("same key, same answer", "two commands have one key")
        return changes

    def by_id(self, kind: Any, table: str) -> dict[str, Any]:
        found = self.select(kind._fields, f"{table} ORDER BY id")
        if self._by_id.get(kind, (None,))[0] is not found:
            self._by_id[kind] = found, {row[0]: tuple.__new__(kind, row) for row in found}
        return self._by_id[kind][1]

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
        for table, kept in self._kept.items():
            if any(self._read(*query) != rows for query, rows in kept.items()):
                self._world.fail("no internal error", f"the witness missed a write to {table}")
