"""A person's retry or undo of one command, which must not contradict the workflows around it."""

from __future__ import annotations

from itertools import pairwise

from semel.core import decisions
from semel.core.approval import Demand
from semel.core.decisions import Signature, named
from semel.core.errors import NotAllowed
from semel.core.identity import UNDO_ACTION
from semel.core.payload import Payload
from semel.core.record import Record
from semel.core.rule import DID_NOT_HAPPEN, FINISHED, State, Stop
from semel.core.undoing import is_part_of_undoing, queue_behind, subject_of
from semel.store import family, relatives, undoing
from semel.store.extensions import EXTENSIONS
from semel.store.session import Session


async def retry(
    session: Session,
    record: Record,
    by: Signature,
    *,
    force: bool,
    args: Payload | None,
    demand: Demand,
) -> None:
    """Retry a command, and with it every workflow that it has failed."""
    has_gone_on = record.state in (State.RUNNING, State.SUCCEEDED)
    if record.facts.retried_with_step and has_gone_on and args is None:
        return  # a program may retry a step and then its workflow, which is one order
    for extension in EXTENSIONS:
        extension.check_retry(record, corrected=args is not None)
    ancestors = await relatives.ancestors(session, record)
    _require_free(record, ancestors)
    if args is not None and record.action.startswith("semel."):
        raise NotAllowed(f"{named(record)} is one of semel's own commands, and cannot be corrected")
    if is_part_of_undoing(record):
        return await _retry_undo(session, record, by, force)
    decisions.require_retryable(record, force, args, by)
    if why := await _undone_step(session, record):
        raise NotAllowed(f"{named(record)} {why}, so it cannot be retried")
    if not force:
        await _require_awaited(session, record, ancestors)
    failed = await _failed_by(session, record, force)
    for workflow in ancestors:
        stays_failed = workflow.state == State.FAILED and workflow not in failed
        if stays_failed and undoing.declares_undo(session.policy, workflow):
            raise NotAllowed(
                f"{named(record)} cannot be retried alone: its workflow {named(workflow)} has "
                "failed, and must leave no effect behind. Retry the workflow"
            )
    await family.retry(session, record, by, force=force, args=args, demand=demand)
    for workflow in failed:
        because = Signature(by.actor, f"its step {named(record)} was retried")
        await family.retry(session, workflow, because)
        decisions.note_retry_with_step(workflow)


def _require_free(record: Record, ancestors: list[Record]) -> None:
    for ancestor in ancestors:
        if ancestor.facts.stop == Stop.CANCELLED or ancestor.state == State.HELD:
            why = "is held for approval" if ancestor.state == State.HELD else "was cancelled"
            raise NotAllowed(
                f"{named(record)} cannot be retried, because its workflow {named(ancestor)} {why}"
            )


async def _require_awaited(session: Session, record: Record, ancestors: list[Record]) -> None:
    for step, workflow in pairwise([record, *ancestors]):
        if step.facts.moved_past or await _was_left_behind(session, step, workflow):
            what = "it" if step is record else named(step)
            raise NotAllowed(
                f"{named(record)} cannot be retried, because the workflow {named(workflow)} went "
                f"on without {what}, and may have done something in its place. To have both, "
                "retry it with force"
            )
        if workflow.state == State.CANCELLED and not workflow.facts.retry_when_asked:
            raise NotAllowed(
                f"{named(record)} cannot be retried, because its workflow {named(workflow)} was "
                "stopped. Retry the workflow, or retry this alone with force"
            )


async def _was_left_behind(session: Session, step: Record, workflow: Record) -> bool:
    """Passes under format 4 marked nothing, so there the times must tell."""
    if workflow.facts.culprit is None or workflow.facts.marks_children or not step.finished_at:
        return False
    siblings = await relatives.children(session, workflow)
    return any(sibling.created_at > step.finished_at for sibling in siblings)


async def _failed_by(session: Session, record: Record, force: bool) -> list[Record]:
    """The workflows that its failure has failed, at every depth, the nearest first."""
    failed, causes = [], [record]
    while causes:
        cause = causes.pop(0)
        if cause.facts.moved_past:  # what was done in its place stands, whatever becomes of it
            continue
        for workflow in (await relatives.askers_of(session, [cause]))[cause.id]:
            if workflow.state != State.FAILED or workflow.facts.culprit != cause.id:
                continue
            if await _was_left_behind(session, cause, workflow):
                continue
            is_own = workflow.id == cause.parent
            obstacle = await _obstacle(session, workflow, is_own)
            if obstacle is None:
                failed.append(workflow)
                causes.append(workflow)
            elif is_own and not force:
                raise NotAllowed(
                    f"{named(record)} failed a workflow that cannot be retried with it: "
                    f"{obstacle}. To retry it alone, use force"
                )
    return failed


async def _obstacle(session: Session, workflow: Record, is_own: bool) -> str | None:
    try:
        decisions.require_retryable(workflow, False, None, Signature())
        for extension in EXTENSIONS:
            extension.check_retry(workflow, corrected=False)
        if not is_own:  # a workflow that shares the step has ancestors of its own
            ancestors = await relatives.ancestors(session, workflow)
            _require_free(workflow, ancestors)
            await _require_awaited(session, workflow, ancestors)
    except NotAllowed as refusal:
        return str(refusal)
    why = await _undone_step(session, workflow)
    return why and f"{named(workflow)} {why}"


async def _undone_step(session: Session, workflow: Record) -> str | None:
    """Another pass would be given the step's result, and go on as if its effect still stood."""
    seen, unvisited = {workflow.id}, [workflow]
    while unvisited:
        for step in await relatives.steps_of(session, unvisited.pop()):
            if step.facts.moved_past or step.id in seen:
                continue
            if step.facts.undoing:
                return f"relies on {named(step)}, whose undoing has begun"
            seen.add(step.id)
            unvisited.append(step)
    return None


async def _retry_undo(session: Session, record: Record, by: Signature, force: bool) -> None:
    """An undo takes its undoings along. An undoing takes all of its failed undos along."""
    decisions.require_retryable(record, force, None, by)
    subject = await session.get(subject_of(record) or "")
    if record.action == UNDO_ACTION:
        decisions.retry(record, False, None, by, session.now)
        undos = await undoing.undos_of(session, await undoing.covered_by(session, subject))
        undos = [u for u in undos if u.state == State.FAILED and not decisions.why_not_retryable(u)]
        for undo in undos:
            await family.retry(session, undo, Signature(by.actor, by.note))
        for newer, older in pairwise(undo for undo in undos if undo.state == State.PENDING):
            queue_behind(older, newer, session.now)
    else:
        await family.retry(session, record, by, force=force)
        undos = [record]
    for undo in undos:
        await _reopen_undoings(session, undo, by)


async def _reopen_undoings(session: Session, undo: Record, by: Signature) -> None:
    subject = await session.get(subject_of(undo) or "")
    above = await relatives.workflows_above(session, subject)
    ids = {undo.parent, subject.facts.undoing, *(workflow.facts.undo for workflow in above)}
    for undoer in (await session.load(sorted(filter(None, ids)))).values():
        if undoer.state == State.FAILED and undoer.args is not None:
            because = Signature(by.actor, f"{named(undo)} was retried")
            decisions.retry(undoer, False, None, because, session.now)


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
