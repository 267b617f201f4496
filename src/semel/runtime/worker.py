"""An executor with slots: it gives each command that it begins a task on the app's loop."""

from __future__ import annotations

import asyncio
from typing import Any

from semel.core.attempts import was_begun
from semel.core.errors import Error
from semel.core.flow import OWN_LIMIT, QUEUES
from semel.core.intake import Draft
from semel.core.record import Record
from semel.loops import Wakeup, settle
from semel.runtime.app_ledger import AppLedger
from semel.runtime.attempt import Attempt
from semel.runtime.controls import Controls
from semel.runtime.definition import Definition
from semel.runtime.executor import Executor
from semel.runtime.lease import Load
from semel.runtime.room import Room, is_queueing
from semel.store.ops import Accept


class Worker(Executor):
    def __init__(self, app: AppLedger, concurrency: int, lease_seconds: float, deps: Any) -> None:
        super().__init__(app, lease_seconds, deps, asyncio.get_running_loop())
        self.concurrency = self.free_slots = concurrency
        self.room = Room()  # for workflows
        self.controls = Controls(app)
        self.wakeup = Wakeup()  # of the dispatcher
        self.starved = False  # work is due and no slot is free
        # Until when, by the monotonic clock, a limit allows no attempt, and no check.
        self.no_attempt_before: dict[str, float] = {}
        self.no_check_before: dict[str, float] = {}
        self.places_freed = 0  # counts the ends of attempts and checks that a `concurrency` counted

    def load(self) -> Load:
        return list(self.app.by_stored_name), len(self.running), self.concurrency

    def expect_child(self, parent: Attempt, child: Definition) -> None:
        self.room.put_below(parent.action, child)

    def should_park(self, attempt: Attempt, child: Record, *, for_long: bool) -> bool:
        action = self.app.action_of(child)
        queues = is_queueing(child, action, slots_are_free=not self.starved)
        if for_long and not (queues and self.starved):
            return True
        return self.room.wants_place_of(attempt.action, attempt.record, action, queues=queues)

    def is_busy(self) -> bool:
        return bool(self.reserved or self.running)

    @property
    def reserved(self) -> int:
        """Places taken by attempts, and by begins that are being written."""
        return self.concurrency - self.free_slots + self.room.taken

    def look_for_work(self) -> None:
        self.wakeup.set()

    # A command is begun only when a slot is reserved for it.

    def room_for(self, action: Definition) -> int:
        return self.room.free_for(action.name) if action.terms.workflow else self.free_slots

    def is_held(self, action: Definition) -> bool:
        return any(holds(action) for holds in self.registry.holds)

    def reserve(self, action: Definition, count: int) -> None:
        if action.terms.workflow:
            self.room.take(action.name, count)
        else:
            self.free_slots -= count

    def unreserve(self, action: Definition, count: int) -> None:
        self.reserve(action, -count)
        if not self.accepting:
            self._quieter.set()
        elif count and (self.starved or (action.terms.workflow and self.room.is_crowded)):
            self.look_for_work()

    def reserve_for_caller(self, action: Definition) -> bool:
        """Callers do not overtake commands that are already waiting for a slot."""
        if (
            self.accepting
            and not (self.starved or action.is_limited)
            and not (self.registry.holds and self.is_held(action))
            and self.room_for(action) > 0
            and self.host.monotonic() < self.lease.valid_until
        ):
            self.reserve(action, 1)
            return True
        return False

    def accept_and_begin(
        self, action: Definition, draft: Draft, values: dict[str, Any], *, until_done: bool
    ) -> asyncio.Future[Any]:
        """One write for both, in a reserved slot. Cancelling the future stops nothing."""
        op = Accept(draft, self.lease.id)
        op.caller = caller = self.loop.create_future()
        op.about = action, values, caller, until_done
        try:
            self.ledger.submit(op, self._accepted, None, self.loop)
        except Error:
            self.unreserve(action, 1)
            raise
        return caller

    def _accepted(self, op: Accept) -> None:
        action, values, caller, until_done = op.about
        record, attempt_id = op.record, op.draft.id
        if op.error or record is None or not was_begun_by(record, attempt_id):
            self.unreserve(action, 1)
            settle(caller, record, op.error)
        elif until_done:
            self.start(action, record, values, attempt_id, op.tried_at, caller)
        else:
            self.start(action, record, values, attempt_id, op.tried_at)
            settle(caller, record)

    def start(
        self,
        action: Definition,
        record: Record,
        values: dict[str, Any],
        attempt_id: str,
        begun_at: float,
        caller: asyncio.Future[Record] | None = None,
    ) -> None:
        attempt = self.admit(action, record, attempt_id, begun_at)
        attempt.has_slot, attempt.caller = True, caller
        if action.declared.cost is not None:
            self.controls.note_attempt(action, record)
        self.running[attempt] = self.spawn(self.execute(attempt, values))

    def _finished(self, attempt: Attempt) -> None:
        if attempt.action.is_limited:
            self.free_place(attempt.action, attempt.record.action)
        if not attempt.has_slot:
            super()._finished(attempt)
            return
        del self.running[attempt]
        self.unreserve(attempt.action, 1)

    def free_place(self, action: Definition, stored_name: str) -> None:
        if not (limits := [limit for limit in action.limits(stored_name) if limit.concurrency]):
            return
        names = [limit.name for limit in limits]
        if any(limit.per for limit in limits):
            names += [name for name in self.no_attempt_before if name.startswith(QUEUES)]
            names.append(OWN_LIMIT + stored_name)
        for name in names:
            self.no_attempt_before.pop(name, None)
            self.no_check_before.pop(name, None)
        self.places_freed += 1
        self.look_for_work()

    def _say_still_alive(self) -> None:
        super()._say_still_alive()
        self.look_for_work()

    def begin_leaving(self) -> None:
        super().begin_leaving()
        self.look_for_work()


def was_begun_by(record: Record, attempt_id: str) -> bool:
    return record.id == attempt_id and was_begun(record, attempt_id)
