"""Hands what format 4 kept for plans over to the kernel. Doing so again changes nothing.

A run's timer needs nothing here: `running` gives the kernel its `until_at` as a date.
"""

from __future__ import annotations

import json

from semel import kernel
from semel.core import amounts, budgets
from semel.core.record import Record
from semel.kernel import Tx, schedules, spending
from semel.plans.tables import plans, runs
from semel.plans.tables.runs import RunRow


async def hand_over(tx: Tx) -> None:
    for app, name, ticked_at, held in await plans.with_own_schedule(tx):
        for plan in await plans.find(tx, app, name):
            if schedule := plan.schedule():  # its waiting tick still fits, and accepts the next
                schedule.ticked_at = ticked_at
                schedule.state = schedules.HELD if held else schedules.ACTIVE
                await schedules.insert_if_absent(tx, schedule)
    for run in await runs.not_torn_down(tx):
        await _hand_over_budgets(tx, run)


async def _hand_over_budgets(tx: Tx, run: RunRow) -> None:
    """A step's cost was in its run's row, and a workflow's children's costs in its own facts."""
    steps = json.loads(run.steps_text).get("steps", {}).values()
    costs = {step["command"]: step["cost"] for step in steps if step["command"]}
    ids = {*costs, *await runs.unstopped_commands(tx, run.actor)}
    definition, _ = await plans.version(tx, run.app, run.plan, run.plan_version)
    caps = runs.caps(run.id, json.loads(definition)["budgets"])
    now = await tx.now()
    totals, records = spending.Spending(tx, now), await kernel.commands_by_id(tx, ids, lock=True)
    for record in (records := [record for record in records if not record.unreadable]):
        if costs.get(record.id) and not (record.facts.caps or record.facts.charges):
            budgets.adopt(record, caps, costs[record.id], now)
            totals.settle(record)
        if "allowance" in record.facts.door:
            _hand_over_allowance(record, totals)
    await kernel.write_commands(tx, [record.row() for record in records])
    await totals.flush()


def _hand_over_allowance(workflow: Record, totals: spending.Spending) -> None:
    door, scope = workflow.facts.door, budgets.scope_of(workflow.id)
    workflow.facts.child_caps = runs.caps(workflow.id, door.pop("allowance"))
    for cap in workflow.facts.child_caps.values():
        cap["declared_by"] = workflow.action
    for cost in door.pop("charged", {}).values():
        for budget, amount in cost.items():
            totals.add(workflow.app, scope, budget, amounts.exact(amount))
