"""What a handler or a check is told about the command it serves."""

from __future__ import annotations

import json
from datetime import UTC, datetime
from types import TracebackType
from typing import TYPE_CHECKING, Any

from semel.core import identity
from semel.core.codec import untyped_payload
from semel.core.command import moment
from semel.core.errors import InvalidInput
from semel.core.limits import NOTES_BYTES, checked_name
from semel.core.payload import masked
from semel.core.record import Record
from semel.host import Host
from semel.loops import block_on

if TYPE_CHECKING:
    from semel.runtime.attempt import Attempt


class Context:
    __slots__ = ("_attempt", "_child_names", "_deps", "_ends_at", "_host", "_notes", "_record")

    def __init__(
        self, record: Record, deps: Any, ends_at: float | None, host: Host, attempt: Attempt | None
    ) -> None:
        self._record = record
        self._deps = deps
        self._ends_at = ends_at  # by the monotonic clock, as this machine's own may be wrong
        self._host = host
        self._attempt = attempt  # None in a check
        self._notes: dict[str, Any] | None = None
        self._child_names: set[str] | None = None

    @property
    def key(self) -> str:
        return self._record.key

    @property
    def token(self) -> str:
        """The key to hand to the target: equal on every attempt and every machine."""
        return self._record.token

    @property
    def attempt(self) -> int:
        """This attempt's number, from 1."""
        return self._record.attempt

    @property
    def actor(self) -> str | None:
        return self._record.actor

    @property
    def deps(self) -> Any:
        """What the app's lifespan yielded."""
        return self._deps

    @property
    def deadline(self) -> datetime:
        """When this attempt is given up. A workflow's never comes."""
        left = self._seconds_left()
        return (
            datetime.max.replace(tzinfo=UTC) if left is None else moment(self._host.time() + left)
        )

    def _seconds_left(self) -> float | None:
        return None if self._ends_at is None else self._ends_at - self._host.monotonic()

    @property
    def stop_requested(self) -> bool:
        """Whether a cancel, a shutdown or the deadline would like this attempt to end."""
        return self._attempt is not None and self._attempt.stop_requested

    @property
    def notes(self) -> dict[str, Any]:
        """What this attempt and earlier ones have noted."""
        return dict(self._record.facts.notes if self._notes is None else self._notes)

    async def note(self, /, **facts: Any) -> None:
        """Store facts, such as a remote job's id, for later attempts, the check and operators."""
        attempt = self._own_attempt("note")
        payload = untyped_payload(facts, "notes")
        fresh = masked(payload.text, payload.secrets)
        notes = self.notes | fresh
        if (size := len(json.dumps(notes))) > NOTES_BYTES:
            raise InvalidInput(f"notes: {size:,} bytes is over the limit of {NOTES_BYTES:,}")
        await attempt.note(fresh)
        self._notes = self.notes | fresh

    def note_sync(self, /, **facts: Any) -> None:
        block_on(self._own_attempt("note").ledger.loop, self.note(**facts))

    async def track(self, ref: str, /, *, stamp: str | None = None, **payload: Any) -> None:
        """Enter a resource in the ledger before the effect that puts it up."""
        attempt = self._own_attempt("track")
        await attempt.worker.registry.doors["plans"].track(attempt, ref, stamp, payload)

    def track_sync(self, ref: str, /, *, stamp: str | None = None, **payload: Any) -> None:
        block_on(self._own_attempt("track").ledger.loop, self.track(ref, stamp=stamp, **payload))

    def irreversible(self) -> Irreversible:
        """The block, `with` or `async with`, in which a `prepares` action has its effect."""
        return Irreversible(self._own_attempt("irreversible"))

    def child_key(self, name: str) -> str:
        """The key of this workflow's child of that name: the same in every pass."""
        name = checked_name(name, "a child's name")
        self._child_names = self._child_names or set()
        if name in self._child_names:
            raise InvalidInput(
                f"the child name {name!r} is used twice in one pass; give each child its own"
            )
        self._child_names.add(name)
        return identity.child_key(self._record.action, self._record.key, name)

    def _own_attempt(self, method: str) -> Attempt:
        if self._attempt is None:
            raise InvalidInput(f"ctx.{method} is for handlers; a check only asks")
        return self._attempt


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
