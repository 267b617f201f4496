"""One attempt that has been begun: where it stands, and what its handler may write meanwhile."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from semel.core import attempts
from semel.core.durations import backoff_seconds
from semel.core.errors import InvalidInput
from semel.core.payload import without_secrets
from semel.core.record import Record
from semel.loops import call_on, settle
from semel.runtime.app_ledger import AppLedger
from semel.runtime.definition import Definition
from semel.runtime.invoke import describe
from semel.runtime.lease import Lease
from semel.store.ops import Change

if TYPE_CHECKING:
    from opentelemetry.trace import Span

log = logging.getLogger("semel")

ENTERED_ONCE = "ctx.irreversible() is for an action's one effect, and entered once"


class Interrupted(BaseException):
    """Ends a handler at a point where it is safe to. It is no `Exception`: do not catch it."""


class WorkflowPass(Protocol):
    def interrupt(self) -> None: ...

    def will_park(self) -> bool: ...


class Attempt:
    has_slot = False  # unlike one that runs in place
    stop_reason: str | None = None
    overdue = False
    cut_off = False  # its task has been cancelled on a person's order
    timed = False  # whether the executor is watching its deadline
    entered = False
    # Whether `ctx.irreversible()` is open, or ended other than by an exception of its own code.
    may_have_acted = False
    handler_ended = False
    reported = False
    abandoned = False
    task: asyncio.Task[Any] | None = None  # set while an async handler can be interrupted
    cancels = 0  # how often that task has been cancelled for this attempt's sake
    caller: asyncio.Future[Record] | None = None  # is told once the outcome is on disk
    span: Span | None = None
    told: Sequence[attempts.Failure] = ()  # see `AttemptResult.told`
    workflow: WorkflowPass | None = None  # set while a workflow's function runs
    _entering = False

    def __init__(
        self,
        app: AppLedger,
        lease: Lease,
        action: Definition,
        record: Record,
        attempt_id: str,
        begun_at: float,
    ) -> None:
        self.app, self.ledger, self.host = app, app.ledger, app.host
        self.permit = lease.permit
        self.action = action
        self.record = record
        self.id = attempt_id
        self.ends_at = None if action.terms.workflow else begun_at + action.terms.timeout
        self._lease = lease
        self._begun_at = begun_at

    @property
    def stop_requested(self) -> bool:
        return self.stop_reason is not None or self.overdue

    @property
    def harmless_so_far(self) -> bool:
        terms = self.action.terms
        return terms.workflow or (terms.prepares and not self.entered)

    def why_not_start(self) -> str | None:
        """The process may have been frozen, or told to stop, since the begin was written."""
        now = self.host.monotonic()
        if self.stop_reason:
            return self.stop_reason
        if self.record.state != "running" or self.record.attempt_id != self.id:
            return "It was given up before its worker could start it."
        if now >= self._lease.valid_until or self._begun_at < self._lease.revived_at:
            return "Its worker's lease lapsed before it could start."
        if self.ends_at is not None and now >= self.ends_at:
            return "Its deadline passed before it could start."
        return None

    def scrubbed(self, text: str) -> str:
        return without_secrets(text, self.record)

    def log(self, level: int, text: str) -> None:
        about = {"action": self.action.name, "key": self.record.key, "attempt": self.record.attempt}
        log.log(level, "%s %r attempt %d %s", *about.values(), text, extra=about)

    def backoff(self) -> float:
        try:
            return self.action.declared.wait_after(self.record.spent, self.host.random())
        except Exception as error:
            self.log(logging.ERROR, f"has a backoff function that failed: {describe(error)}")
            return backoff_seconds(self.record.spent)

    def release_caller(self) -> None:
        """Let the caller watch the ledger instead: the answer may now come from elsewhere."""
        if self.caller is not None:
            settle(self.caller, self.record)

    def change(self, apply: Callable[[Record, float], object]) -> None:
        op = Change(self.record.id, apply, persistent=True)
        self.ledger.submit(op, lambda _: None, self.permit)

    def request_stop(self, reason: str) -> None:
        self.stop_reason = self.stop_reason or reason

    def interrupt(self, *, even_in_its_effect: bool = False) -> None:
        if self.task is not None and (even_in_its_effect or self.harmless_so_far):
            call_on(self.task.get_loop(), self._cancel_task)
        elif self.workflow is not None:
            self.workflow.interrupt()

    def _cancel_task(self) -> None:
        if self.task is not None:
            self.cancels += 1
            self.task.cancel()

    async def note(self, notes: dict[str, Any]) -> None:
        op = Change(self.record.id, lambda record, now: attempts.note(record, self.id, notes, now))
        await self.ledger.perform(op, self.permit)

    async def note_if_current(self, notes: dict[str, Any]) -> bool:
        """Whether they were noted, which they are not once this attempt has been given up."""

        def note(record: Record, now: float) -> bool:
            if current := attempts.is_current(record, self.id):
                attempts.note(record, self.id, notes, now)
            return current

        op = Change(self.record.id, note)
        return bool((await self.ledger.perform(op, self.permit)).answer)

    async def enter(self) -> None:
        await self.record_entry()
        self.step_inside()

    async def record_entry(self) -> None:
        if self._entering or self.action.terms.workflow:
            raise InvalidInput(ENTERED_ONCE)
        self._entering = True
        if self.action.terms.prepares and not self.stop_requested:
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
        prepares = self.action.terms.prepares
        if prepares:
            now = self.host.monotonic()
            self.overdue |= self.ends_at is not None and now >= self.ends_at
            if now >= self._lease.valid_until:
                self.request_stop("Its worker's lease lapsed before its effect.")
            if self.stop_requested:
                raise Interrupted
        # The handler may end in another task or thread at this very moment. Each side writes its
        # flag before it reads the other's, so either this stops or the report says "unknown".
        self.entered = self.may_have_acted = True
        if prepares and self.handler_ended:
            raise Interrupted
