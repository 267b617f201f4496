"""The runs of plans as JSON, with secrets masked. Every face shows these."""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from typing import Any

from semel import kernel
from semel.core import amounts
from semel.core.command import moment
from semel.core.record import Record
from semel.core.rule import DID_NOT_HAPPEN
from semel.kernel import Engine, Tx
from semel.plans.model import Step
from semel.plans.run import ReachedStep, Run, completion, skipped, steps_in
from semel.plans.tables import plans
from semel.plans.tables.runs import RunRow
from semel.resources import tables as resources
from semel.resources.views import resource_list, why

Json = dict[str, Any]

RESOURCE_STATES = resources.STATES


def drives_a_plan(record: Record) -> bool:
    """Whether it is a plan's own command, such as a run or a tick, and not one of the steps."""
    return record.action == plans.PLAN_ACTION


def _when(seconds: float | None) -> str | None:
    return None if seconds is None else moment(seconds).isoformat()


async def log_of(tx: Tx, subject: str, more: Sequence[tuple[float, str]] = ()) -> list[Json]:
    lines = heapq.merge(await plans.read_log(tx, subject), more, key=lambda line: line[0])
    return [{"at": _when(at), "text": words} for at, words in lines]


def run_summary(row: RunRow) -> Json:
    entries = steps_in(row)
    return {
        "id": row.id,
        "app": row.app,
        "plan": row.called,
        "planVersion": row.plan_version,
        "state": row.state,
        "stateVersion": row.version,
        # Format 4 stored "Completed." whatever was skipped.
        "reason": completion(entries) if row.state == "completed" else row.reason,
        "skippedSteps": skipped(entries),
        "teardown": row.teardown,
        "startedAt": _when(row.started_at),
        "endedAt": _when(row.ended_at),
    }


async def run(engine: Engine, id: str) -> Json:
    """The run as `app.plans.run` gives it, with `pausedByHand` as well."""
    return await engine.ledger.read(lambda tx: run_in(tx, engine.registry.name, id))


async def run_in(tx: Tx, app: str, run_id: str) -> Json:
    run = await Run.read(tx, app, run_id)
    return {**await run_in_full(tx, run), "pausedByHand": bool(run.row.paused)}


async def run_in_full(tx: Tx, run: Run) -> Json:
    records = {record.id: record for record in await kernel.commands_by_id(tx, run.commands())}
    fleet = await kernel.read_workers(tx, run.row.app)
    charged = {budget for entry in run.entries.values() for budget in entry.cost}

    def shown(name: str, step: Step) -> Json:
        entry = run.entries.get(name, ReachedStep())
        record = records.get(entry.command or "")
        state = record.state if record else "refused" if entry.problem else entry.outcome
        return {
            "name": name,
            "action": step.action,
            "state": state or "not_started",
            "skipped": entry.outcome == "skipped",
            "reason": why(record, fleet) if record else entry.problem,
            "command": entry.command,
            "cost": entry.cost,
        }

    phases: list[Json] = [
        {
            "name": phase.name,
            "current": index == run.row.phase,
            "steps": [shown(name, step) for name, step in phase.named_steps().items()],
        }
        for index, phase in enumerate(run.plan.phases)
    ]
    summary = run_summary(run.row)
    for step in (step for phase in phases for step in phase["steps"]):
        if run.row.state == "running" and step["state"] in ("pending", "held") and step["reason"]:
            summary["reason"] = f"Step {step['name']} ({step['action']}) waits: {step['reason']}"
    return {
        **summary,
        "actor": run.actor,
        "phases": phases,
        "budgets": {
            name: {"used": _used(run, name, records), "cap": amounts.plain(cap)}
            for name, cap in run.plan.budgets.items()
            if cap or name in charged
        },
        "resources": await resource_list(tx, await resources.of_run(tx, run.row.id)),
        "log": await log_of(tx, run.row.id),
    }


def _used(run: Run, budget: str, records: dict[str, Record]) -> float:
    """From its steps and not the kernel's totals, which the runs that format 4 finished lack."""

    def keeps_cost(step: Record | None) -> bool:  # a workflow's children may have acted
        return not (
            step and step.state in DID_NOT_HAPPEN and not (step.terms.workflow and step.attempt)
        )

    kept = [entry for entry in run.entries.values() if keeps_cost(records.get(entry.command or ""))]
    return amounts.plain(amounts.total(entry.cost.get(budget, 0) for entry in kept))
