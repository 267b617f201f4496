"""What a decision about a workflow does to its descendants, and what a pass does to its children.

A retried workflow does not retry its failed children at once. It may be held for approval, and its
arguments or its code may have changed, so that it wants other children or other arguments. Each is
retried when a pass asks for it again, with the arguments of that pass.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from semel.core import attempts, budgets, charges, decisions
from semel.core.approval import Demand
from semel.core.attempts import AttemptResult, Failure, Outcome
from semel.core.decisions import Signature
from semel.core.errors import NotAllowed
from semel.core.intake import Draft
from semel.core.payload import Payload
from semel.core.record import Record
from semel.core.rule import DID_NOT_HAPPEN, FINISHED, State, Stop
from semel.store import journal, relatives
from semel.store.database import Blocked
from semel.store.extensions import EXTENSIONS
from semel.store.ops import Finish
from semel.store.session import Session

_OUT_OF_DATE = AttemptResult(
    Outcome.NOTHING, "A child changed after this pass was told of its failure.", refund=True
)


async def call_off_descendants(session: Session, root: Record, stop: Stop, by: Signature) -> None:
    """Also below a child that has finished, which may have submitted others without waiting."""
    family = await relatives.children(session, root)
    while family:
        child = family.pop()
        if child.state not in FINISHED:
            decisions.call_off(child, stop, by, session.now)
        family += await relatives.children(session, child)


async def retry(
    session: Session,
    record: Record,
    by: Signature,
    *,
    force: bool = False,
    args: Payload | None = None,
    keep_times: bool = False,
    demand: Demand | None = None,
) -> None:
    generation = record.generation
    culprit = record.facts.culprit if record.facts.marks_children else None
    decisions.retry(record, force, args, by, session.now, keep_times=keep_times, demand=demand)
    attempts.doubt_this_retry(record, session.now)
    if args is not None and record.terms.workflow:
        await journal.reset_timers(session.tx, record.id)
    if record.generation != generation:
        for extension in EXTENSIONS:
            await extension.on_new_token(session.tx, record)
    by = Signature(by.actor, by.note)
    children = await relatives.children(session, record)
    last_accepted = max((child.created_at for child in children), default=0.0)
    for child in children:
        if args is not None:
            await _suspend(session, child, by)
            charges.return_share(child, budgets.scope_of(record.id))
        elif record.state != State.HELD:
            await _resume(session, child, by)
        # If it accepted another child after this one had failed, it may have gone on without this
        # one in a way that no pass could mark.
        in_time = child.id == culprit or last_accepted <= (child.finished_at or 0.0)
        wanted = child.facts.stop == Stop.STOPPED or (child.state in DID_NOT_HAPPEN and in_time)
        if wanted and not child.facts.moved_past and _may_run_again(child):
            decisions.retry_when_asked(child, by, session.now)


async def mark_restored_below(session: Session, workflow: Record, actor: str | None) -> None:
    """A child that waits to be asked for looks finished, but a lost pass may have retried it."""
    family = [
        child
        for child in await relatives.children(session, workflow)
        if child.facts.retry_when_asked
    ]
    while family:
        child = family.pop()
        if child.state in DID_NOT_HAPPEN:
            attempts.doubt_next_retry(child, session.now, actor)
        family += await relatives.children(session, child)


def _may_run_again(child: Record) -> bool:
    return child.state != State.SUCCEEDED and child.facts.stop != Stop.CANCELLED


async def _suspend(session: Session, child: Record, by: Signature) -> None:
    """Stop a child whose workflow was corrected, since its own arguments may now be wrong."""
    if child.state not in FINISHED and await _is_shared(session, child):
        return  # another workflow has asked for it with just these arguments
    if child.state not in FINISHED and child.facts.stop is None:
        decisions.call_off(child, Stop.STOPPED, by, session.now)
        decisions.retry_when_asked(child, by, session.now)
    if child.state != State.SUCCEEDED and not child.facts.moved_past:
        for grandchild in await relatives.children(session, child):
            await _suspend(session, grandchild, by)


async def _is_shared(session: Session, child: Record) -> bool:
    return len((await relatives.asker_ids(session.tx, [child]))[child.id]) > 1


async def _resume(session: Session, child: Record, by: Signature) -> None:
    """Undo a stop that came down from the workflow, which has not changed since."""
    if child.facts.retry_when_asked or child.facts.moved_past:
        return
    if child.facts.stop == Stop.STOPPED and child.state == State.CANCELLED:
        with contextlib.suppress(NotAllowed):
            await retry(session, child, by, keep_times=True)
    elif child.facts.stop == Stop.STOPPED and child.state == State.RUNNING:
        decisions.lift_stop(child, by, session.now)
    if child.state in (State.SUCCEEDED, State.RUNNING):
        for grandchild in await relatives.children(session, child):
            await _resume(session, grandchild, by)


async def mark_moved_past(
    session: Session, workflow: Record, attempt_id: str, told: Sequence[Failure]
) -> None:
    """A pass acts after it was told of failures. If they no longer stand, it ends instead."""
    if attempts.may_go_on(workflow, attempt_id):
        if (failures := await _if_still_failed(session, told)) is None:
            attempts.report(workflow, attempt_id, _OUT_OF_DATE, session.now)
        for child in failures or ():
            decisions.move_past(child, workflow, session.now)


async def end_pass(session: Session, workflow: Record, op: Finish) -> AttemptResult:
    """What to record of a pass that was told of failures, and then asked for nothing more."""
    news = op.news
    if not attempts.is_current(workflow, op.attempt_id):
        return news
    if (failures := await _if_still_failed(session, news.told)) is None:
        return _OUT_OF_DATE
    if news.outcome is not Outcome.HAPPENED:  # it may have raised an error of its own instead
        return news if news.refund else replace(news, culprit=news.culprit or news.told[-1].child)
    for child in failures:
        decisions.move_past(child, workflow, session.now)
    return news


async def _if_still_failed(session: Session, told: Sequence[Failure]) -> list[Record] | None:
    """None if one has changed since the pass heard of it, as later passes would hear otherwise."""
    children = list((await session.load(failure.child for failure in told)).values())
    return children if set(told).issuperset(map(Failure.of, children)) else None


async def ask_again(session: Session, draft: Draft, holder: Record) -> Record | None:
    """A pass has asked for a key that is taken. Returns the command as it then stands.

    None, with the draft's `refusal` set, if another caller's command has been undone.
    """
    shared = holder.parent != draft.parent
    if holder.unreadable or not (shared or holder.facts.retry_when_asked):
        return holder
    child = (await session.load([holder.id])).get(holder.id)
    if child is None:
        raise Blocked("a key was pruned just as it was repeated")
    if shared and child.facts.undoing and child.state == State.SUCCEEDED:
        draft.refusal = (
            f"{decisions.named(child)} happened for another caller, and undoing it has begun; "
            "its result no longer stands, so use a new key"
        )
        return None
    if shared:
        sql = "INSERT INTO semel_shared_steps VALUES (?, ?) ON CONFLICT DO NOTHING"
        await session.tx.run(sql, child.id, draft.parent)
        was_suspended = child.facts.retry_when_asked and child.facts.stop == Stop.STOPPED
        if was_suspended and draft.codec and not draft.differs_from(child):
            await _retry_as_asked(session, draft, child)
    elif child.facts.retry_when_asked:
        await _retry_as_asked(session, draft, child)
    return child


async def _retry_as_asked(session: Session, draft: Draft, child: Record) -> None:
    changed = draft.differs_from(child) and not draft.was_corrected_in(child)
    by = Signature(note="its workflow asked for it again")
    stopped = child.facts.stop == Stop.STOPPED
    workflow = await session.get(draft.parent or "")
    if child.parent == workflow.id:  # whose cost a correction or a deploy may have changed
        budgets.inherit_caps(child, workflow, draft.caps)
    if child.state in DID_NOT_HAPPEN:
        args = draft.args if changed else None
        demand = Demand(draft.exempt, requesters=tuple(workflow.facts.requesters))
        with contextlib.suppress(NotAllowed):
            await retry(session, child, by, args=args, keep_times=stopped, demand=demand)
            if changed:
                decisions.forget_first_arguments(child)
    elif stopped and not changed and child.state != State.SUCCEEDED:
        decisions.lift_stop(child, by, session.now)
