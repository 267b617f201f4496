"""One run, locked for the length of a transaction.

A run and its teardown are workflows, and each pass of one is a single transaction: it reads the
commands that it waits for, accepts the next, records its choices and parks itself. So a crash
leaves no pass half done, and no control or event can slip in between deciding and parking.
"""

from __future__ import annotations

import contextlib
import dataclasses
import json
from collections.abc import AsyncIterator, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from semel.core import approval, decisions, identity
from semel.core.encrypted import PLACEHOLDER, PREFIX, is_encrypted
from semel.core.errors import NotFound
from semel.core.intake import Draft, silent_record
from semel.core.limits import cut_reason, storable
from semel.core.payload import Payload
from semel.core.record import Record
from semel.kernel import Session, Tx
from semel.plans.declarations import PLAN_DECLARATION
from semel.plans.extension import NOT_CANCELLABLE
from semel.plans.model import Plan, stored_plan
from semel.plans.tables import plans, runs
from semel.plans.tables.plans import PLAN_ACTION, Published
from semel.plans.tables.runs import ACTOR_PREFIX, RunRow


@dataclass
class ReachedStep:
    """A step that the run has come to."""

    command: str | None = None
    cost: dict[str, float] = field(default_factory=dict)
    risk: str = "change"
    problem: str | None = None  # why it has no command, or was given up
    outcome: str | None = None  # succeeded or skipped, once the run has moved past it


def steps_in(row: RunRow) -> dict[str, ReachedStep]:
    memory = json.loads(row.steps_text)
    entries = {name: ReachedStep(**entry) for name, entry in memory.get("steps", {}).items()}
    for name, entry in entries.items():
        entry.problem = entry.problem and memory.get(runs.PROBLEMS, {}).get(name, entry.problem)
    return entries


def skipped(entries: Mapping[str, ReachedStep]) -> list[str]:
    return [name for name, entry in entries.items() if entry.outcome == "skipped"]


def completion(entries: Mapping[str, ReachedStep]) -> str:
    """The reason of a run that has come to its end."""
    if not (names := skipped(entries)):
        return "Completed."
    causes = (f"{name} ({(entries[name].problem or 'skipped').rstrip('.')})" for name in names)
    count = f"{len(names)} step{'s' * (len(names) > 1)}"
    return cut_reason(f"Partly completed, without {count}: {'; '.join(causes)}.")


class Run:
    def __init__(self, row: RunRow, plan: Plan) -> None:
        self.row = row
        self.plan = plan
        self.actor = row.actor
        self._memory = memory = json.loads(row.steps_text)
        self.entries = steps_in(row)
        self.steered: int = memory.get("steered", 0)  # its version after a person's last control
        # For `log_once`: the last occasion on which each subject was logged.
        self._logged: dict[str, str] = dict(memory.get("told", {}))
        # The events it has received, by phase, or under "" for the one that started the run.
        # Each is the text of a payload and the paths of its secrets.
        # A process without the ledger's keys only steers the run, and needs none of them.
        self._lacks_key = is_encrypted(row.events_text)
        self.events: dict[str, Any] = {} if self._lacks_key else json.loads(row.events_text)
        self._as_read = dataclasses.replace(row)
        self._lines: list[str] = []

    @classmethod
    async def read(cls, tx: Tx, app: str | None, run: str, *, lock: bool = False) -> Run:
        row = await runs.get(tx, storable(run), lock=lock)
        if row is None or app not in (None, row.app):
            raise NotFound(f"there is no run with the id {run!r:.80}")
        definition, _ = await plans.version(tx, row.app, row.plan, row.plan_version)
        return cls(row, stored_plan(definition))

    def log(self, text: str) -> None:
        self._lines.append(text)

    def log_once(self, about: str, occasion: object, text: str) -> None:
        if self._logged.get(about) != str(occasion):
            self._logged[about] = str(occasion)
            self.log(text)

    @property
    def until(self) -> str:
        """The name of the present phase's timer in the kernel, and of the signal that ends it."""
        return f"until/{self.plan.phases[self.row.phase].name}"

    def commands(self) -> list[str]:
        return [entry.command for entry in self.entries.values() if entry.command]

    def end(self, state: str, reason: str, now: float) -> None:
        row = self.row
        row.state, row.reason, row.ended_at = state, cut_reason(reason), now
        row.awaits = row.awaits_where = row.until_at = row.lacking = None
        # The log has given the cause of each skipped step already.
        self.log(reason.partition(":")[0].rstrip(".") + "." if state == "completed" else reason)

    def has_changed(self) -> bool:
        return bool(self._lines) or self.row != self._as_read

    def _remembered(self) -> dict[str, Any]:
        """A problem may quote an error, so its text is kept apart, where it is encrypted."""
        steps = {name: dict(vars(entry)) for name, entry in self.entries.items()}
        problems = self._memory.get(runs.PROBLEMS, {})
        if PREFIX not in problems:  # or else this process cannot read them, and leaves them be
            problems = {name: step["problem"] for name, step in steps.items() if step["problem"]}
            for name in problems:
                steps[name]["problem"] = PLACEHOLDER
        optional = {"steered": self.steered, runs.PROBLEMS: problems}
        return {"steps": steps, "told": self._logged} | {n: v for n, v in optional.items() if v}

    async def save(self, session: Session) -> None:
        row = self.row
        if (memory := self._remembered()) != self._memory:
            row.steps_text = runs.steps_text(memory)
        if not self._lacks_key:
            row.events_text = json.dumps(self.events)
        if row != self._as_read:
            row.version += 1
            await runs.update_locked(session.tx, row)
        await plans.write_log(session.tx, row.id, session.now, self._lines)


