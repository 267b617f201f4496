"""The only SQL that sets a command's state, other than by writing a whole record.

Nearly every command is accepted, begun once and returns. Loading it, applying the rule and writing
all its columns and history at each of those steps would double its cost. So each step has a
statement that writes only the columns that change, and no history, which the row then implies.
`tests/conformance/test_fast_statements.py` shows that each writes what the rule would.

Each step is here in two forms. One runs inside a transaction, which has read the clock and the
policy. The `_alone` form is a whole transaction, for a driver that `has_autocommit`. It reads the
clock itself, and writes nothing if the policy is no longer the one that its caller relied on.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from semel.core.attempts import Outcome
from semel.core.intake import Draft, facts_of_trace
from semel.core.record import WRITTEN_COLUMNS, Record
from semel.core.terms import Terms
from semel.store import marks
from semel.store.database import POLICY_VERSION, Batch, Tx
from semel.store.ops import Claim, Finish
from semel.store.policy import Policy

_META = (
    f", meta AS MATERIALIZED (SELECT <clock> AS now, {POLICY_VERSION} AS policy FROM semel_meta)"
)


def _alone(write: str) -> str:
    return (
        f"{_META}, written AS ({write} RETURNING 1)"
        " SELECT now, policy, (SELECT count(*) FROM written) FROM meta"
    )


@cache
def _with_clock(sql: str, clock_sql: str) -> str:
    return sql.replace("<clock>", clock_sql)


class Written(NamedTuple):
    now: float
    policy_version: int
    commands: int


# Accepting, and beginning in the same write where a worker has a slot ready.

Plain = Sequence[tuple[Draft, str | None]]  # each with the worker that is to begin it, if any
_GIVEN = (
    "id text, app text, action text, key text, actor text, args text, passed text,"
    " terms_text text, facts_text text, worker text, timeout float8, parent text, parent_pass text"
)
_INSERT = (
    "INSERT INTO semel_commands (id, app, action, key, actor, args, passed, terms_text, facts_text,"
    " worker, parent, deadline, created_at, changed_at, state, version, attempt, live, attempt_id,"
    " began_at, due_at)"
    " SELECT id, app, action, key, actor, args, passed, terms_text, facts_text, worker, parent,"
    " now + timeout, now, now, CASE begun WHEN 1 THEN 'running' ELSE 'pending' END, 1 + begun,"
    " begun, begun, CASE begun WHEN 1 THEN id END, CASE begun WHEN 1 THEN now END,"
    " CASE begun WHEN 0 THEN now END"
    " FROM (SELECT *, CAST(worker IS NOT NULL AS integer) AS begun FROM batch) AS batch, meta"
)
# The lock on a step's workflow keeps a cancel from missing the step, and any decision about the
# workflow changes its facts. Rows with no parent may come along.
_IF_PARENT_IS_UNCHANGED = (
    "(batch.parent IS NULL OR (SELECT 1 FROM semel_commands AS p /*by semel_by_id*/"
    " WHERE p.id = batch.parent AND p.state = 'running'"
    " AND p.attempt_id || coalesce(p.facts_text, '') = batch.parent_pass FOR UPDATE) = 1)"
)
_NOW_GIVEN = ", meta AS (SELECT CAST(? AS float8) AS now)"
_ACCEPT = f"{_NOW_GIVEN} {_INSERT} WHERE true ON CONFLICT DO NOTHING"
_ACCEPT_STEPS = f"{_NOW_GIVEN} {_INSERT} WHERE {_IF_PARENT_IS_UNCHANGED} ON CONFLICT DO NOTHING"
_ACCEPT_ALONE = _alone(f"{_INSERT} WHERE policy = ? ON CONFLICT DO NOTHING")
_ACCEPT_STEPS_ALONE = _alone(
    f"{_INSERT} WHERE policy = ? AND {_IF_PARENT_IS_UNCHANGED} ON CONFLICT DO NOTHING"
)
# A key that is taken meanwhile, or given twice, fails the whole statement. As in `rows.by_keys`,
# the `|| ''` leaves the planner no index but the key's.
_ACCEPT_ALL_OR_NONE_ALONE = _alone(
    f"{_INSERT} WHERE policy = ? AND NOT EXISTS (SELECT 1 FROM batch AS b WHERE"
    " (SELECT true FROM semel_commands AS c"
    " WHERE c.key = b.key AND c.action || '' = b.action AND c.app || '' = b.app))"
)
_NOT_COPIED = ("id", "key", "args", "passed", "limit_key")
_ACCEPT_COPIES = (
    f"INSERT INTO semel_commands ({', '.join(WRITTEN_COLUMNS)}) SELECT "
    + ", ".join(f"{'batch' if name in _NOT_COPIED else 'c'}.{name}" for name in WRITTEN_COLUMNS)
    + " FROM batch CROSS JOIN semel_commands AS c /*by semel_by_id*/ WHERE c.id = ?"
    " ON CONFLICT DO NOTHING"
)


def _given(drafts: Plain) -> Batch:
    values = [
        (
            d.id,
            d.app,
            d.action,
            d.key,
            d.actor,
            d.args.text,
            d.args.passed,
            d.terms.text,
            facts_of_trace(d.trace) if d.trace else None,
            worker,
            None if worker is None or d.terms.workflow else d.terms.timeout,
            d.parent,
            d.parent and f"{d.parent_attempt}{d.parent_facts}",
        )
        for d, worker in drafts
    ]
    return Batch(_GIVEN, values)


async def accept(tx: Tx, drafts: Plain, now: float, *, has_steps: bool = False) -> int:
    """Insert those whose keys are free, and whose `parent_facts` still hold. Returns how many."""
    return await tx.run(_ACCEPT_STEPS if has_steps else _ACCEPT, now, batch=_given(drafts))


async def accept_alone(
    tx: Tx, drafts: Plain, policy: Policy, *, all_or_none: bool, has_steps: bool = False
) -> Written:
    sql = _ACCEPT_ALL_OR_NONE_ALONE if all_or_none else _ACCEPT_ALONE
    sql = _with_clock(_ACCEPT_STEPS_ALONE if has_steps else sql, tx.clock_sql)
    return Written(*(await tx.rows(sql, policy.version, batch=_given(drafts)))[0])


async def accept_copies(tx: Tx, original: str, drafts: Sequence[Draft]) -> int:
    """Copy a row that was just accepted, with each draft's id, key and arguments."""
    columns = ", ".join(f"{name} text" for name in _NOT_COPIED)
    values = [(d.id, d.key, d.args.text, d.args.passed, d.limit_key) for d in drafts]
    return await tx.run(_ACCEPT_COPIES, original, batch=Batch(columns, values))


