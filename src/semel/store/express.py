"""PostgreSQL's hot statements: each is a whole transaction, and so one round trip instead of four.

They write what `batch` writes for the same ops. The clock and the policy's version, which `batch`
reads first, are read inside the statement; if the policy has moved, nothing is written. Whatever
they cannot settle is handed on to the general writer.
"""

from collections.abc import Sequence
from typing import Any

from semel.core import attempts
from semel.core.intake import new_record
from semel.store import marks, rows
from semel.store.batch import is_plain_success
from semel.store.database import POLICY_VERSION, Batch
from semel.store.ops import Accept, Claim, Finish, Op
from semel.store.policy import Policy
from semel.store.session import Session

_META = (
    ", meta AS MATERIALIZED"
    " (SELECT extract(epoch FROM clock_timestamp())::float8 AS now,"
    f" {POLICY_VERSION} AS policy FROM semel_meta)"
)
_ONE_TRANSACTION = (
    _META + ", written AS ({} RETURNING 1)"
    " SELECT now, policy, (SELECT count(*) FROM written) FROM meta"
)
_ACCEPT_COLUMNS = (
    "id text, app text, action text, key text, actor text, args text, passed text,"
    " terms_text text, worker text, timeout float8"
)
_INSERT = (
    "INSERT INTO semel_commands (id, app, action, key, actor, args, passed, terms_text, worker,"
    " deadline, created_at, changed_at, state, version, attempt, live, attempt_id, began_at,"
    " due_at) SELECT id, app, action, key, actor, args, passed, terms_text, worker, now + timeout,"
    " now, now, CASE begun WHEN 1 THEN 'running' ELSE 'pending' END, 1 + begun, begun, begun,"
    " CASE begun WHEN 1 THEN id END, CASE begun WHEN 1 THEN now END,"
    " CASE begun WHEN 0 THEN now END"
    " FROM (SELECT *, (worker IS NOT NULL)::int AS begun FROM batch) AS batch, meta"
    " WHERE policy = ?"
)
_ACCEPT_IF_KEY_IS_FREE = _ONE_TRANSACTION.format(f"{_INSERT} ON CONFLICT DO NOTHING")
# A key that is taken meanwhile, or given twice, fails the whole statement. As in `rows.by_keys`,
# the `|| ''` leaves the planner no index but the key's.
_ACCEPT_IF_ALL_KEYS_ARE_FREE = _ONE_TRANSACTION.format(
    f"{_INSERT} AND NOT EXISTS (SELECT 1 FROM batch AS b WHERE"
    " (SELECT true FROM semel_commands AS c"
    " WHERE c.key = b.key AND c.action || '' = b.action AND c.app || '' = b.app))"
)
_SUCCEED_IF_UNTOUCHED = _ONE_TRANSACTION.format(
    "UPDATE semel_commands AS c SET state = 'succeeded', result = batch.result, live = 0,"
    " version = version + 1, finished_at = now, changed_at = now FROM batch, meta"
    " WHERE c.id = batch.id AND c.attempt_id = batch.attempt_id AND state = 'running'"
    " AND lines = 0 AND policy = ?"
)
_FEW = 4
_DUE_NOW = (
    "WHERE app = ? AND action = ? AND due_at <= extract(epoch FROM statement_timestamp())::float8"
    " ORDER BY due_at, seq LIMIT ?"
)
_BEGIN_IF_UNTOUCHED = (
    f"{_META}, marked AS ({marks.RAISE_IF_AT_LEAST}),"
    " written AS (UPDATE semel_commands AS c SET state = 'running', attempt = 1,"
    " attempt_id = ?, worker = ?, began_at = now, changed_at = now, deadline = now + ?::float8,"
    " terms_text = ?, live = 1, due_at = NULL, version = version + 1 FROM batch, meta"
    " WHERE c.id = batch.id AND state || '' = 'pending' AND lines = 0 AND policy = ?"
    " AND EXISTS (SELECT FROM marked) RETURNING c.id)"
    " SELECT now, policy, (SELECT array_agg(id) FROM written), (SELECT mark FROM marked) FROM meta"
)


