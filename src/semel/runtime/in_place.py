"""Run this callable here, once: in the caller's own task or thread, with its context variables.

It is for work that no other process could do, because it lives in a closure or an open request. So
its action is not in the registry, no dispatcher begins it, and only a repeat tries again.
`run` and `run_sync` do it all. A caller that knows the outcome before its callable returns, as a
middleware does once the response is complete, calls `begin` and `end` itself.
"""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Any

from semel.core import attempts, decisions
from semel.core.attempts import AttemptResult, Outcome
from semel.core.errors import InvalidInput, ShuttingDown, Unavailable
from semel.core.intake import Draft
from semel.core.record import Record
from semel.core.rule import State
from semel.loops import block_on, settle
from semel.runtime.attempt import Attempt, Interrupted
from semel.runtime.context import Context
from semel.runtime.costs import price_of, pricing
from semel.runtime.definition import Definition
from semel.runtime.executor import Executor
from semel.runtime.observing import at_work_on
from semel.runtime.request import require_same_arguments
from semel.store import beginning
from semel.store.allowance import Allowance
from semel.store.ops import Accept, Change
from semel.store.session import Session


class Work:
    """One command to run in place. A door may override how a key that is taken is treated."""

    def __init__(self, action: Definition, draft: Draft) -> None:
        assert not action.terms.workflow
        self.action = action
        self.draft = draft

    def may_begin_again(self, record: Record, now: float) -> bool:
        """Whether this repeat may begin an attempt. For a failed command, that is a retry."""
        is_due = (
            record.state == State.PENDING and record.due_at is not None and record.due_at <= now
        )
        return is_due and not self.action.codec.differing(record, self.draft.args)

    def not_started(self, reason: str) -> AttemptResult:
        return AttemptResult(Outcome.NOTHING, reason, refund=True)


async def run(executor: Executor, work: Work, call: Callable[[Context], Awaitable[Any]]) -> Record:
    """The command after this attempt, or as it stands if its key allows none now."""
    attempt = await begin(executor, work)
    if isinstance(attempt, Record):
        require_same_arguments(work.action, work.draft, attempt)
        return attempt
    value = error = None
    task = asyncio.current_task()
    assert task is not None
    cancels_before = task.cancelling()
    with _leaving_no_trace(executor):
        ctx = executor.set_up(attempt)
        attempt.task = task
        try:
            value = await call(ctx)
        except BaseException as raised:
            error = raised
        outcome = _conclude(executor, attempt, value, error)
    for _ in range(attempt.cancels):  # the deadline was meant for the callable, not its caller
        task.uncancel()
    if isinstance(error, asyncio.CancelledError) and task.cancelling() <= cancels_before:
        error = None
    if error is not None and not isinstance(error, Exception | Interrupted):
        outcome.cancel()
        raise error
    return await outcome


def run_sync(executor: Executor, work: Work, call: Callable[[Context], Any]) -> Record:
    """As `run`, on the caller's thread. The deadline cannot interrupt it."""
    loop = executor.ledger.loop
    attempt = block_on(loop, begin(executor, work))
    if isinstance(attempt, Record):
        require_same_arguments(work.action, work.draft, attempt)
        return attempt
    value = error = None
    with _leaving_no_trace(executor):
        ctx = executor.set_up(attempt)
        try:
            value = call(ctx)
        except BaseException as raised:
            error = raised

    async def conclude() -> Record:
        return await _conclude(executor, attempt, value, error)

    record = block_on(loop, conclude())
    if error is not None and not isinstance(error, Exception | Interrupted):
        raise error
    return record


