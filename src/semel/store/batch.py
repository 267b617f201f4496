"""Applies many ops in one transaction, with set-based statements.

The common life of a command (accepted, begun once, returned) is written by `fast_statements`. All
else is loaded into the `Session`, changed by a transition of `core`, and written whole.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from semel.core import attempts, budgets
from semel.core.intake import new_record
from semel.core.record import Record
from semel.store import claiming, family, fast_statements, rows
from semel.store.fast_statements import is_plain_success
from semel.store.ops import Accept, Change, Claim, Finish, Grouped, Op
from semel.store.session import Session


class LastBatch:
    """If most keys of the last batch were taken, the next looks its keys up before it inserts."""

    mostly_repeats = False


async def apply(session: Session, ops: Sequence[Op], last_batch: LastBatch | None = None) -> None:
    by_kind: defaultdict[type, list[Any]] = defaultdict(list)
    for op in ops:
        by_kind[type(op)].append(op)
    if finishes := by_kind[Finish]:
        await _finish(session, finishes)
    if changes := by_kind[Change]:
        found = await session.load({c for op in changes for c in (op.command, *op.others)})
        for op in changes:
            op.record = found.get(op.command)
            op.found = [found[other] for other in op.others if other in found]
            if op.record is not None:
                op.answer = op.apply(op.record, session.now)
                if op.then is not None:
                    await op.then(session, op.record)
    for kind, group in by_kind.items():
        if issubclass(kind, Grouped):
            await kind.apply(session, group)
    if accepts := by_kind[Accept]:
        await session.flush()  # an outcome above may have paused an action
        look_first = last_batch is not None and last_batch.mostly_repeats
        if unanswered := await _answer_repeats(session, accepts) if look_first else accepts:
            await _accept(session, unanswered)
        if last_batch is not None:
            repeats = [op for op in accepts if op.record and op.record.id != op.draft.id]
            last_batch.mostly_repeats = 2 * len(repeats) > len(accepts)
    for claim in by_kind[Claim]:
        await session.flush()
        await claiming.claim(session, claim)


async def _finish(session: Session, ops: list[Finish]) -> None:
    now = session.now
    plain: list[Finish] = []
    general: list[Finish] = []
    for op in ops:
        (plain if is_plain_success(session.policy, op) else general).append(op)
    if await fast_statements.succeed(session.tx, plain, now) != len(plain):
        plain, general = [], ops  # reporting again on those that were written changes nothing
    found = await session.load([op.record.id for op in general])
    for op in general:
        if record := found.get(op.record.id):
            news = await family.end_pass(session, record, op) if op.news.told else op.news
            attempts.report(record, op.attempt_id, news, now)
            session.written[record.id] = record

    def update_callers_records() -> None:
        for op in plain:
            assert op.news.result is not None
            attempts.finish_first(op.record, op.news.result.text, now)
            session.written[op.record.id] = op.record
        for op in general:
            op.record = found.get(op.record.id, op.record)

    session.after_commit.append(update_callers_records)


async def _answer_repeats(session: Session, ops: list[Accept]) -> list[Accept]:
    """Spare a replay the insert that would do nothing. Returns the ops that are left."""
    identities = [(op.draft.app, op.draft.action, op.draft.key) for op in ops]
    found = await rows.by_keys(session.tx, identities)
    left = []
    for op, identity in zip(ops, identities, strict=True):
        op.record = record = found.get(identity)
        if record is None or op.unsure or op.only_if or op.draft.parent:
            left.append(op)
    return left


async def _accept(session: Session, ops: list[Accept]) -> None:
    now, paused = session.now, session.policy.paused
    if steps := [op for op in ops if op.draft.parent_facts is not None and not op.only_if]:
        if await _accept_plain_steps(session, steps):
            ops = [op for op in ops if op.draft.parent_facts is None or op.only_if]
    parents = await session.load({op.draft.parent for op in ops if op.draft.parent})
    # By whether they are begun too, or under None if their records must be written whole.
    groups: dict[bool | None, list[tuple[Accept, Record]]] = {}
    charged: list[Record] = []
    for op in ops:
        if op.only_if is not None and not op.only_if(session.policy):
            op.record = None
            continue
        draft = op.draft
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
        begun = False
        if draft.price is not None and record.facts.costs:  # only a claim reserves them
            charged += [record] if budgets.is_charged_at_once(record) else []
        elif (
            op.worker
            and not session.lacks_a_key
            and record.due_at == now
            and (draft.app, draft.action) not in paused
        ):
            if begun := draft.start_within is None:
                attempts.begin_first(record, draft.id, op.worker, draft.terms, now)
        groups.setdefault(begun if draft.is_bare else None, []).append((op, record))
    if charged and (refused := await session.spending.accept(charged, all_or_none=False)):
        for op, record in groups[None]:
            op.record, op.draft.refusal = None, refused.get(record.id)
        groups[None] = [(op, record) for op, record in groups[None] if not op.draft.refusal]
    for kind, group in groups.items():
        records = [record for _, record in group]
        if kind is None:
            holders = await session.insert(records)
        else:
            holders = await _insert_bare(session, records, begun=kind)
        for (op, _), holder in zip(group, holders, strict=True):
            op.record = holder
            if op.draft.parent_attempt is not None and holder.id != op.draft.id:
                op.record = await family.ask_again(session, op.draft, holder)


async def _accept_plain_steps(session: Session, ops: list[Accept]) -> bool:
    """Whether all were new. If not, the general way finds those that were written to be ours."""
    now, paused, steps = session.now, session.policy.paused, []
    for op in ops:
        draft = op.draft
        op.record = record = new_record(draft, now)
        if op.worker and (draft.app, draft.action) not in paused:
            attempts.begin_first(record, draft.id, op.worker, draft.terms, now)
        else:
            session.made_due = True
        steps.append((draft, record))
    return await fast_statements.accept_steps(session.tx, steps, now) == len(ops)


async def _insert_bare(session: Session, records: list[Record], *, begun: bool) -> list[Record]:
    count = await fast_statements.accept(session.tx, records, session.now, begun=begun)
    session.made_due |= count > 0 and not begun
    return records if count == len(records) else await session.holders(records)
