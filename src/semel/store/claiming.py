"""Finding due work and beginning it. Every read here is in proportion to what it takes."""

from collections.abc import Sequence
from typing import NamedTuple

from semel.core import derive
from semel.core.flow import OWN_LIMIT
from semel.store import due, limited, rows, signals
from semel.store.beginning import Starter
from semel.store.database import Batch, Tx
from semel.store.extensions import runs_in_place
from semel.store.ops import Claim, Want
from semel.store.session import Session

_REVIEWS_AT_ONCE = 500
_OURS = "WHERE c.app = ? AND c.action = batch.action AND c.due_at IS NOT NULL"
# Its columns: 0 the action; when 1 a command, 2 a check and 3 a review is next due; 4 whether it is
# paused; 5 the clock; 6 the oldest undelivered signal; whether it has 7 priorities, and 8 queues.
_AGENDA = (
    "SELECT batch.action,"
    " (SELECT min(due_at) FROM semel_commands AS c /*by semel_due*/"
    f"  {_OURS} AND c.queue = '' AND c.priority = 0),"
    " (SELECT min(check_at) FROM semel_commands AS c /*by semel_to_check*/"
    "  WHERE c.app = ? AND c.action = batch.action AND c.check_at IS NOT NULL),"
    " (SELECT min(review_at) FROM semel_commands AS c /*by semel_to_review*/"
    "  WHERE c.app = ? AND c.review_at IS NOT NULL),"
    " (SELECT 1 FROM semel_actions AS a"
    "  WHERE a.app = ? AND a.action = batch.action AND a.paused_at IS NOT NULL),"
    f" {{now}}, ({signals.OLDEST_UNDELIVERED}),"
    " (SELECT c.app FROM semel_commands AS c /*by semel_with_priority*/"
    f"  {_OURS} AND c.priority <> 0 AND c.queue = '' ORDER BY c.app, c.action LIMIT 1),"
    " (SELECT min(queue) FROM semel_commands AS c /*by semel_due*/"
    f"  {_OURS} AND c.queue > '') FROM batch"
)

# How long a worker that lacks an encryption key waits before it tries to claim again.
_KEYLESS_SECONDS = 5.0


class Agenda(NamedTuple):
    """Seconds until each kind of work is next due; zero or less if it is due now."""

    begin_in: dict[str, float]
    check_in: dict[str, float]
    review_in: float | None
    by_priority: dict[str, dict[int, float]]  # `begin_in` in parts, where any has a priority
    queues_in: dict[str, dict[int, float]]  # by priority; these are not in `begin_in`


async def agenda(tx: Tx, app: str, actions: Sequence[str]) -> Agenda:
    """One statement for all the actions, as an idle worker does this at every poll."""
    sql, names = _AGENDA.format(now=tx.clock_sql), [(name,) for name in actions]
    found = await tx.rows(sql, *[app] * sql.count("?"), batch=Batch("action text", names))
    now = (found and found[0][5]) or await tx.now()
    review_at = None if not found else found[0][3] if found[0][6] is None else now
    agenda = Agenda(
        {
            row[0]: row[1] - now
            for row in found
            if row[1] is not None and not (row[4] or runs_in_place(row[0]))
        },
        {row[0]: row[2] - now for row in found if row[2] is not None},
        None if review_at is None else review_at - now,
        {},
        {},
    )
    # A paused action has nothing due, but once it is resumed its priorities must be read first.
    agenda.by_priority.update({row[0]: {} for row in found if row[4] and row[7]})
    for action, *_, has_priority, has_queues in (r for r in found if (r[7] or r[8]) and not r[4]):
        if has_priority and (levels := await due.by_priority(tx, app, action)):
            agenda.by_priority[action] = {priority: at - now for priority, at in levels.items()}
            agenda.begin_in[action] = min(levels.values()) - now
        if has_queues and (levels := await due.queues_by_priority(tx, app, action)):
            agenda.queues_in[action] = {priority: at - now for priority, at in levels.items()}
    return agenda


async def claim(session: Session, op: Claim) -> None:
    op.begun, op.undecodable, op.throttled, op.has_more = [], [], {}, set()
    if op.maybe_begun:
        op.has_more = {want.action for want in op.wants}  # as this try does not look for any
        # Locking the rows waits out a commit that is still in flight, so this answer is final.
        found = await session.load([record.id for record, _ in op.maybe_begun])
        for record in found.values() if op.expects_few or op.expects_no_rival else ():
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
    if session.lacks_a_key:
        op.throttled = {OWN_LIMIT + want.action: _KEYLESS_SECONDS for want in op.wants}
        return
    starter, paused = Starter(session, op), session.policy.paused
    wants = [want for want in op.wants if (op.app, want.action) not in paused]
    with_limits = [want for want in wants if want.limits or want.has_queues]
    for want in sorted(wants, key=lambda want: want.action):
        if not (want.limits or want.has_queues):
            await _claim_action(starter, want)
    if with_limits:
        await limited.claim(session, starter, with_limits)


async def _claim_action(starter: Starter, want: Want) -> None:
    session, app = starter.session, starter.op.app
    if want.keys is None:
        found = await due.lock(
            session.tx, app, want.action, want.priorities, session.now, want.most
        )
    else:
        found = await due.lock_among(
            session.tx, app, want.action, want.keys, session.now, want.most
        )
    if found and await starter.may_start([want]):
        for record in await session.readable(found):
            if (values := starter.decoded(want, record)) is not None:
                await starter.start(want, record, values)
        await starter.write()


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
