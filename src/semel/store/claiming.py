"""Finding due work and beginning it. Every read here is in proportion to what it takes."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from semel.core import attempts, budgets, derive
from semel.core.budgets import Price
from semel.core.errors import InvalidInput
from semel.core.explaining import explain
from semel.core.payload import without_secrets
from semel.core.record import Record
from semel.core.terms import Terms
from semel.store import fast_statements, rows, signals
from semel.store.database import Batch, Tx
from semel.store.ops import Claim, Want
from semel.store.session import Session
from semel.store.throttle import Allowance

_REVIEWS_AT_ONCE = 500
_RESTORED_WAIT_SECONDS = 0.25

DUE = (
    "/*by semel_due*/ WHERE app = ? AND action = ? AND due_at <= ?"
    " ORDER BY due_at, seq LIMIT ? FOR UPDATE SKIP LOCKED"
)
_DUE_AMONG_KEYS = DUE.replace("semel_due*/ WHERE", "semel_by_key*/ WHERE key IN (?*) AND")
_AGENDA = (
    "SELECT batch.action,"
    " (SELECT min(due_at) FROM semel_commands AS c /*by semel_due*/"
    "  WHERE c.app = ? AND c.action = batch.action AND c.due_at IS NOT NULL),"
    " (SELECT min(check_at) FROM semel_commands AS c /*by semel_to_check*/"
    "  WHERE c.app = ? AND c.action = batch.action AND c.check_at IS NOT NULL),"
    " (SELECT min(review_at) FROM semel_commands AS c /*by semel_to_review*/"
    "  WHERE c.app = ? AND c.review_at IS NOT NULL),"
    " (SELECT 1 FROM semel_actions AS a"
    "  WHERE a.app = ? AND a.action = batch.action AND a.paused_at IS NOT NULL),"
    f" {{now}}, ({signals.OLDEST_UNDELIVERED}) FROM batch"
)


class Agenda(NamedTuple):
    """Seconds until each kind of work is next due; zero or less if it is due now."""

    begin_in: dict[str, float]
    check_in: dict[str, float]
    review_in: float | None


async def agenda(tx: Tx, app: str, actions: Sequence[str]) -> Agenda:
    sql, names = _AGENDA.format(now=tx.clock_sql), [(name,) for name in actions]
    found = await tx.rows(sql, app, app, app, app, app, batch=Batch("action text", names))
    now = (found and found[0][5]) or await tx.now()
    review_at = None if not found else found[0][3] if found[0][6] is None else now
    return Agenda(
        {row[0]: row[1] - now for row in found if row[1] is not None and not row[4]},
        {row[0]: row[2] - now for row in found if row[2] is not None},
        None if review_at is None else review_at - now,
    )


async def claim(session: Session, op: Claim) -> None:
    op.begun, op.undecodable, op.throttled, op.turned_away = [], [], {}, 0
    if op.maybe_begun:
        # Locking the rows waits out a commit that is still in flight, so this answer is final.
        found = await session.load([record.id for record, _ in op.maybe_begun])
        for record in found.values() if op.expects_few else ():
            # An autocommit claim may still be on its way to the database. It begins only commands
            # without stored history, so storing theirs now makes it begin nothing.
            if record.state == "pending" and not record.lines:
                derive.conclude(record, session.now)
        op.begun = [
            (found[record.id], values)
            for record, values in op.maybe_begun
            if record.id in found
            and op.attempt_id in (found[record.id].attempt_id, *found[record.id].facts.unreported)
        ]
        return
    for want in sorted(op.wants, key=lambda want: want.action):
        if (op.app, want.action) in session.policy.paused:
            continue
        if want.concurrency is None and want.rate is None:
            await _claim_action(session, op, want, want.most)
            continue
        allowance = Allowance(op.app, want.action, want.concurrency, want.rate)
        if room := await allowance.room(session.tx, want.most):
            await allowance.spend(session.tx, await _claim_action(session, op, want, room))
        else:
            op.throttled[want.action] = allowance.opens_in


async def _claim_action(session: Session, op: Claim, want: Want, most: int) -> int:
    now, before = session.now, len(op.begun)
    plain: list[str] = []
    due, among = (DUE, []) if want.keys is None else (_DUE_AMONG_KEYS, [want.keys])
    found = await rows.select(session.tx, due, *among, op.app, want.action, now, most)
    if found and not op.begun and op.marks:
        if not await op.marks.raise_in(session.tx, now, session.after_commit):
            op.throttled[want.action] = _RESTORED_WAIT_SECONDS  # the next heartbeat deals with it
            return 0
    for record in await session.readable(found):
        values = _decoded(session, op, want, record)
        if values is None:
            continue
        is_plain = want.price is None and fast_statements.is_plain_begin(record, want.terms)
        if record.id in session.written or not is_plain:
            record = session.adopt(record)
            exempt = want.approve_when is not None and not want.approve_when(values)
            if not await begin(
                session, record, op.attempt_id, op.worker, want.terms, want.price, exempt
            ):
                op.turned_away += 1
                continue
        else:
            attempts.begin_first(record, op.attempt_id, op.worker, want.terms, now)
            plain.append(record.id)
        op.begun.append((record, values))
    if plain:
        await fast_statements.begin_locked(session.tx, plain, op, want.terms, now)
    return len(op.begun) - before


async def begin(
    session: Session,
    record: Record,
    attempt_id: str,
    worker: str,
    terms: Terms,
    price: Callable[[Record], Price] | None,
    exempt: bool = False,
) -> bool:
    """Begin an attempt of a locked command, if its budgets have room and the rule allows one.

    Its cost is worked out anew, as its arguments or the code may have changed since its acceptance.
    """
    if price is not None:
        try:
            budgets.set_price(record, price(record))
        except InvalidInput as error:
            budgets.refuse(record, f"Not started: {error}", budgets.INVALID_COST, session.now)
            return False
    elif record.facts.costs:
        record.facts.costs = None
    if record.facts.costs and not await session.spending.affords(record):
        return False
    begun = attempts.begin(record, attempt_id, worker, terms, session.now, exempt)
    if begun and record.facts.costs:
        session.spending.reserve(record)
    return begun


def _decoded(session: Session, op: Claim, want: Want, record: Record) -> dict[str, Any] | None:
    try:
        return want.decode(record.args or "")
    except Exception as error:  # a user's validator may raise anything
        record = session.adopt(record)
        if derive.set_aside(record, without_secrets(explain(error), record), session.now):
            op.undecodable.append(record)
        return None


async def review_due(session: Session, app: str) -> None:
    found = await rows.select(
        session.tx,
        "/*by semel_to_review*/ WHERE app = ? AND review_at <= ?"
        " ORDER BY review_at LIMIT ? FOR UPDATE SKIP LOCKED",
        *(app, session.now, _REVIEWS_AT_ONCE),
    )
    for record in await session.adopt_all(found):
        derive.review(record, session.now)
    await signals.deliver_due(session, app)


async def anything_running(tx: Tx, app: str) -> bool:
    return bool(
        await tx.rows(
            "SELECT 1 FROM semel_commands /*by semel_live*/"
            " WHERE app = ? AND live = 1 AND state = 'running' LIMIT 1",
            app,
        )
    )


async def any_first_asking(tx: Tx, app: str, actions: Sequence[str]) -> bool:
    """Whether a doubt of these actions has yet to get its check's first answer."""
    return bool(
        await tx.rows(
            "SELECT 1 FROM semel_commands /*by semel_never_checked*/ WHERE app = ?"
            " AND action IN (?*) AND check_at IS NOT NULL AND asked = 0 AND set_aside = 0 LIMIT 1",
            *(app, list(actions)),
        )
    )
