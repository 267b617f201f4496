"""One pass of a workflow: how it gets children, waits for them, and is parked."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NoReturn

from semel.core import parking
from semel.core.errors import InvalidInput, Unavailable
from semel.core.intake import Draft
from semel.core.record import Record
from semel.core.rule import State
from semel.loops import post
from semel.runtime.attempt import Attempt, Interrupted
from semel.runtime.definition import Definition
from semel.store.ledger import Ledger
from semel.store.ops import Change

# A pass that has only waited for this long leaves memory, and runs again when a child settles.
_IDLE_SECONDS = 60.0
_LOOK_SECONDS = 1.0
# An exception takes two or three turns of the event loop to come out through each `gather`.
_TURNS_TO_UNWIND = 16

current_pass: ContextVar[Pass | None] = ContextVar("semel_pass", default=None)


def pass_in(ledger: Ledger) -> Pass | None:
    """The workflow pass that is calling, unless it belongs to another app."""
    parent = current_pass.get()
    return parent if parent is not None and parent.attempt.ledger is ledger else None


def end_any_pass(outage: Unavailable) -> None:
    """The child may have run, so a workflow must not catch this and take another path."""
    if (calling := current_pass.get()) is not None:
        calling.attempt.request_stop(str(outage))
        raise Interrupted from outage


def gives_result(action: Definition, record: Record) -> bool:
    try:
        action.codec.result.load(record.result or "")
    except ValueError:
        return False
    return True


class Pass:
    def __init__(self, attempt: Attempt, is_crowded: Callable[[], bool]) -> None:
        self.attempt = attempt
        self._is_crowded = is_crowded
        self.parked_on: list[str] = []
        self.parked_because = ""
        self.without_result: dict[str, int] = {}  # the versions of such children, by id
        # Children that it was told did not succeed, since it last asked for one; and which task.
        self._told: dict[str, asyncio.Task[Any] | None] = {}
        self._over = False
        self._task, self._loop = asyncio.current_task(), asyncio.get_running_loop()
        self._awaited: Counter[str] = Counter()
        self._active_at = attempt.host.monotonic()

    def end(self) -> bool:
        """Whether it was parked. If so, whatever the handler went on to do does not count."""
        self._over = True
        return bool(self.parked_on)

    def parking(self) -> Change:
        """The write that ends a parked pass."""

        def park(record: Record, now: float) -> None:
            why = self.parked_because
            parking.park(record, self.attempt.id, op.found, why, now, self.without_result)

        op = Change(self.attempt.record.id, park, others=self.parked_on, persistent=True)
        return op

    def hear_of(self, child: Record) -> None:
        """The workflow's code is about to be shown this child."""
        if child.settled and child.state != State.SUCCEEDED and not child.facts.moved_past:
            self._told[child.id] = asyncio.current_task()

    async def let_other_branches_fail(self) -> None:
        """If another branch's failure is about to end the pass, this one has not moved past it."""
        if any(task is not asyncio.current_task() for task in self._told.values()):
            for _ in range(_TURNS_TO_UNWIND):
                await asyncio.sleep(0)

    def adopt(self, action: Definition, child: Draft, *, awaited: bool) -> None:
        parent = self.attempt.record
        if self._over or self.parked_on or self.attempt.stop_requested:
            raise Interrupted
        if awaited and child.lane and child.lane in (parent.lane, *parent.facts.outer_lanes):
            raise InvalidInput(
                f"{child.action} would wait for ever in the lane {child.lane!r}, "
                "which this workflow or one above it holds"
            )
        child.parent, child.parent_attempt = parent.id, self.attempt.id
        child.actor = child.actor or parent.actor
        child.moved_past, self._told = list(self._told), {}
        child.differs_from = lambda record: action.codec.differing(record, child.args)
        for listener in self.attempt.app.registry.on_child:
            listener(parent, action, child)
        self._active_at = self.attempt.host.monotonic()

    def refused(self, child: Draft) -> NoReturn:
        """The store did not accept this child."""
        if child.refusal:
            raise InvalidInput(child.refusal)
        self.attempt.request_stop("It was stopped, or has been resumed elsewhere.")
        raise Interrupted

    async def wait_for(self, child: Record, *, may_park: bool) -> Record:
        """The child, once it is settled. If it needs a person, this pass ends instead."""
        self._awaited[child.id] += 1
        try:
            while not child.settled:
                if child.state == State.IN_DOUBT:
                    self._park(child, "is in doubt")
                if may_park and self._is_better_parked(child):
                    self._park(child, f"is {child.state}")
                try:
                    async with asyncio.timeout(_LOOK_SECONDS):
                        child = await self.attempt.ledger.changed(child.id, child.version)
                except TimeoutError:
                    continue
            if child.lines and child.facts.confirmed and child.args is not None:
                action = self.attempt.app.action_of(child)
                if action is not None and not gives_result(action, child):
                    self.without_result[child.id] = child.version
                    self._park(child, "happened, but has no result: resolve it again with one")
            self._active_at = self.attempt.host.monotonic()
            return child
        finally:
            self._awaited -= Counter([child.id])

    def _is_better_parked(self, child: Record) -> bool:
        idle = self.attempt.host.monotonic() - self._active_at
        if idle >= (_LOOK_SECONDS if self._is_crowded() else _IDLE_SECONDS):
            return True
        delay = (child.facts.not_before or 0.0) - child.changed_at
        far_off = child.state == State.HELD or child.facts.parked or delay >= _IDLE_SECONDS
        # In another task it is one branch of several, and the others may have more to do.
        return far_off and asyncio.current_task() is self._task

    def _park(self, child: Record, why: str) -> NoReturn:
        if not self.parked_on and not self._over:
            self.parked_on = list(self._awaited)
            self.parked_because = f"Waiting for {child.action} {child.key!r}, which {why}."
            if child.facts.parked and child.reason:
                self.parked_because = child.reason
            if asyncio.current_task() is not self._task:
                post(self._loop, self.attempt.interrupt)
        raise Interrupted
