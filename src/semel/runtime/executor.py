"""Takes every attempt from its durable begin to its durable outcome, under one lease.

A `Worker` is an executor that also looks for due commands and gives each a task. Code that has the
work in hand, such as a middleware with a request, uses `runtime/in_place.py` instead.
"""

from __future__ import annotations

import asyncio
import contextvars
import logging
import math
import threading
from collections import deque
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

from semel.core import attempts
from semel.core.attempts import AttemptResult, NoAnswer, Outcome
from semel.core.errors import ShuttingDown
from semel.core.record import Record
from semel.core.rule import Stop
from semel.loops import Wakeup, call_on, post, settle
from semel.runtime import classify
from semel.runtime.app_ledger import AppLedger
from semel.runtime.attempt import Attempt
from semel.runtime.context import Context
from semel.runtime.definition import Definition
from semel.runtime.invoke import Invocation
from semel.runtime.lease import Lease, Load
from semel.runtime.observing import at_work_on
from semel.runtime.recovery import Recovery
from semel.runtime.workflow import Pass, current_pass
from semel.store.ops import Change, Finish
from semel.store.session import Session
from semel.store.workers import LiveAttempt

_SHUTDOWN = "Its worker was shutting down."
# How long a handler that has been cancelled gets to unwind and report.
_UNWIND_SECONDS = 1.0
_DISOWNED_KEPT = 10_000


