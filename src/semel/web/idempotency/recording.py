"""A handler's response, held back until its outcome is on disk."""

from __future__ import annotations

from collections.abc import Iterable

from semel.core.attempts import Outcome
from semel.core.signals import Refused, Retry
from semel.web.idempotency import outcomes
from semel.web.idempotency.door import Door
from semel.web.idempotency.outcomes import Ending, Head
from semel.web.idempotency.responses import Header


class Recording:
    head: Head | None = None
    overflowed = False  # too large to keep, so it is passed on as it comes, but for its last part

    def __init__(self, door: Door, command: str) -> None:
        self._door = door
        self._command = command
        self._parts: list[bytes] = []
        self._size = 0

    def start(self, status: int, headers: Iterable[Header]) -> None:
        self.head = outcomes.read_head(status, headers, self._door.release_on)
        self._parts, self._size = [], 0

    @property
    def in_doubt(self) -> bool:
        return self.head is None or self.head.outcome is Outcome.UNKNOWN

    def add(self, part: bytes) -> bytes:
        """Returns what can no longer be held, and is to be sent now."""
        if self.head is None:
            raise RuntimeError("the handler sent a body before it started its response")
        if not part or self.in_doubt:  # the client gets a problem instead of this body
            return b""
        self._size += len(part)
        self.overflowed = self._size > self._door.max_response_bytes
        due = self.take() if self.overflowed else b""
        self._parts.append(bytes(part))
        return due

    def take(self) -> bytes:
        held, self._parts = b"".join(self._parts), []
        return held

    def ending_with(self, error: BaseException) -> Ending:
        """A later refusal, as from a background task, does not undo the handler's own doubt."""
        if (
            self.head is not None
            and self.head.doubt_declared
            and isinstance(error, Refused | Retry)
        ):
            return self.ending()
        return outcomes.of_error(self._command, error)

    def ending(self) -> Ending:
        """Of a response that is complete."""
        if self.head is None:
            return outcomes.of_error(self._command, None)
        body = None if self.overflowed else b"".join(self._parts)
        return outcomes.of_response(self._command, self.head, body)
