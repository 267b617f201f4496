"""Accepting the commands that share a commit, and beginning those for which a slot is ready.

A draft is *plain* if it is bare, or bare apart from a parent from which it inherits nothing. Plain
drafts are inserted by a fast statement, and any other is made into a whole record first.
"""

from collections.abc import Sequence

from semel.core import attempts, budgets
from semel.core.intake import new_record, plain_record
from semel.core.record import Record
from semel.store import family, fast_statements, rows
from semel.store.fast_statements import Plain
from semel.store.ops import Accept
from semel.store.session import Session


async def accept(session: Session, ops: Sequence[Accept]) -> None:
    bare: list[Accept] = []
    steps: list[Accept] = []
    others: list[Accept] = []
    # An action's commands start in the order of their rows. So if one of them must be written
    # whole, its plain siblings go with it, or they would overtake it.
    drafts = [op.draft for op in ops]
    whole = {(d.action, d.parent) for d in drafts if d.parent_facts is None and not d.is_bare}
    for op, draft in zip(ops, drafts, strict=True):
        if op.only_if is not None and not op.only_if(session.policy):
            op.record = None
        elif whole and (draft.action, draft.parent) in whole:
            others.append(op)
        else:
            (bare if draft.parent is None else steps).append(op)
    if steps and not await _accept_plain(session, steps, has_steps=True):
        others = steps + others  # that way finds those that were written to be ours
    if bare and not await _accept_plain(session, bare, has_steps=False):
        await give_holders(session, bare)
    if others:
        await _accept_whole(session, others)


async def answer_repeats(session: Session, ops: Sequence[Accept]) -> list[Accept]:
    """Spare a replay the insert that would do nothing. Returns the ops that are left."""
    identities = [(op.draft.app, op.draft.action, op.draft.key) for op in ops]
    found = await rows.by_keys(session.tx, identities)
    left = []
    for op, identity in zip(ops, identities, strict=True):
        op.record = record = found.get(identity)
        if record is None or op.unsure or op.only_if or op.draft.parent:
            left.append(op)
    return left


def with_workers(session: Session, ops: Sequence[Accept]) -> Plain:
    """Each draft, with its worker only if it may be begun."""
    if not (session.lacks_a_key or session.policy.paused):
        return [(op.draft, op.worker) for op in ops]
    return [(op.draft, op.worker if _may_begin(session, op) else None) for op in ops]


def give_records(ops: Sequence[Accept], drafts: Plain, now: float) -> None:
    """What a fast statement has written for each of them, without reading it back."""
    for op, (draft, worker) in zip(ops, drafts, strict=True):
        op.record = record = plain_record(draft, now)
        if worker is not None:
            attempts.begin_first(record, draft.id, worker, draft.terms, now)


async def give_holders(session: Session, ops: Sequence[Accept]) -> None:
    for op, holder in zip(ops, await session.holders([op.draft for op in ops]), strict=True):
        op.record = holder


def _may_begin(session: Session, op: Accept) -> bool:
    return not session.lacks_a_key and (op.draft.app, op.draft.action) not in session.policy.paused


async def _accept_plain(session: Session, ops: Sequence[Accept], *, has_steps: bool) -> bool:
    """Whether all were new."""
    drafts = with_workers(session, ops)
    count = await fast_statements.accept(session.tx, drafts, session.now, has_steps=has_steps)
    session.made_due |= count > 0 and any(worker is None for _, worker in drafts)
    if count == len(ops):
        give_records(ops, drafts, session.now)
    return count == len(ops)


async def _accept_whole(session: Session, ops: Sequence[Accept]) -> None:
    now = session.now
    parents = await session.load({op.draft.parent for op in ops if op.draft.parent})
    new: list[tuple[Accept, Record]] = []
    charged: list[Record] = []
    for op in ops:
        draft, op.record = op.draft, None
        parent = parents.get(draft.parent) if draft.parent else None
        if parent is not None and draft.moved_past:
            await family.mark_moved_past(
                session, parent, draft.parent_attempt or "", draft.moved_past
            )
        if draft.parent_attempt is not None and not attempts.may_go_on(
            parent, draft.parent_attempt
        ):
            op.record = (await session.load([draft.id])).get(draft.id) if op.unsure else None
            continue
        record = new_record(draft, now, parent)
        if draft.price is not None and record.facts.costs:  # only a claim reserves them
            charged += [record] if budgets.is_charged_at_once(record) else []
        elif op.worker and record.due_at == now and draft.start_within is None:
            if _may_begin(session, op):
                attempts.begin_first(record, draft.id, op.worker, draft.terms, now)
        new.append((op, record))
    if charged and (refused := await session.spending.accept(charged, all_or_none=False)):
        for op, record in new:
            op.draft.refusal = refused.get(record.id)
        new = [(op, record) for op, record in new if not op.draft.refusal]
    holders = await session.insert([record for _, record in new])
    for (op, _), holder in zip(new, holders, strict=True):
        op.record = holder
        if op.draft.parent_attempt is not None and holder.id != op.draft.id:
            op.record = await family.ask_again(session, op.draft, holder)