def takes(op: Op, policy: Policy) -> bool:
    if type(op) is Claim:
        want = op.wants[0]
        limited = want.concurrency or want.rate or want.terms.approval or want.keys is not None
        return op.expects_few and len(op.wants) == 1 and not limited
    if type(op) is Accept:
        return op.draft.is_bare and op.only_if is None
    return type(op) is Finish and is_plain_success(policy, op)


async def accept(
    session: Session, ops: Sequence[Any], *, all_or_none: bool = False
) -> Sequence[Op]:
    """Returns the ops that are left to do."""
    policy = session.policy
    values = []
    for op in ops:
        d = op.draft
        worker = None if (d.app, d.action) in policy.paused else op.worker
        timeout = None if worker is None or d.terms.workflow else d.terms.timeout
        args, terms = d.args, d.terms.text
        values.append(
            (d.id, d.app, d.action, d.key, d.actor, args.text, args.passed, terms, worker, timeout)
        )
    batch = Batch(_ACCEPT_COLUMNS, values)
    sql = _ACCEPT_IF_ALL_KEYS_ARE_FREE if all_or_none else _ACCEPT_IF_KEY_IS_FREE
    now, version, count = (await session.tx.rows(sql, policy.version, batch=batch))[0]
    if version != policy.version or (all_or_none and not count):
        return ops
    if not count and session.tx.has_standby:
        return ops  # it waited for no standby, so the commands that it found may not be there
    session.made_due = count > 0 and any(row[8] is None for row in values)
    if count < len(ops):
        for op in ops if count else ():
            op.may_have_committed()  # in case the read below fails
        for op, holder in zip(ops, await session.holders([op.draft for op in ops]), strict=True):
            op.record = holder
        return ()
    for op, row in zip(ops, values, strict=True):
        op.record = new_record(op.draft, now)
        if row[8] is not None:
            attempts.begin_first(op.record, op.draft.id, row[8], op.draft.terms, now)
    return ()


async def finish(session: Session, ops: Sequence[Any]) -> Sequence[Op]:
    """Returns the ops that are left to do. Reporting again on those just written does nothing."""
    policy = session.policy
    if not all(is_plain_success(policy, op) for op in ops):
        return ops
    values = [(op.record.id, op.attempt_id, op.news.result.text) for op in ops]
    batch = Batch("id text, attempt_id text, result text", values)
    now, _, count = (await session.tx.rows(_SUCCEED_IF_UNTOUCHED, policy.version, batch=batch))[0]
    if count < len(ops):
        return ops
    for op in ops:
        attempts.finish_first(op.record, op.news.result.text, now)
        session.written[op.record.id] = op.record
    return ()


async def claim(session: Session, ops: Sequence[Any]) -> Sequence[Op]:
    """Two statements in place of five, when only a few untouched commands are due.

    They are read without a lock, so that they can be decoded, and begun only if still untouched.
    """
    op, policy = ops[0], session.policy
    (want,) = op.wants
    if op.marks is None or len(ops) > 1 or op.unsure or (op.app, want.action) in policy.paused:
        return ops
    due = await rows.select(session.tx, _DUE_NOW, op.app, want.action, min(want.most, _FEW) + 1)
    if len(due) > min(want.most, _FEW) or any(r.lines or r.review_at or r.unreadable for r in due):
        return ops
    try:
        op.begun = [(record, want.decode(record.args)) for record in due]
    except Exception:  # the general way reports it
        return ops
    if not due:
        return ()
    terms, mark = want.terms, op.marks.last
    timeout = None if terms.workflow else terms.timeout
    now, version, begun, raised = (
        await session.tx.rows(
            _BEGIN_IF_UNTOUCHED,
            *(mark.value, mark.worker),
            *(op.attempt_id, op.worker, timeout, terms.text, policy.version),
            batch=Batch("id text", [(record.id,) for record in due]),
        )
    )[0]
    op.begun = [(record, values) for record, values in op.begun if record.id in (begun or ())]
    for record, _ in op.begun:
        attempts.begin_first(record, op.attempt_id, op.worker, terms, now)
    if raised is None or version != policy.version:
        return ops
    op.marks.keep(marks.Mark(mark.worker, raised, now))
    return ()
