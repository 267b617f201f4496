"""Runs commands in this process. Everything here happens on the loop that opened the app."""

from __future__ import annotations

import asyncio
import contextvars
import functools
import math
from collections import deque
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any

from semel.core import attempts
from semel.core.attempts import Outcome, Report
from semel.core.errors import Error
from semel.core.intake import Draft
from semel.core.limits import WORKFLOWS_IN_MEMORY
from semel.core.record import Record
from semel.core.rule import Stop
from semel.loops import Bell, call_on, post, settle
from semel.runtime.attempt import Attempt
from semel.runtime.checking import Checker
from semel.runtime.dispatch import Dispatcher
from semel.runtime.lease import Lease, Load
from semel.runtime.recovery import Recovery
from semel.runtime.workflow import current_pass
from semel.store.ops import Accept, Change
from semel.store.session import Session
from semel.store.workers import LiveAttempt

if TYPE_CHECKING:
    from semel.runtime.action import Action
    from semel.runtime.engine import Engine

_SHUTDOWN = "Its worker was shutting down."
# How long a handler that has been cancelled gets to unwind and report.
_UNWIND_SECONDS = 1.0
_DISOWNED_KEPT = 10_000


class Worker:
    def __init__(self, engine: Engine, concurrency: int, lease_seconds: float, deps: Any) -> None:
        self.engine = engine
        self.ledger, self.host, self.registry = engine.ledger, engine.host, engine.registry
        self.app = engine.registry.name
        self.deps = deps
        self.loop = asyncio.get_running_loop()
        self.settlement = self.ledger.take_settlement()
        self.lease = Lease(self.ledger, self.settlement, self.app, lease_seconds, self._load)
        self.checker = Checker(self, concurrency)
        self.accepting = False
        self.concurrency = self.free_slots = concurrency
        self.room_for_workflows = WORKFLOWS_IN_MEMORY
        self.running: dict[Attempt, asyncio.Task[None]] = {}
        self.next_deadline = math.inf
        self._deadline_timer: asyncio.TimerHandle | None = None
        self._dispatcher = Dispatcher(self)
        self._dispatching: asyncio.Task[None] | None = None
        self._quieter = Bell()
        self._disowned: deque[str] = deque(maxlen=_DISOWNED_KEPT)
        self._context = contextvars.copy_context()
        self._context.run(current_pass.set, None)

    def _load(self) -> Load:
        return list(self.engine.by_stored_name), len(self.running), self.concurrency

    @property
    def asking(self) -> bool:
        return self.checker.taking or bool(self.checker.tasks)

    @property
    def reserved(self) -> int:
        """Places taken by attempts, and by begins that are being written."""
        return self.concurrency - self.free_slots + WORKFLOWS_IN_MEMORY - self.room_for_workflows

    async def begin_work(self, on_drain: Callable[[], object]) -> None:
        recovery = Recovery(self.engine, self.lease, self._hear_of_stop)
        recovery.on_survey = self._look_for_disowned
        self.lease.after_beat = recovery.run_pass
        self.lease.on_drain = lambda: post(self.loop, on_drain)
        self.lease.on_revival = lambda: post(self.loop, self._say_still_alive)
        self.ledger.on_due.append(lambda: call_on(self.loop, self._dispatcher.hint))
        self.ledger.on_commit.append(self._look_for_stops)
        await self.lease.start()
        self.ledger.listen()
        self.accepting = True
        self._dispatching = self.spawn(self._dispatcher.run())

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        return self.loop.create_task(work, context=self._context.copy())

    def look_for_work(self) -> None:
        self._dispatcher.bell.ring()

    # Slots. A command is begun only when one is reserved for it.

    def room_for(self, action: Action[..., Any]) -> int:
        return self.room_for_workflows if action._terms.workflow else self.free_slots

    def reserve(self, action: Action[..., Any], count: int) -> None:
        if action._terms.workflow:
            self.room_for_workflows -= count
        else:
            self.free_slots -= count

    def unreserve(self, action: Action[..., Any], count: int) -> None:
        self.reserve(action, -count)
        if not self.accepting:
            self._quieter.ring()
        elif count and self._dispatcher.starved:
            self._dispatcher.bell.ring()

    def reserve_for_caller(self, action: Action[..., Any]) -> bool:
        """Callers do not overtake commands that are already waiting for a slot."""
        declared = action._declared
        if (
            self.accepting
            and not (self._dispatcher.starved or declared.concurrency or declared.rate)
            and self.room_for(action) > 0
            and self.host.monotonic() < self.lease.valid_until
        ):
            self.reserve(action, 1)
            return True
        return False

    def accept_and_begin(
        self, action: Action[..., Any], draft: Draft, values: dict[str, Any], *, until_done: bool
    ) -> asyncio.Future[Any]:
        """One write for both, in a reserved slot. Cancelling the future stops nothing."""
        caller: asyncio.Future[Any] = self.loop.create_future()

        def accepted(op: Accept) -> None:
            record = op.record
            if op.error or record is None or not was_begun_by(record, draft.id):
                self.unreserve(action, 1)
                settle(caller, record, op.error)
            elif until_done:
                self.start(action, record, values, draft.id, op.tried_at, caller)
            else:
                self.start(action, record, values, draft.id, op.tried_at)
                settle(caller, record)

        op = Accept(draft, self.lease.id)
        op.overdue = functools.partial(settle, caller, None)
        try:
            self.ledger.submit(op, accepted)
        except Error:
            self.unreserve(action, 1)
            raise
        return caller

    def disown(self, command: str) -> None:
        """Take back an accept's unconfirmed begin, now or whenever it lands. No handler started."""
        self._disowned.append(command)
        self._unbegin(command)

    def _unbegin(self, command: str) -> None:
        news = Report(Outcome.NOTHING, "Its worker could not confirm the begin.", refund=True)
        op = Change(command, lambda r, now: attempts.report(r, command, news, now), persistent=True)
        self.ledger.submit(op, lambda _: None, self.settlement)

    def start(
        self,
        action: Action[..., Any],
        record: Record,
        values: dict[str, Any],
        attempt_id: str,
        begun_at: float,
        caller: asyncio.Future[Record] | None = None,
    ) -> None:
        attempt = Attempt(self, action, record, attempt_id, begun_at, caller)
        if not self.accepting:
            attempt.request_stop(_SHUTDOWN)
        self.running[attempt] = self.spawn(attempt.run(values))

    def finished(self, attempt: Attempt) -> None:
        del self.running[attempt]
        self.unreserve(attempt.action, 1)
        if attempt.action._declared.concurrency:
            self._dispatcher.not_before.pop(attempt.record.action, None)
            self._dispatcher.no_check_before.pop(attempt.record.action, None)
            self.look_for_work()

    # One timer serves every deadline, as most attempts end long before theirs.

    def watch_deadline(self, ends_at: float) -> None:
        if self._deadline_timer is not None:
            self._deadline_timer.cancel()
        self.next_deadline = ends_at
        wait = ends_at - self.host.monotonic()
        apart = self._context.copy()  # from the trace of the attempt that happened to set it
        self._deadline_timer = self.loop.call_later(wait, self._pass_deadlines, context=apart)

    def _pass_deadlines(self) -> None:
        now = max(self.host.monotonic(), self.next_deadline)
        self.next_deadline, self._deadline_timer = math.inf, None
        timed = [(a.ends_at, a) for a in self.running if a.timed and a.ends_at is not None]
        if later := [ends_at for ends_at, _ in timed if ends_at > now]:
            self.watch_deadline(min(later))
        for ends_at, attempt in timed:
            if ends_at <= now:
                attempt.pass_deadline()

    # News from the store's loop.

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
            post(self.loop, self._stop_attempt, record.id, record.attempt_id)

    def _stop_attempt(self, command: str, attempt_id: str) -> None:
        for attempt in self.running:
            if (attempt.record.id, attempt.id) == (command, attempt_id) and not attempt.stop_reason:
                attempt.request_stop("It was stopped before its effect.")
                attempt.interrupt()

    def _say_still_alive(self) -> None:
        for attempt in self.running:
            if not attempt.reported:
                attempt.change(lambda r, now, id=attempt.id: attempts.still_alive(r, id, now))  # type: ignore[misc]
        self.look_for_work()

    # Shutdown.

    def begin_leaving(self) -> None:
        """From here on, no new effect begins."""
        self.accepting = False
        self.lease.mark_leaving()
        self.look_for_work()
        for attempt in self.running:
            attempt.request_stop(_SHUTDOWN)

    async def stop(self, grace: float | None) -> None:
        """Stop what stops cleanly, and wait for the rest: without `grace`, to its deadline."""
        self.begin_leaving()
        for task in (self._dispatching, *self.checker.tasks):
            if task is not None:
                task.cancel()
        for attempt in self.running:
            attempt.interrupt()
        now = self.host.monotonic()
        if grace is None:
            ends = [attempt.ends_at or now for attempt in self.running]
            await self._until_quiet(max(ends, default=now) - now + _UNWIND_SECONDS)
            grace = 0.0
        unwind = min(_UNWIND_SECONDS, max(grace / 4, 0.1))
        await self._until_quiet(grace - unwind)
        for attempt in self.running:
            attempt.interrupt(even_in_its_effect=True)
        await self._until_quiet(unwind)
        for attempt in self.running:
            if not attempt.reported:
                attempt.abandon()
        if self._deadline_timer is not None:
            self._deadline_timer.cancel()

    async def _until_quiet(self, most_seconds: float) -> None:
        give_up_at = self.host.monotonic() + most_seconds
        while self.reserved:
            if (left := give_up_at - self.host.monotonic()) <= 0:
                return
            await self._quieter.wait(left)


def was_begun_by(record: Record, attempt_id: str) -> bool:
    return record.id == attempt_id and (
        record.attempt_id == attempt_id or attempt_id in record.facts.unheard
    )
