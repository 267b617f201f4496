"""A handler's response, held back until its outcome is on disk."""

from __future__ import annotations

import sys
from collections.abc import Iterable

from semel.core.attempts import Outcome
from semel.web.idempotency import outcomes
from semel.web.idempotency.options import Config
from semel.web.idempotency.outcomes import Ending, Head
from semel.web.idempotency.responses import Header


class Recording:
    head: Head | None = None
    overflowed = False  # too large to keep, so it is passed on as it comes, but for its last part

    def __init__(self, config: Config, command: str) -> None:
        self._config = config
        self._command = command
        self._parts: list[bytes] = []
        self._size = 0
        self._cause: BaseException | None = None

    def start(self, status: int, headers: Iterable[Header]) -> None:
        self.head = outcomes.read_head(status, headers, self._config.release_on)
        self._parts, self._size = [], 0
        # A framework that answers an error with a 500 does so while it is handling that error.
        self._cause = sys.exception()

    @property
    def has_its_declared_length(self) -> bool:
        headers = self.head.headers if self.head else ()
        return any(n.lower() == "content-length" and v == str(self._size) for n, v in headers)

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
        self.overflowed = self._size > self._config.max_response_bytes
        due = self.take() if self.overflowed else b""
        self._parts.append(bytes(part))
        return due

    def take(self) -> bytes:
        held, self._parts = b"".join(self._parts), []
        return held

    def ending_with(self, error: BaseException) -> Ending:
        """The ending of a handler that raised.

        A refusal that is raised after the response began comes from a background task or a stream,
        and so does not prove that nothing happened.
        """
        head = self.head
        if head is None or head.outcome is Outcome.NOTHING:
            return outcomes.of_error(self._command, error)
        if error is self._cause and not head.doubt_declared:
            return outcomes.of_error(self._command, error)
        return outcomes.unknown(self._command, error)

    def ending(self) -> Ending:
        """The ending of a handler whose response is complete."""
        if self.head is None:
            return outcomes.of_error(self._command, None)
        body = None if self.overflowed else b"".join(self._parts)
        return outcomes.of_response(self._command, self.head, body)