@contextlib.asynccontextmanager
async def locked(session: Session, app: str | None, run_id: str) -> AsyncIterator[Run]:
    run = await Run.read(session.tx, app, run_id, lock=True)
    yield run
    await run.save(session)


def plan_command(session: Session, app: str, key: str, **args: Any) -> Draft:
    payload = Payload(json.dumps(args))
    return Draft(session.host.new_id(), app, PLAN_ACTION, key, payload, PLAN_DECLARATION.terms)


async def accept_without_hooks(session: Session, draft: Draft, by: str | None = None) -> Record:
    """Users' hooks are about their own actions, not about the machinery of plans."""
    record = silent_record(draft, session.now)
    approval.add_requesters(record, [by])
    return (await session.insert([record]))[0]


def draft(session: Session, plan: Published, cause: str, key: str) -> Draft:
    """A run's workflow, keyed by what caused it."""
    run_id, key = session.host.new_id(), identity.child_key(plan.name, key, cause)
    made = plan_command(session, plan.app, key, part="run", of=run_id, plan=plan.name)
    made.id, made.actor = run_id, ACTOR_PREFIX + run_id
    return made


async def start(
    session: Session,
    plan: Published,
    workflow: Draft,
    why: str,
    event: Payload | None = None,
    by: str | None = None,
) -> Record:
    """The workflow under the draft's key. If that is new, its run begins, and `by` requested it."""
    if (holder := await accept_without_hooks(session, workflow, by)).id == workflow.id:
        await begin(session, plan, holder.id, why, event)
    return holder


async def begin(
    session: Session, plan: Published, run_id: str, why: str, event: Payload | None = None
) -> None:
    """Write a run's row, and accept its teardown."""
    teardown = plan_command(session, plan.app, f"teardown/{run_id}", part="teardown", of=run_id)
    teardown.actor = ACTOR_PREFIX + run_id
    teardown.door = {
        NOT_CANCELLABLE: "it takes down what its run put up; cancel the run or one revert"
    }
    await accept_without_hooks(session, teardown)
    row = RunRow(run_id, plan.app, plan.name, plan.version, session.now, teardown.id)
    row.events_text = json.dumps({"": event[:2]} if event else {})
    await runs.insert(session.tx, row)
    line = f"Started {why}, with version {plan.version} of {plan.called}."
    await plans.write_log(session.tx, run_id, session.now, [line])


async def under_way(tx: Tx, plan: Published) -> str | None:
    other = await runs.one_under_way(tx, plan.app, plan.name)
    return other and f"the run {other}"


async def start_unattended(
    session: Session, plan: Published, workflow: Draft, why: str, event: Payload | None = None
) -> Record:
    """Start a run for a tick or an event. The caller holds the plan's lock."""
    holder = await start(session, plan, workflow, why, event)
    verb = "Started" if holder.id == workflow.id else "Had already started"
    line = f"{verb} the run {holder.id} {why}."
    await plans.write_log(session.tx, plan.subject, session.now, [line])
    return holder


def close(records: Iterable[Record], by: decisions.Signature, now: float) -> None:
    """Rule out any further attempt. A later retry would act outside the budget and the teardown."""
    for record in records:
        decisions.make_final(record, "Its run has moved on, so it is final.", by, now)


async def stop_steps(session: Session, run: Run) -> None:
    """Stop every command that acts for the run: its steps and their descendants."""
    found = await session.load(await runs.unstopped_commands(session.tx, run.actor))
    close(
        found.values(), decisions.Signature(run.actor, f"its run is {run.row.state}"), session.now
    )
