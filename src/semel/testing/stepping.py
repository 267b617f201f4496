"""Moves a test's clock from one due moment to the next, each time once the worker is idle."""

from __future__ import annotations

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Collection, Set

from semel.core.errors import ShuttingDown
from semel.core.record import Record
from semel.loops import Wakeup, post
from semel.operations import commands
from semel.operations.outlook import Outlook, is_writing
from semel.operations.outlook import outlook as outlook_of
from semel.runtime.attempt import Attempt
from semel.runtime.engine import Engine
from semel.testing.host import StillHost, Wait

# Every commit wakes the stepper. Polling only covers work that ends without a commit.
_BUSY_LOOK_SECONDS = 0.002
_IDLE_LOOK_SECONDS = 0.05


class Stepper:
    """Lives on the worker's loop. Only `set` may be called from elsewhere."""

    def __init__(self, engine: Engine, host: StillHost) -> None:
        assert engine.worker is not None
        self.engine, self.host, self.worker = engine, host, engine.worker
        self._turn = asyncio.Lock()
        self._commits = 0
        self._committed = Wakeup()
        self._caller_waits = Wakeup()
        commands.on_commit(engine, self._hear_of_commit)
        # A caller that began its own command would not be seen to wait, so no time would pass.
        self.worker.reserve_for_caller = lambda action: False  # type: ignore[method-assign]

    def _hear_of_commit(self, written: Collection[Record], ops: int) -> None:
        if ops or written:
            self._commits += 1
            post(self.worker.loop, self._committed.set)

    def set(self, now: float) -> None:
        self.host.now = now
        post(self.worker.loop, self._tell_worker)

    def _tell_worker(self) -> None:
        self.worker.no_attempt_before.clear()  # those are by the monotonic clock
        self.worker.no_check_before.clear()
        self._pass_deadlines()
        self.worker.look_for_work()

    def _pass_deadlines(self) -> None:
        for attempt in list(self.worker.running):
            if attempt.timed and (attempt.record.deadline or math.inf) <= self.host.now:
                self.worker.pass_deadline(attempt)

    def step(self, seconds: float) -> None:
        # The clock must move, even if `seconds` is too small to change a float.
        self.set(max(self.host.now + seconds, math.nextafter(self.host.now, math.inf)))

    async def advance_to(self, end: float) -> None:
        async with self._turn:
            while (next_in := (await self.come_to_rest()).next_in) <= end - self.host.now:
                self.step(next_in)
            self.set(max(end, self.host.now))

    @contextlib.asynccontextmanager
    async def skipping_for_callers(self) -> AsyncIterator[None]:
        task = asyncio.create_task(self._skip_for_callers())
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])

    def hear_of_wait(self) -> None:
        post(self.worker.loop, self._caller_waits.set)
        post(self.worker.loop, self._committed.set)

    def _callers_patience(self) -> float:
        ends = (wait.until for wait in list(self.host.waits) if wait.attempt is None)
        return max(ends, default=0.0) - self.host.now

    async def _skip_for_callers(self) -> None:
        with contextlib.suppress(ShuttingDown):
            while True:
                await self._caller_waits.wait(_IDLE_LOOK_SECONDS if self.host.waits else None)
                async with self._turn:
                    while self._callers_patience() > 0:
                        next_in = (await self.come_to_rest()).next_in
                        if next_in > self._callers_patience():
                            break
                        self.step(next_in)

    async def come_to_rest(self) -> Outlook:
        """Wait until nothing more will happen unless time passes."""
        quiet_looks = 0
        while True:
            await self.engine.make_ready()
            self._pass_deadlines()
            outlook = await self._outlook_if_at_rest()
            quiet_looks = 0 if outlook is None else quiet_looks + 1
            if outlook is None:
                await self._committed.wait(_BUSY_LOOK_SECONDS)
            # One branch of a workflow may be between two children while another waits.
            elif quiet_looks > 2 * bool(self.worker.running):
                return outlook

    async def _outlook_if_at_rest(self) -> Outlook | None:
        commits, waits = self._commits, set(self.host.waits)
        if self._is_busy(waits):
            return None
        outlook = await outlook_of(self.engine, self.worker, {wait.command for wait in waits})
        if outlook is None or (commits, waits) != (self._commits, self.host.waits):
            return None
        if outlook.next_in <= 0:
            self.worker.look_for_work()
            return None
        if self._is_busy(waits):
            return None
        deadlines = [a.record.deadline for a in self.worker.running if a.timed]
        left = [deadline - self.host.now for deadline in deadlines if deadline is not None]
        return outlook._replace(work_in=min([outlook.work_in, *left]))

    def _is_busy(self, waits: Set[Wait]) -> bool:
        worker = self.worker
        if self.engine.is_checking or worker.reserved != len(worker.running):
            return True
        if is_writing(self.engine):
            return True
        if any(a.workflow is not None and a.workflow.will_park() for a in worker.running):
            return True
        waiting = {wait.attempt for wait in waits}
        return not all(attempt in waiting or _is_hung(attempt) for attempt in worker.running)


def _is_hung(attempt: Attempt) -> bool:
    """A thread past its deadline, which nothing can stop."""
    return attempt.overdue and attempt.task is None and not attempt.reported
