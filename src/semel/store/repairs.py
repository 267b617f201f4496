"""A person's orders about one command, which must not contradict the workflows around it."""

from __future__ import annotations

from semel.core.decisions import Signature, named
from semel.core.errors import NotAllowed
from semel.core.record import Record
from semel.core.rule import DID_NOT_HAPPEN, FINISHED, State
from semel.core.undoing import is_part_of_undoing
from semel.store import relatives, undoing
from semel.store.session import Session


async def order_undo(session: Session, record: Record, by: Signature) -> Record:
    """Returns the undoing. Ordering it again changes nothing, and returns the same one."""
    if is_part_of_undoing(record):
        raise NotAllowed(f"{named(record)} undoes another command, and cannot be undone itself")
    if record.facts.undoing is None:
        await _require_undoable(session, record)
        return await undoing.begin(session, record, by)
    covering = (await session.load([record.facts.undoing])).get(record.facts.undoing)
    if covering is not None and covering.state not in FINISHED:
        return covering
    if record.facts.undo is None:  # its undoing was cancelled, or its undo was declared since
        await _require_undoable(session, record)
    return await undoing.begin(session, record, by)


async def _require_undoable(session: Session, record: Record) -> None:
    name = named(record)
    if record.state not in FINISHED:
        advice = "resolve it" if record.state == State.IN_DOUBT else "cancel it or let it finish"
        raise NotAllowed(f"{name} is {record.state}, so it cannot be undone yet; {advice} first")
    for workflow in await relatives.workflows_above(session, record):
        if workflow.state not in FINISHED:
            raise NotAllowed(
                f"{name} cannot be undone while its workflow {named(workflow)} relies on it; "
                "cancel that first"
            )
    steps = [record, *await relatives.steps_below(session, record)]
    effects = [step for step in steps if undoing.needs_undo(session.policy, step)]
    if not effects:
        if record.terms.workflow:
            raise NotAllowed(f"{name} has no step that happened and declares an undo")
        cause = "did not happen" if record.state in DID_NOT_HAPPEN else "declares no undo"
        raise NotAllowed(f"{name} {cause}, so there is nothing to undo")
    for effect in effects:
        if effect.args is None and effect.facts.undo is None:
            raise NotAllowed(f"{named(effect)} was pruned, and an undo needs its result")