async def begin(executor: Executor, work: Work) -> Attempt | Record:
    """The right to call the callable once, which `end` hands back; or the command as it stands."""
    if not executor.accepting:
        raise ShuttingDown
    action, draft, lease = work.action, work.draft, executor.lease
    if executor.ledger.policy.keys:
        executor.ledger.refuse_work_without_keys()
    if action.declared.cost is not None:
        draft.price = price_of(
            executor.registry.budgets, action, draft.args.text, draft.args.secrets
        )
    if action.per:
        draft.limit_key = action.limit_key(action.codec.arguments.load(draft.args.text))

    worker = None if action.limits(draft.action) else lease.id
    begun = await _write_begin(executor, work, Accept(draft, worker))
    if isinstance(begun, Record):
        # The ledger's clock may be ahead of ours.
        if work.may_begin_again(begun, max(executor.host.time(), begun.changed_at)):
            # Persistent, because if the begin is written, only we know that nothing was called.
            change = Change(begun.id, lambda record, now: None, persistent=True)
            change.then = partial(_begin_again, executor, work)
            begun = await _write_begin(executor, work, change)
    if isinstance(begun, Record):  # the write may have shown that encryption has just begun
        executor.ledger.refuse_work_without_keys()
    elif why := begun.why_not_start():
        executor.report(begun, work.not_started(why))
        lease.beat_soon()
        raise Unavailable(
            "it was not started, as its worker is not ready; repeat with the same key"
        )
    return begun


async def _begin_again(executor: Executor, work: Work, session: Session, record: Record) -> None:
    draft = work.draft
    if session.lacks_a_key or (record.app, record.action) in session.policy.paused:
        return
    if attempts.was_begun(record, draft.id) or not work.may_begin_again(record, session.now):
        return
    limits, key = work.action.limits(draft.action), draft.limit_key
    allowance = Allowance(session.tx, record.app)
    if limits and not await allowance.has_room_for_one(record.action, limits, key):
        return
    decisions.retry_for_repeat(record, draft.args, session.now)
    price = pricing(executor.registry, work.action)
    if await beginning.begin(
        session, record, draft.id, executor.lease.id, draft.terms, price, draft.exempt
    ):
        record.limit_key = key
        allowance.spend(limits, key, record.id)
        await allowance.write()
        await session.flush()  # so that the next in this commit counts it


async def _write_begin(executor: Executor, work: Work, op: Accept | Change) -> Attempt | Record:
    caller: asyncio.Future[Attempt | Record] = asyncio.get_running_loop().create_future()
    attempt: Attempt | None = None

    def hand_back(begun: Attempt) -> None:
        executor.report(begun, work.not_started("Its caller gave up before it started."))

    def written(op: Any) -> None:
        nonlocal attempt
        if op.error is None and op.record is None and work.draft.refusal:
            settle(caller, None, InvalidInput(work.draft.refusal))
        elif op.error is not None or op.record is None:
            settle(caller, None, op.error or Unavailable("the key was pruned as it was repeated"))
        elif not attempts.was_begun(op.record, work.draft.id):
            settle(caller, op.record)
        else:
            attempt = executor.admit(work.action, op.record, work.draft.id, op.tried_at)
            if caller.done():
                hand_back(attempt)
            else:
                caller.set_result(attempt)

    op.caller = caller
    executor.ledger.submit(op, written)
    try:
        return await caller
    except asyncio.CancelledError:
        # The task may be cancelled after the answer was set, and before it has woken to take it.
        if attempt is not None and not attempt.reported:
            hand_back(attempt)
        raise


def end(executor: Executor, attempt: Attempt, news: AttemptResult) -> asyncio.Future[Record]:
    """It raises `Unavailable` if the outcome is not on disk in good time. The write goes on."""
    attempt.caller = outcome = asyncio.get_running_loop().create_future()
    executor.report(attempt, news)
    return outcome


def _conclude(
    executor: Executor, attempt: Attempt, value: Any, error: BaseException | None
) -> asyncio.Future[Record]:
    attempt.timed = False
    attempt.caller = outcome = asyncio.get_running_loop().create_future()
    executor.conclude(attempt, value, error)
    return outcome


@contextlib.contextmanager
def _leaving_no_trace(executor: Executor) -> Iterator[None]:
    """The caller's task goes on afterwards, so its logs and spans must be its own again."""
    spans, former = executor.registry.spans, at_work_on.get()
    try:
        with spans.restoring_context() if spans else contextlib.nullcontext():
            yield
    finally:
        at_work_on.set(former)
