"""The machine as a test sees it: the clock stands still, and random numbers are repeatable."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass

from semel.core.errors import InvalidInput
from semel.host import Host
from semel.runtime.attempt import Attempt
from semel.runtime.context import Context, context_state

# How far the clock skips for a caller who set no limit. Without one, a schedule's next tick would
# always be a reason to skip further.
_LONGEST_WAIT_SECONDS = 366 * 86_400.0

serving: ContextVar[Context | None] = ContextVar("semel_serving", default=None)


def mark_as_serving(ctx: Context) -> Iterator[None]:
    """Wraps every handler, so that its waits for commands can be told from the test's own."""
    former = serving.set(ctx)
    try:
        yield
    finally:
        serving.reset(former)


@dataclass(eq=False)
class Wait:
    command: str
    until: float
    attempt: Attempt | None  # None if it is the test that waits


class StillHost(Host):
    """The monotonic clock stays real, as it times real work: handlers, locks and shutdown."""

    flushes_to_disk = False

    def __init__(self) -> None:
        self.now = float(int(time.time()))
        self.waits: set[Wait] = set()
        self.on_wait: Callable[[], object] | None = None  # set while a worker is at work

    def time(self) -> float:
        return self.now

    def uptime(self) -> None:
        """When a test moves the clock, that time has passed."""

    def random(self) -> float:
        return 0.0

    @contextlib.contextmanager
    def waiting_for(self, command: str, seconds: float | None) -> Iterator[None]:
        ctx = serving.get()
        if self.on_wait is None and ctx is None:
            raise InvalidInput(
                "nothing would end this wait: the app of an async test works only while the test "
                "function runs, so a fixture may submit commands but not wait for them"
            )
        until = self.now + (_LONGEST_WAIT_SECONDS if seconds is None else seconds)
        self.waits.add(wait := Wait(command, until, context_state(ctx).attempt if ctx else None))
        try:
            if self.on_wait is not None:
                self.on_wait()
            yield
        finally:
            self.waits.discard(wait)