# Beginning a first attempt.

_SET_RUNNING = (
    "SET state = 'running', attempt = 1, live = 1, due_at = NULL, version = version + 1,"
    " attempt_id = ?, worker = ?, terms_text = ?"
)
_BEGIN_LOCKED = (
    f"UPDATE semel_commands /*by semel_by_id*/ {_SET_RUNNING},"
    " began_at = ?, changed_at = ?, deadline = ? WHERE id IN (?*)"
)
_BEGIN_IF_UNTOUCHED_ALONE = (
    f"{_META}, marked AS ({marks.RAISE_IF_AT_LEAST}),"
    f" written AS (UPDATE semel_commands AS c {_SET_RUNNING},"
    " began_at = now, changed_at = now, deadline = now + CAST(? AS float8) FROM batch, meta"
    " WHERE c.id = batch.id AND state || '' = 'pending' AND lines = 0 AND policy = ?"
    " AND EXISTS (SELECT 1 FROM marked) RETURNING c.id)"
    " SELECT now, policy, (SELECT array_agg(id) FROM written), (SELECT mark FROM marked) FROM meta"
)


class Begun(NamedTuple):
    now: float
    policy_version: int
    ids: Sequence[str] | None
    mark: int | None  # the worker's, once raised. None if it could not be, and nothing was begun.


def is_plain_begin(record: Record, terms: Terms) -> bool:
    """Whether a due command has no history, no time limit to look at, and no approval to ask."""
    return not (record.lines or record.review_at or terms.approval)


async def begin_locked(tx: Tx, ids: list[str], op: Claim, terms: Terms, now: float) -> None:
    deadline = None if terms.workflow else now + terms.timeout
    await tx.run(_BEGIN_LOCKED, op.attempt_id, op.worker, terms.text, now, now, deadline, ids)


async def begin_alone(
    tx: Tx, ids: Sequence[str], op: Claim, terms: Terms, mark: marks.Mark, policy: Policy
) -> Begun:
    """Begin those commands that nothing has touched since they were accepted."""
    timeout = None if terms.workflow else terms.timeout
    found = await tx.rows(
        _with_clock(_BEGIN_IF_UNTOUCHED_ALONE, tx.clock_sql),
        *(mark.value, mark.worker),
        *(op.attempt_id, op.worker, terms.text, timeout, policy.version),
        batch=Batch("id text", [(command,) for command in ids]),
    )
    return Begun(*found[0])


# Recording that a first attempt returned.

_SET_SUCCEEDED = (
    "UPDATE semel_commands AS c"
    " SET state = 'succeeded', result = batch.result, live = 0, version = version + 1"
)
_IF_UNTOUCHED = (
    "WHERE c.id = batch.id AND c.attempt_id = coalesce(batch.attempt_id, batch.id)"
    " AND state = 'running' AND lines = 0"
)
_SUCCEED = f"{_SET_SUCCEEDED}, finished_at = ?, changed_at = ? FROM batch {_IF_UNTOUCHED}"
_SUCCEED_ALONE = _alone(
    f"{_SET_SUCCEEDED}, finished_at = now, changed_at = now FROM batch, meta {_IF_UNTOUCHED}"
    " AND policy = ?"
)


def is_plain_success(policy: Policy, op: Finish) -> bool:
    """Whether the result is all there is to store, and nothing else follows from it."""
    record, result = op.record, op.news.result
    return (
        op.news.outcome is Outcome.HAPPENED
        and result is not None
        and op.news.reason is None
        and not op.news.told
        and not (result.secrets or record.lines or record.lane or record.terms.pause_after)
        and not policy.hooks(record.app, record.action, "succeeded")
        and not (policy.watchers and record.facts.door)
    )


def _results(ops: Sequence[Finish]) -> Batch:
    # An attempt that was begun as it was accepted has its command's id, which is sent only once.
    values = [
        (
            op.record.id,
            None if op.attempt_id == op.record.id else op.attempt_id,
            op.news.result and op.news.result.text,
        )
        for op in ops
    ]
    return Batch("id text, attempt_id text, result text", values)


async def succeed(tx: Tx, ops: Sequence[Finish], now: float) -> int:
    """Returns how many were written: those that nothing has touched since they were begun."""
    return await tx.run(_SUCCEED, now, now, batch=_results(ops))


async def succeed_alone(tx: Tx, ops: Sequence[Finish], policy: Policy) -> Written:
    sql = _with_clock(_SUCCEED_ALONE, tx.clock_sql)
    return Written(*(await tx.rows(sql, policy.version, batch=_results(ops)))[0])