class Executor:
    """Its timers and callbacks run on `loop`. An attempt that runs in place may be on another."""

    def __init__(
        self,
        app: AppLedger,
        lease_seconds: float,
        deps: Any,
        loop: asyncio.AbstractEventLoop,
        serves: Sequence[str] = (),
    ) -> None:
        self.app = app
        self.ledger, self.host, self.registry = app.ledger, app.host, app.registry
        self.deps = deps
        self._serves = serves  # actions that it runs in place
        self.loop = loop
        self.permit = self.ledger.take_permit()
        self.lease = Lease(self.ledger, self.permit, app.registry.name, lease_seconds, self.load)
        self.accepting = False
        # Each with its own task until it has reported, as the loop holds tasks only weakly.
        self.running: dict[Attempt, asyncio.Task[None] | None] = {}
        self._next_deadline = math.inf
        self._deadline_timer: asyncio.TimerHandle | None = None
        self._quieter = Wakeup()
        self._disowned: deque[str] = deque(maxlen=_DISOWNED_KEPT)
        self._context = contextvars.copy_context()
        self._context.run(current_pass.set, None)

    def load(self) -> Load:
        running = len(self.running)  # its callers decide how many run at once
        return self._serves, running, running

    def expect_child(self, parent: Attempt, child: Definition) -> None:
        """A pass is about to wait for another workflow, which needs a place too."""

    def should_park(self, attempt: Attempt, child: Record, *, for_long: bool) -> bool:
        """Whether a pass that only waits for this child should leave memory."""
        return for_long

    def is_busy(self) -> bool:
        return bool(self.running)

    async def begin_work(self, on_drain: Callable[[], object]) -> None:
        recovery = Recovery(self.app, self.lease, self._hear_of_stop)
        recovery.on_survey = self._look_for_disowned
        self.lease.after_beat = recovery.run_pass
        self.lease.on_drain = lambda: post(self.loop, on_drain)
        self.lease.on_revival = lambda: post(self.loop, self._say_still_alive)
        await self.lease.start()
        self.ledger.on_commit.append(self._look_for_stops)
        self.accepting = True

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        # Without a name, asyncio spends a hundredth of a command's time on formatting one.
        return self.loop.create_task(work, name="semel", context=self._context.copy())

    # Running an attempt.

    def admit(self, action: Definition, record: Record, attempt_id: str, at: float) -> Attempt:
        """For a begin that is on disk. `at` is when the write was tried, by the monotonic clock."""
        attempt = Attempt(self.app, self.lease, action, record, attempt_id, at)
        if not self.accepting:
            attempt.request_stop(_SHUTDOWN)
        self.running[attempt] = None
        return attempt

    def set_up(self, attempt: Attempt) -> Context:
        """Just before the handler: its logs, its span and its deadline."""
        action, record = attempt.action, attempt.record
        at_work_on.set((action.name, record))
        if self.registry.spans is not None:
            attempt.span = self.registry.spans.begin_attempt(action.name, record)
        attempt.timed = True
        if attempt.ends_at is not None and attempt.ends_at < self._next_deadline:
            call_on(self.loop, self._watch_deadline, attempt.ends_at)
        return Context(record, self.deps, attempt.ends_at, self.host, attempt)

    async def execute(self, attempt: Attempt, values: dict[str, Any]) -> None:
        """Call the action's handler, in a task that is the attempt's own."""
        ctx = self.set_up(attempt)
        if why := attempt.why_not_start():
            attempt.timed = False
            self.report(attempt, AttemptResult(Outcome.NOTHING, why, refund=True))
            return
        action, arounds, workflow = attempt.action, self.registry.arounds, None
        if action.terms.workflow:
            current_pass.set(workflow := Pass(attempt, self))
        if action.is_async:
            attempt.task = asyncio.current_task(self.loop)
        if workflow is not None and attempt.record.attempt > 1:
            try:
                await workflow.read_ahead()
            except BaseException as error:
                self._conclude_task(attempt, None, error, True, workflow)
                return
        if not action.is_async or arounds:
            call = Invocation(action.handler, ctx, values, attempt.record)
            await call.run(self.host, arounds, threaded=not action.is_async)
            self._conclude_call(attempt, call, workflow)
            return
        try:
            value = await action.handler(ctx, **values)
        except BaseException as error:
            self._conclude_task(attempt, None, error, True, workflow)
        else:
            self._conclude_task(attempt, value, None, True, workflow)

    def _conclude_call(self, attempt: Attempt, call: Invocation, workflow: Pass | None) -> None:
        if call.thread is None:
            self._conclude_task(attempt, call.value, call.error, call.started, workflow)
            return

        # The task was cancelled from outside, and the thread goes on. So does the attempt.
        async def rejoin() -> None:
            await call.rejoin()
            self._conclude_call(attempt, call, workflow)

        call.thread.add_done_callback(lambda _: self.spawn(rejoin()))

    def _conclude_task(
        self,
        attempt: Attempt,
        value: Any,
        error: BaseException | None,
        started: bool,
        workflow: Pass | None,
    ) -> None:
        if workflow is not None and workflow.end():
            attempt.task, attempt.timed = None, False
            self._write_outcome(attempt, workflow.parking())
            return
        self.conclude(attempt, value, error, started=started)
        # Ctrl-C is only ever raised in the main thread. Any other is the handler's own.
        if isinstance(error, KeyboardInterrupt) and attempt.action.is_async:
            if threading.current_thread() is threading.main_thread():
                raise error

    def conclude(
        self, attempt: Attempt, value: Any, error: BaseException | None, *, started: bool = True
    ) -> None:
        """The handler has returned `value` or raised `error`."""
        attempt.task, attempt.timed, attempt.handler_ended = None, False, True
        if error is None:
            self.report(attempt, classify.of_value(attempt, value))
        else:
            self.report(attempt, classify.of_error(attempt, error, started=started))

    def report(self, attempt: Attempt, news: AttemptResult) -> None:
        """The write is kept up until it is on disk, however long the caller is willing to wait."""
        awaited, news.told = attempt.caller is not None, attempt.told
        self._write_outcome(attempt, Finish(attempt.record, attempt.id, news, awaited))

    def _write_outcome(self, attempt: Attempt, op: Finish | Change) -> None:
        attempt.reported, self.running[attempt] = True, None
        op.caller, op.about = attempt.caller, attempt
        try:
            loop = self.loop if attempt.has_slot else None
            self.ledger.submit(op, self._written, self.permit, loop)
        except ShuttingDown as error:
            op.error = error
            self._written(op)

    def _written(self, op: Finish | Change) -> None:
        attempt: Attempt = op.about
        if op.error is not None and not attempt.abandoned:
            attempt.log(logging.ERROR, f"ended, but its outcome could not be recorded: {op.error}")
        if attempt.span is not None:
            parked = AttemptResult(Outcome.NOTHING, refund=True)
            news = op.news if isinstance(op, Finish) else parked
            self._end_span(attempt, news, None if op.error else op.record)
        self._finished(attempt)
        if attempt.caller is not None:
            settle(attempt.caller, op.record or attempt.record, op.error)

    def _finished(self, attempt: Attempt) -> None:
        del self.running[attempt]
        if not self.accepting:
            call_on(self.loop, self._quieter.set)

    def _end_span(self, attempt: Attempt, news: AttemptResult, written: Record | None) -> None:
        span, attempt.span = attempt.span, None
        if span is not None and self.registry.spans is not None:
            self.registry.spans.end_attempt(span, news, written)

    def disown(self, command: str) -> None:
        """Take back an accept's unconfirmed begin, now or whenever it lands. No handler started."""
        self._disowned.append(command)
        self._unbegin(command)

    def _unbegin(self, command: str) -> None:
        news = AttemptResult(
            Outcome.NOTHING, "Its worker could not confirm the begin.", refund=True
        )
        op = Change(command, lambda r, now: attempts.report(r, command, news, now), persistent=True)
        self.ledger.submit(op, lambda _: None, self.permit)

    # One timer serves every deadline, as most attempts end long before theirs.

    def _watch_deadline(self, ends_at: float) -> None:
        if ends_at >= self._next_deadline:
            return
        if self._deadline_timer is not None:
            self._deadline_timer.cancel()
        self._next_deadline = ends_at
        wait = ends_at - self.host.monotonic()
        apart = self._context.copy()  # or the timer would be part of this one attempt's trace
        self._deadline_timer = self.loop.call_later(wait, self._pass_deadlines, context=apart)

    def _pass_deadlines(self) -> None:
        now = max(self.host.monotonic(), self._next_deadline)
        self._next_deadline, self._deadline_timer = math.inf, None
        timed = [(a.ends_at, a) for a in list(self.running) if a.timed and a.ends_at is not None]
        if later := [ends_at for ends_at, _ in timed if ends_at > now]:
            self._watch_deadline(min(later))
        for ends_at, attempt in timed:
            if ends_at <= now:
                self.pass_deadline(attempt)

    def pass_deadline(self, attempt: Attempt) -> None:
        attempt.overdue, attempt.timed = True, False
        attempt.release_caller()
        if attempt.task is not None:
            attempt.interrupt(even_in_its_effect=True)
        else:  # a thread cannot be stopped, so it keeps its slot
            attempt.log(logging.WARNING, "is past its timeout, and its thread keeps a slot")
            reason = classify.overdue_reason(attempt.action.terms.timeout)
            why = NoAnswer(reason, backoff=attempt.backoff())
            attempt.change(lambda r, now: attempts.give_up(r, attempt.id, why, None, now))

    # What the store's loop tells us about our attempts.

    def _look_for_disowned(self, live: list[LiveAttempt]) -> None:
        for command in sorted(set(self._disowned).intersection(a.attempt_id for a in live)):
            self._unbegin(command)

    def _look_for_stops(self, session: Session, ops: int) -> None:
        if not ops:  # decisions have transactions of their own
            for record in session.written.values():
                if record.live and record.worker == self.lease.id and record.facts.stop:
                    self._hear_of_stop(record)

    def _hear_of_stop(self, record: Record) -> None:
        if record.facts.stop in (Stop.CANCELLED, Stop.STOPPED):
            cut_off = record.facts.interrupt == record.attempt
            post(self.loop, self._stop_attempt, record.id, record.attempt_id, cut_off)

    def _stop_attempt(self, command: str, attempt_id: str, cut_off: bool) -> None:
        for attempt in list(self.running):
            if (attempt.record.id, attempt.id) != (command, attempt_id):
                continue
            is_news = not attempt.stop_reason
            attempt.request_stop("It was stopped before its effect.")
            if cut_off and attempt.task is not None and not attempt.cut_off:
                attempt.cut_off = True  # only once, so that the handler can tidy up
                attempt.interrupt(even_in_its_effect=True)
            elif is_news:
                attempt.interrupt()

    def _say_still_alive(self) -> None:
        for attempt in list(self.running):
            if not attempt.reported:
                attempt.change(lambda r, now, id=attempt.id: attempts.still_alive(r, id, now))  # type: ignore[misc]

    # Shutdown.

    def begin_leaving(self) -> None:
        """From here on, no new effect begins."""
        self.accepting = False
        self.lease.mark_leaving()
        for attempt in list(self.running):
            attempt.request_stop(_SHUTDOWN)

    async def stop(self, grace: float | None) -> None:
        """Stop what stops cleanly, and wait for the rest: without `grace`, to its deadline."""
        self.begin_leaving()
        for attempt in list(self.running):
            attempt.interrupt()
        now = self.host.monotonic()
        if grace is None:
            ends = [attempt.ends_at or now for attempt in list(self.running)]
            await self._until_quiet(max(ends, default=now) - now + _UNWIND_SECONDS)
            grace = 0.0
        unwind = min(_UNWIND_SECONDS, max(grace / 4, 0.1))
        await self._until_quiet(grace - unwind)
        for attempt in list(self.running):
            attempt.interrupt(even_in_its_effect=True)
        await self._until_quiet(unwind)
        for attempt in list(self.running):
            if not attempt.reported:
                self._abandon(attempt)
        if self._deadline_timer is not None:
            self._deadline_timer.cancel()

    async def _until_quiet(self, most_seconds: float) -> None:
        give_up_at = self.host.monotonic() + most_seconds
        while self.is_busy():
            if (left := give_up_at - self.host.monotonic()) <= 0:
                return
            await self._quieter.wait(left)

    def _abandon(self, attempt: Attempt) -> None:
        """Leave without hearing from this attempt's handler."""
        attempt.timed, attempt.abandoned = False, True
        reason, backoff = "Its worker shut down before it had finished.", attempt.backoff()

        def give_up(record: Record, now: float) -> None:
            why = NoAnswer(reason, max(now, record.deadline or now), clean=True, backoff=backoff)
            attempts.give_up(record, attempt.id, why, None, now)

        attempt.change(give_up)
        outcome = Outcome.NOTHING if attempt.harmless_so_far else Outcome.UNKNOWN
        self._end_span(attempt, AttemptResult(outcome, reason), None)
        attempt.release_caller()
