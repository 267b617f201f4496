"""A signal from outside, where the workflow's code may not be at hand."""

from __future__ import annotations

from typing import NamedTuple

from semel.core.errors import InvalidInput
from semel.core.record import Record
from semel.operations import actions, commands
from semel.runtime import signalling
from semel.runtime.engine import Engine
from semel.runtime.signalling import Sending as Sending
from semel.store import rows
from semel.store.rows import Search


class Sent(NamedTuple):
    is_new: bool
    workflow: Record | None  # None if it has not been accepted yet


async def send(engine: Engine, sending: Sending, app: str | None = None) -> Sent:
    """`app` chooses among those of the ledger, for an engine that sees them all."""
    name, ledger = sending.workflow, engine.ledger
    app = engine.scope or await actions.app_with(engine, name, app)
    stored = ledger.policy.stored_name(app, name)
    if engine.scope:
        is_workflow = engine.registry.require(name).terms.workflow
    else:
        search = Search(app, stored, newest_first=True, limit=1)
        is_workflow = all(
            r.terms.workflow for r in await ledger.read(lambda tx: rows.find(tx, search))
        )
    # Doors send signals to their own workflows, which trust them.
    if not is_workflow or name.startswith("semel."):
        raise InvalidInput(f"{name} is not one of the app's workflows, so it takes no signal")
    is_new = await signalling.send(engine, sending, app=app)
    return Sent(
        is_new, (await commands.by_key(engine, app, stored, [sending.key])).get(sending.key)
    )
