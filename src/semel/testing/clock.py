"""The clock that a test holds."""

from __future__ import annotations

from datetime import datetime

from semel.core.command import moment
from semel.core.durations import Duration, seconds
from semel.core.errors import InvalidInput
from semel.loops import block_on, on_loop
from semel.runtime.waiting import loop_for_waiting
from semel.testing.host import StillHost, serving
from semel.testing.stepping import Stepper


class Clock:
    """The ledger's time. It stands still until it is moved, or the test waits for a command."""

    def __init__(self, host: StillHost) -> None:
        self._host = host
        self._stepper: Stepper | None = None

    def __repr__(self) -> str:
        return f"<Clock {self.now.isoformat()}>"

    @property
    def now(self) -> datetime:
        return moment(self._host.now)

    async def advance(self, time: Duration | datetime, /) -> None:
        """Move on by a duration or to an instant, and do everything that falls due on the way."""
        stepper, end = stepper_of(self), self._instant(time)
        if end < self._host.now:
            raise InvalidInput(f"advance cannot go back from {self.now} to {time}, but jump can")
        await on_loop(stepper.worker.loop, stepper.advance_to(end))

    def advance_sync(self, time: Duration | datetime, /) -> None:
        block_on(loop_for_waiting(stepper_of(self).engine, "advance_sync"), self.advance(time))

    def jump(self, time: Duration | datetime, /) -> None:
        """Move at once, as if the machine had slept: deadlines pass, and ticks are missed."""
        if self._stepper is None:
            self._host.now = self._instant(time)
        else:
            self._stepper.set(self._instant(time))

    def _instant(self, time: Duration | datetime) -> float:
        if not isinstance(time, datetime):
            return self._host.now + seconds(time, "the time to move by")
        if time.utcoffset() is None:
            raise InvalidInput("the time to move to is a datetime with no time zone; give it one")
        return time.timestamp()


def stepper_of(clock: Clock) -> Stepper:
    if serving.get() is not None:
        raise InvalidInput("advance waits for handlers, so a handler cannot call it; use jump")
    if (stepper := clock._stepper) is None:  # noqa: SLF001
        raise InvalidInput(
            "the app is not at work: advance is for the sandbox's block or the test function"
        )
    return stepper


def set_stepper(clock: Clock, stepper: Stepper | None) -> None:
    """A clock has a stepper while the sandbox's worker runs."""
    clock._stepper = stepper  # noqa: SLF001
