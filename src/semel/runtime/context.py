"""What a handler or a check is told about the command it serves."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from types import TracebackType
from typing import Any, Protocol, TypeVar, overload

from semel.core import identity
from semel.core.codec import untyped_payload
from semel.core.command import moment
from semel.core.durations import Duration
from semel.core.errors import InvalidInput
from semel.core.limits import NOTES_BYTES, checked_name
from semel.core.payload import masked
from semel.core.record import Record
from semel.host import Host
from semel.loops import block_on
from semel.runtime.app_ledger import AppLedger
from semel.runtime.attempt import Attempt, Interrupted
from semel.runtime.journal import Journal
from semel.runtime.services import ServiceKey
from semel.runtime.workflow import Pass

T = TypeVar("T")
Timeout = Duration | datetime | None


class ResourceTracker(Protocol):
    async def track(
        self, attempt: Attempt, ref: str, stamp: str | None, payload: dict[str, Any]
    ) -> None: ...


RESOURCE_TRACKER = ServiceKey[ResourceTracker]()


@dataclass(slots=True)
class ContextState:
    """What is behind a `Context`, for the kernel, doors and connectors."""

    record: Record
    deps: Any
    ends_at: float | None  # by the monotonic clock, as this machine's own may be wrong
    host: Host
    attempt: Attempt | None  # None in a check
    checked_by: AppLedger | None = None  # set in a check
    notes: dict[str, Any] | None = None
    child_names: set[str] | None = None
    journal: Journal | None = None

    def seconds_left(self) -> float | None:
        return None if self.ends_at is None else self.ends_at - self.host.monotonic()

    def own_attempt(self, method: str) -> Attempt:
        if self.attempt is None:
            raise InvalidInput(f"ctx.{method} is for handlers; a check only asks")
        return self.attempt

    def own_journal(self, method: str) -> Journal:
        if self.attempt is None or not self.record.terms.workflow:
            raise InvalidInput(
                f"ctx.{method} is for workflows, and {self.record.action} is not one"
            )
        if self.journal is None:
            if not isinstance(self.attempt.workflow, Pass):
                raise Interrupted  # the pass is over, and has left this task or thread behind
            self.journal = Journal(self.attempt.workflow)
        return self.journal


def context_state(ctx: Context) -> ContextState:
    return ctx._state  # noqa: SLF001


class Context:
    __slots__ = ("_state",)

    def __init__(
        self, record: Record, deps: Any, ends_at: float | None, host: Host, attempt: Attempt | None
    ) -> None:
        self._state = ContextState(record, deps, ends_at, host, attempt)

    @property
    def key(self) -> str:
        return self._state.record.key

    @property
    def token(self) -> str:
        """The key to hand to the target: equal on every attempt and every machine."""
        return self._state.record.token

    @property
    def attempt(self) -> int:
        """This attempt's number, from 1."""
        return self._state.record.attempt

    @property
    def actor(self) -> str | None:
        return self._state.record.actor

    @property
    def deps(self) -> Any:
        """What the app's lifespan yielded."""
        return self._state.deps

    @property
    def deadline(self) -> datetime:
        """When this attempt is given up. A workflow's never comes."""
        left = self._state.seconds_left()
        return (
            datetime.max.replace(tzinfo=UTC)
            if left is None
            else moment(self._state.host.time() + left)
        )

    @property
    def stop_requested(self) -> bool:
        """Whether a cancel, a shutdown or the deadline would like this attempt to end."""
        return self._state.attempt is not None and self._state.attempt.stop_requested

    @property
    def notes(self) -> dict[str, Any]:
        """What this attempt and earlier ones have noted."""
        return dict(
            self._state.record.facts.notes if self._state.notes is None else self._state.notes
        )

    async def note(self, /, **facts: Any) -> None:
        """Store facts, such as a remote job's id, for later attempts, the check and operators."""
        attempt = self._state.own_attempt("note")
        payload = untyped_payload(facts, "notes")
        fresh = masked(payload.text, payload.secrets)
        notes = self.notes | fresh
        if (size := len(json.dumps(notes))) > NOTES_BYTES:
            raise InvalidInput(f"notes: {size:,} bytes is over the limit of {NOTES_BYTES:,}")
        await attempt.note(fresh)
        self._state.notes = self.notes | fresh

    def note_sync(self, /, **facts: Any) -> None:
        block_on(self._state.own_attempt("note").ledger.loop, self.note(**facts))

    async def track(self, ref: str, /, *, stamp: str | None = None, **payload: Any) -> None:
        """Enter a resource in the ledger before the effect that puts it up."""
        attempt = self._state.own_attempt("track")
        await attempt.app.registry.services[RESOURCE_TRACKER].track(attempt, ref, stamp, payload)

    def track_sync(self, ref: str, /, *, stamp: str | None = None, **payload: Any) -> None:
        block_on(
            self._state.own_attempt("track").ledger.loop, self.track(ref, stamp=stamp, **payload)
        )

    def irreversible(self) -> Irreversible:
        """The block, `with` or `async with`, in which a `prepares` action has its effect."""
        return Irreversible(self._state.own_attempt("irreversible"))

    @property
    def version(self) -> int:
        """The `version` that the workflow was declared with when this command was accepted."""
        return self._state.record.facts.accepted_version

    def child_key(self, name: str, *, was: str | None = None) -> str:
        """The key of this workflow's child of that name: the same in every pass.

        A workflow that already has a child under the former name, `was`, keeps that child.
        """
        key = self._own_key(checked_name(name, "a child's name"))
        if was is None:
            return key
        former = self._own_key(checked_name(was, "a child's former name"))
        calling = self._state.attempt and self._state.attempt.workflow
        return calling.earlier.renamed(former, key) if isinstance(calling, Pass) else key

    def _own_key(self, name: str) -> str:
        self._state.child_names = self._state.child_names or set()
        if name in self._state.child_names:
            raise InvalidInput(
                f"the child name {name!r} is used twice in one pass; give each child its own"
            )
        self._state.child_names.add(name)
        return identity.child_key(self._state.record.action, self._state.record.key, name)

    async def sleep(self, name: str, time: Duration | datetime) -> None:
        """In a workflow: wait for this long, counted from the first pass, or until this moment."""
        await self._state.own_journal("sleep").sleep(name, time)

    def sleep_sync(self, name: str, time: Duration | datetime) -> None:
        self._state.own_journal("sleep_sync").block_on(self.sleep(name, time), "ctx.sleep_sync")

    @overload
    async def receive(self, name: str, type: type[T]) -> T: ...
    @overload
    async def receive(self, name: str, type: type[T], *, timeout: Timeout) -> T | None: ...
    @overload
    async def receive(self, name: str, type: Any = Any, *, timeout: Timeout = None) -> Any: ...
    async def receive(self, name: str, type: Any = Any, *, timeout: Timeout = None) -> Any:
        """In a workflow: the value of the next signal of this name, or None after the timeout."""
        return await self._state.own_journal("receive").receive(name, type, timeout)

    @overload
    def receive_sync(self, name: str, type: type[T]) -> T: ...
    @overload
    def receive_sync(self, name: str, type: type[T], *, timeout: Timeout) -> T | None: ...
    @overload
    def receive_sync(self, name: str, type: Any = Any, *, timeout: Timeout = None) -> Any: ...
    def receive_sync(self, name: str, type: Any = Any, *, timeout: Timeout = None) -> Any:
        journal = self._state.own_journal("receive_sync")
        return journal.block_on(self.receive(name, type, timeout=timeout), "ctx.receive_sync")

    @overload
    async def remember(self, name: str, function: Callable[[], Awaitable[T]]) -> T: ...
    @overload
    async def remember(self, name: str, function: Callable[[], T]) -> T: ...
    async def remember(self, name: str, function: Callable[[], Any]) -> Any:
        """In a workflow: what a function with no effect returned when a pass first came here."""
        return await self._state.own_journal("remember").remember(name, _callable(function))

    def remember_sync(self, name: str, function: Callable[[], T]) -> T:
        journal = self._state.own_journal("remember_sync")
        value: T = journal.remember_sync(name, _callable(function))
        return value


def _callable(function: Callable[[], T]) -> Callable[[], T]:
    if not callable(function):
        raise InvalidInput(
            f"ctx.remember takes a function, as in `lambda: ...`, not {type(function).__name__}"
        )
    return function


class Irreversible:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt

    async def __aenter__(self) -> None:
        await self._attempt.enter()

    def __enter__(self) -> None:
        block_on(self._attempt.ledger.loop, self._attempt.record_entry())
        self._attempt.step_inside()

    def __exit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        # A block that was cancelled may have sent its request, whatever the handler says later.
        self._attempt.may_have_acted = not isinstance(error, Exception)

    async def __aexit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, trace)
