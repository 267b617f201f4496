"""One attempt, from its durable begin to its durable outcome."""

from __future__ import annotations

import asyncio
import functools
import logging
import threading
import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from semel.core import attempts
from semel.core.attempts import Outcome, Report, Silence
from semel.core.durations import backoff_seconds
from semel.core.errors import InvalidInput, ShuttingDown
from semel.core.limits import NAME_CHARS
from semel.core.payload import without_secrets
from semel.core.record import Record
from semel.core.signals import ResultLost
from semel.loops import settle
from semel.runtime import sorting
from semel.runtime.context import Context
from semel.runtime.invoke import Invocation, describe
from semel.runtime.observing import at_work_on
from semel.runtime.sorting import Interrupted
from semel.runtime.workflow import Pass, current_pass
from semel.store.ops import Change, Finish

if TYPE_CHECKING:
    from opentelemetry.trace import Span

    from semel.runtime.action import Action
    from semel.runtime.worker import Worker

log = logging.getLogger("semel")


class Attempt:
    """Holds one of the worker's slots until its outcome is on disk."""

    stop_reason: str | None = None
    overdue = False
    entered = False
    # Whether `ctx.irreversible()` is open, or ended other than by an exception of its own code.
    may_have_acted = False
    _entering = False
    _handler_ended = False
    reported = False
    _abandoned = False
    _task: asyncio.Task[None] | None = None  # set while an async handler can be interrupted
    timed = False  # whether the worker is watching its deadline
    _pass: Pass | None = None
    _span: Span | None = None

    def __init__(
        self,
        worker: Worker,
        action: Action[..., Any],
        record: Record,
        attempt_id: str,
        begun_at: float,
        caller: asyncio.Future[Record] | None,
    ) -> None:
        self.worker = worker
        self.ledger = worker.ledger
        self.action = action
        self.record = record
        self.id = attempt_id
        self.caller = caller
        self._begun_at = begun_at
        self.ends_at = None if action._terms.workflow else begun_at + action._terms.timeout

    @property
    def stop_requested(self) -> bool:
        return self.stop_reason is not None or self.overdue

    @property
    def harmless_so_far(self) -> bool:
        terms = self.action._terms
        return terms.workflow or (terms.prepares and not self.entered)

    async def run(self, values: dict[str, Any]) -> None:
        worker, action = self.worker, self.action
        host = worker.host
        at_work_on.set((action.name, self.record))
        if worker.registry.spans is not None:
            self._span = worker.registry.spans.begin_attempt(action.name, self.record)
        if why := self._why_not_start(host.monotonic()):
            self._report(Report(Outcome.NOTHING, why, refund=True))
            return
        if self.ends_at is None:
            self._pass = Pass(self)
            current_pass.set(self._pass)
        elif self.ends_at < worker.next_deadline:
            worker.watch_deadline(self.ends_at)
        self.timed = True
        ctx = Context(self.record, worker.deps, self.ends_at, host, self)
        if action._is_async:
            self._task = worker.running[self]
        if not action._is_async or worker.registry.arounds:
            call = Invocation(action.handler, ctx, values)
            await call.run(host, worker.registry.arounds, threaded=not action._is_async)
            self._conclude_call(call)
            return
        try:
            value = await action.handler(ctx, **values)
        except BaseException as error:
            self._conclude(None, error, True)
        else:
            self._conclude(value, None, True)

    def _conclude_call(self, call: Invocation) -> None:
        if call.thread is None:
            self._conclude(call.value, call.error, call.started)
            return

        # This task was cancelled from outside, and the thread goes on. So does the attempt.
        async def rejoin() -> None:
            await call.rejoin()
            self._conclude_call(call)

        call.thread.add_done_callback(lambda _: self.worker.spawn(rejoin()))

    def _why_not_start(self, now: float) -> str | None:
        if self.stop_reason:
            return self.stop_reason
        if self.record.state != "running" or self.record.attempt_id != self.id:
            return "It was given up before its worker could start it."
        if now >= self.worker.lease.valid_until or self._begun_at < self.worker.lease.revived_at:
            return "Its worker's lease lapsed before it could start."
        if self.ends_at is not None and now >= self.ends_at:
            return "Its deadline passed before it could start."
        return None

    def _conclude(self, value: Any, error: BaseException | None, started: bool) -> None:
        self._task, self.timed, self._handler_ended = None, False, True
        if self._pass is not None and self._pass.end():
            self._park(self._pass)
        elif error is None:
            result, why = sorting.stored_result(self.action._codec, value)
            if log.isEnabledFor(logging.DEBUG):
                self._log(logging.DEBUG, "happened")
            self._report(Report(Outcome.HAPPENED, why and self._scrubbed(why), result))
        elif isinstance(error, ResultLost) and self._pass is None:
            self._log(logging.WARNING, f"happened: {self._scrubbed(str(error))!r}")
            self._report(Report(Outcome.HAPPENED, self._scrubbed(str(error))))
        else:
            self._report(self._sorted(error, started))
            # Ctrl-C is only ever raised in the main thread. Any other is the handler's own.
            on_main_thread = threading.current_thread() is threading.main_thread()
            if isinstance(error, KeyboardInterrupt) and on_main_thread and self.action._is_async:
                raise error

    def _sorted(self, error: BaseException, started: bool) -> Report:
        if started:
            news = sorting.of_error(self, error)
        else:
            reason = f"Before the handler started: {describe(error)}"
            news = Report(Outcome.NOTHING, reason, delay=self.backoff())
        news.reason = news.reason and self._scrubbed(news.reason)
        news.code = news.code and self._scrubbed(news.code)[:NAME_CHARS]
        expected = not isinstance(error, Exception) or type(error).__module__.startswith("semel.")
        level = logging.INFO if expected and news.outcome is Outcome.NOTHING else logging.WARNING
        if level == logging.INFO and self.record.facts.silent:  # its handler speaks for itself
            level = logging.DEBUG
        if log.isEnabledFor(level):
            trace = "" if expected else "\n" + "".join(traceback.format_exception(error)).rstrip()
            what = "did nothing" if news.outcome is Outcome.NOTHING else "has an unknown outcome"
            self._log(level, f"{what}: {news.reason!r}{self._scrubbed(trace)}")
        return news

    def _scrubbed(self, text: str) -> str:
        return without_secrets(text, self.record)

    def _log(self, level: int, text: str) -> None:
        about = {"action": self.action.name, "key": self.record.key, "attempt": self.record.attempt}
        log.log(level, "%s %r attempt %d %s", *about.values(), text, extra=about)

    def backoff(self) -> float:
        try:
            return self.action._declared.wait_after(self.record.spent, self.worker.host.random())
        except Exception as error:
            self._log(logging.ERROR, f"has a backoff function that failed: {describe(error)}")
            return backoff_seconds(self.record.spent)

    def _report(self, news: Report) -> None:
        self._write_outcome(
            Finish(self.record, self.id, news, awaited_here=self.caller is not None)
        )

    def _park(self, workflow: Pass) -> None:
        def park(record: Record, now: float) -> None:
            why = workflow.parked_because
            attempts.park(record, self.id, op.found, why, now, workflow.without_result)

        op = Change(self.record.id, park, others=workflow.parked_on, persistent=True)
        self._write_outcome(op)

    def _write_outcome(self, op: Finish | Change) -> None:
        self.reported = True
        if self.caller is not None:
            op.overdue = functools.partial(settle, self.caller, None)
        try:
            self.ledger.submit(op, self._written, self.worker.settlement)
        except ShuttingDown as error:
            op.error = error
            self._written(op)

    def _written(self, op: Finish | Change) -> None:
        if op.error is not None and not self._abandoned:
            self._log(logging.ERROR, f"ended, but its outcome could not be recorded: {op.error}")
        if self._span is not None:
            parked = Report(Outcome.NOTHING, refund=True)
            self._end_span(
                op.news if isinstance(op, Finish) else parked, None if op.error else op.record
            )
        self.worker.finished(self)
        if self.caller is not None:
            settle(self.caller, op.record or self.record, op.error)

    def _end_span(self, news: Report, written: Record | None) -> None:
        span, self._span = self._span, None
        if span is not None and self.worker.registry.spans is not None:
            self.worker.registry.spans.end_attempt(span, news, written)

    def release_caller(self) -> None:
        """Let the caller watch the ledger instead: the answer may now come from elsewhere."""
        if self.caller is not None:
            settle(self.caller, self.record)

    def pass_deadline(self) -> None:
        self.overdue, self.timed = True, False
        self.release_caller()
        if self._task is not None:
            self._task.cancel()
        else:  # a thread cannot be stopped, so it keeps its slot
            self._log(logging.WARNING, "is past its timeout, and its thread keeps a slot")
            silence = Silence(sorting.overdue_reason(self.action._terms.timeout))
            self.change(lambda r, now: attempts.give_up(r, self.id, silence, None, now))

    def change(self, apply: Callable[[Record, float], object]) -> None:
        op = Change(self.record.id, apply, persistent=True)
        self.ledger.submit(op, lambda _: None, self.worker.settlement)

    def request_stop(self, reason: str) -> None:
        self.stop_reason = self.stop_reason or reason

    def interrupt(self, *, even_in_its_effect: bool = False) -> None:
        if self._task is not None and (even_in_its_effect or self.harmless_so_far):
            self._task.cancel()

    def abandon(self) -> None:
        """The worker is leaving without this handler's word."""
        self.timed, self._abandoned = False, True
        reason = "Its worker shut down before it had finished."

        def give_up(record: Record, now: float) -> None:
            silence = Silence(reason, max(now, record.deadline or now), clean=True)
            attempts.give_up(record, self.id, silence, None, now)

        self.change(give_up)
        self._end_span(
            Report(Outcome.NOTHING if self.harmless_so_far else Outcome.UNKNOWN, reason), None
        )
        self.release_caller()

    async def note(self, notes: dict[str, Any]) -> None:
        op = Change(self.record.id, lambda record, now: attempts.note(record, self.id, notes, now))
        await self.ledger.perform(op, self.worker.settlement)

    async def note_if_current(self, notes: dict[str, Any]) -> bool:
        """Whether they were noted, which they are not once this attempt has been given up."""

        def note(record: Record, now: float) -> bool:
            if current := attempts.is_current(record, self.id):
                attempts.note(record, self.id, notes, now)
            return current

        op = Change(self.record.id, note)
        return bool((await self.ledger.perform(op, self.worker.settlement)).answer)

    async def enter(self) -> None:
        await self.record_entry()
        self.step_inside()

    async def record_entry(self) -> None:
        if self._entering or self.action._terms.workflow:
            raise InvalidInput("ctx.irreversible() is for an action's one effect, and entered once")
        self._entering = True
        if self.action._terms.prepares and not self.stop_requested:
            op = Change(self.record.id, lambda record, now: attempts.enter(record, self.id, now))
            try:
                allowed = (await self.ledger.perform(op)).answer
            except BaseException:
                self._entering = False
                raise
            if not allowed:
                self.request_stop("It was stopped before its effect.")

    def step_inside(self) -> None:
        """The last look before the effect. The process may have been frozen since the write."""
        prepares = self.action._terms.prepares
        if prepares:
            now = self.worker.host.monotonic()
            self.overdue |= self.ends_at is not None and now >= self.ends_at
            if now >= self.worker.lease.valid_until:
                self.request_stop("Its worker's lease lapsed before its effect.")
            if self.stop_requested:
                raise Interrupted
        # The handler may end in another task or thread at this very moment. Each side writes its
        # flag before it reads the other's, so either this stops or the report says "unknown".
        self.entered = self.may_have_acted = True
        if prepares and self._handler_ended:
            raise Interrupted
