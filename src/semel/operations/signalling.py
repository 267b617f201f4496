"""A signal from outside, where the workflow's code may not be at hand."""

from __future__ import annotations

from typing import NamedTuple

from semel.core.decisions import named
from semel.core.errors import InvalidInput, NotFound, Stale
from semel.core.record import Record
from semel.operations import actions, commands
from semel.runtime import signalling
from semel.runtime.engine import Engine
from semel.runtime.signalling import Sending as Sending
from semel.store import listing, rows, signals
from semel.store.listing import Search
from semel.store.session import Session


class Sent(NamedTuple):
    is_new: bool
    workflow: Record | None  # None if it has not been accepted yet


async def send(
    engine: Engine, sending: Sending, app: str | None = None, *, version: int | None = None
) -> Sent:
    """`app` chooses among those of the ledger, for an engine that sees them all.

    `version` is that of the workflow, as the sender saw it.
    """
    name, ledger = sending.workflow, engine.ledger
    app = engine.scope or await actions.app_with(engine, name, app)
    stored = ledger.policy.stored_name(app, name)
    if engine.scope:
        is_workflow = engine.registry.require(name).terms.workflow
    else:
        search = Search(app, stored, newest_first=True, limit=1)
        is_workflow = all(
            r.terms.workflow for r in await ledger.read(lambda tx: listing.find(tx, search))
        )
    # Doors send signals to their own workflows, which trust them.
    if not is_workflow or name.startswith("semel."):
        raise InvalidInput(f"{name} is not one of the app's workflows, so it takes no signal")
    if version is None:
        is_new = await signalling.send(engine, sending, app=app)
    else:
        signal = sending.signal(engine, app, stored)
        await ledger.transact(lambda s: _send_as_seen(s, signal, version), repeatable=True)
        is_new = sending.was_new(signal)
    return Sent(
        is_new, (await commands.by_key(engine, app, stored, [sending.key])).get(sending.key)
    )


async def _send_as_seen(session: Session, signal: signals.Signal, version: int) -> None:
    """A repeat is never stale, though its original has raised the version."""
    address = signal.identity[:3]
    if (found := (await rows.by_keys(session.tx, [address])).get(address)) is None:
        raise NotFound(f"there is no {signal.action} {signal.key!r}, so it has no version")
    workflow = await session.get(found.id)
    if workflow.version != version and await signals.look_up(session.tx, [signal]):
        raise Stale(
            f"{named(workflow)} has moved on since you saw it, and may no longer wait for this "
            f"signal; it is now {workflow.state.replace('_', ' ')}, so look at it again"
        )
    await signals.send(session, [signal])
