"""Settles the commonest ops without a transaction around them: one round trip instead of four.

This is for a driver that `has_autocommit`. Each step writes what `batch` would for the same ops,
and returns those that it could not settle, which go to the general writer.
"""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from semel.core import attempts
from semel.store import accepting, fast_statements, marks, rows
from semel.store.due import OF_PRIORITY
from semel.store.fast_statements import is_plain_begin, is_plain_success
from semel.store.ops import Accept, Claim, Finish, Op
from semel.store.policy import Policy
from semel.store.session import Session

_FEW = 4  # with more than this many due, a claim that expects a rival takes row locks instead
_parent_of = attrgetter("draft.parent")
# In a subquery the clock is read once, so that the index can be searched by it.
_DUE_NOW = f"{OF_PRIORITY} AND due_at <= (SELECT {{}}) ORDER BY due_at, seq LIMIT ?"


def takes(op: Op, policy: Policy) -> bool:
    """Whether it is worth trying this op here before the general writer."""
    if type(op) is Claim:
        want = op.wants[0]
        limited = want.limits or want.has_queues or want.terms.approval or want.keys is not None
        is_simple = len(op.wants) == len(want.priorities) == 1 and not (limited or want.price)
        return is_simple and (op.expects_few or op.expects_no_rival)
    if type(op) is Accept:
        return (op.draft.parent_facts is not None or op.draft.is_bare) and op.only_if is None
    return type(op) is Finish and is_plain_success(policy, op)


async def accept(
    session: Session, ops: Sequence[Any], *, all_or_none: bool = False
) -> Sequence[Op]:
    policy, drafts = session.policy, accepting.with_workers(session, ops)
    has_steps = any(map(_parent_of, ops))
    now, version, count = await fast_statements.accept_alone(
        session.tx, drafts, policy, all_or_none=all_or_none, has_steps=has_steps
    )
    if version != policy.version or (all_or_none and not count):
        return ops
    if not count and session.tx.has_standby:
        # A statement that writes nothing does not wait for the standby, which may therefore lack
        # the commands that hold these keys.
        return ops
    session.made_due = count > 0 and any(worker is None for _, worker in drafts)
    if count < len(ops):
        for op in ops if count else ():
            op.may_have_committed()  # in case the read below fails
        if has_steps:  # a step's key may be free all the same, as its workflow has changed
            return ops
        await accepting.give_holders(session, ops)
    else:
        accepting.give_records(ops, drafts, now)
    return ()


async def finish(session: Session, ops: Sequence[Any]) -> Sequence[Op]:
    # Each was plain when it was taken. Only a hook or a watching door can have changed that.
    policy = session.policy
    if policy.subscriptions or policy.watchers:
        if not all(is_plain_success(policy, op) for op in ops):
            return ops
    now, _, count = await fast_statements.succeed_alone(session.tx, ops, policy)
    if count < len(ops):
        return ops  # reporting again on those that were written changes nothing
    for op in ops:
        attempts.finish_first(op.record, op.news.result.text, now)
        session.written[op.record.id] = op.record
    return ()


async def claim(session: Session, ops: Sequence[Any]) -> Sequence[Op]:
    """Two statements in place of five, when the commands that are due are untouched.

    They are read without a lock, so that they can be decoded, and begun only if still untouched.
    """
    op, policy, tx = ops[0], session.policy, session.tx
    (want,) = op.wants
    if op.marks is None or len(ops) > 1 or op.unsure or (op.app, want.action) in policy.paused:
        return ops
    most = want.most if op.expects_no_rival else min(want.most, _FEW + 1)
    (priority,), terms = want.priorities, want.terms
    sql = _DUE_NOW.format(tx.clock_sql)
    due = await rows.select(tx, sql, op.app, want.action, "", priority, most)
    if len(due) > _FEW and not op.expects_no_rival:
        return ops
    op.wasted_a_read = bool(due)  # until the statement below shows otherwise
    if any(record.unreadable or not is_plain_begin(record, terms) for record in due):
        return ops
    try:
        op.begun = [(record, want.decode(record.args)) for record in due]
    except Exception:  # the general writer sets the command aside
        return ops
    if not due:
        return ()
    mark = op.marks.last
    begun = await fast_statements.begin_alone(tx, [r.id for r in due], op, terms, mark, policy)
    ids = set(begun.ids or ())
    op.begun = [(record, values) for record, values in op.begun if record.id in ids]
    op.wasted_a_read = len(ids) < len(due)
    op.has_more = {want.action} if op.wasted_a_read and len(due) == most else set()
    for record, _ in op.begun:
        attempts.begin_first(record, op.attempt_id, op.worker, terms, begun.now)
    if begun.mark is None or begun.policy_version != policy.version:
        return ops
    op.marks.keep(marks.Mark(mark.worker, begun.mark, begun.now))
    return ()
