"""What the faces need of plans, beyond `app.plans`."""

from __future__ import annotations

from semel.core.record import Record
from semel.plans import views
from semel.plans.tables import runs
from semel.plans.tables.plans import PLAN_ACTION
from semel.resources import tables as resources
from semel.runtime.engine import Engine
from semel.store.database import Tx

RESOURCE_STATES = resources.STATES


def drives_a_plan(record: Record) -> bool:
    """Whether it is a plan's own command, such as a run or a tick, and not one of the steps."""
    return record.action == PLAN_ACTION


async def run(engine: Engine, id: str) -> views.Json:
    """The run as `app.plans.run` gives it, with `pausedByHand` as well."""
    return await engine.ledger.read(lambda tx: run_in(tx, engine.registry.name, id))


async def run_in(tx: Tx, app: str, run_id: str) -> views.Json:
    found = await views.run_in_full(tx, app, run_id)
    row = await runs.get(tx, found["id"])
    return {**found, "pausedByHand": bool(row and row.paused)}
