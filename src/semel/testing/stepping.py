"""Moves a still clock from one due moment to the next, with the worker at rest before each move."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import math
from collections.abc import AsyncIterator, Set
from typing import NamedTuple

from semel.core.errors import ShuttingDown
from semel.loops import Wakeup, post
from semel.runtime.attempt import Attempt
from semel.runtime.definition import Definition
from semel.runtime.engine import Engine
from semel.runtime.waiting import is_answered
from semel.store import claiming, rows
from semel.store.session import Session
from semel.store.throttle import Allowance
from semel.testing.host import StillHost, Wait

# Every commit wakes the stepper. These only cover what ends without one.
_BUSY_LOOK_SECONDS = 0.002
_IDLE_LOOK_SECONDS = 0.05


class Outlook(NamedTuple):
    """Seconds until each is next due: zero or less if it is due now, infinite if it never is."""

    work_in: float
    check_in: float

    @property
    def next_in(self) -> float:
        return min(self.work_in, self.check_in)


class Stepper:
    """Lives on the worker's loop. Only `set` may be called from elsewhere."""

    def __init__(self, engine: Engine, host: StillHost) -> None:
        assert engine.worker is not None
        self.engine, self.host, self.worker = engine, host, engine.worker
        self._turn = asyncio.Lock()
        self._commits = 0
        self._committed = Wakeup()
        self._caller_waits = Wakeup()
        engine.ledger.on_commit.append(self._hear_of_commit)
        # A caller that begins its own command waits on the attempt, where the host cannot see it.
        self.worker.reserve_for_caller = lambda action: False  # type: ignore[method-assign]

    def _hear_of_commit(self, session: Session, ops: int) -> None:
        if ops or session.written:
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
        # A step too small for a float to take would be taken for ever.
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
        look = functools.partial(self._look, waits)
        outlook = await self.engine.ledger.transact(look, repeatable=True)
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
        worker, writer = self.worker, self.engine.ledger._writer
        if self.engine.is_checking or worker.reserved != len(worker.running):
            return True
        if writer._queue or writer._turn.locked():
            return True
        waiting = {wait.attempt for wait in waits}
        return not all(attempt in waiting or _is_hung(attempt) for attempt in worker.running)

    async def _look(self, waits: Set[Wait], session: Session) -> Outlook | None:
        """None if someone who waits is about to be answered."""
        engine, actions = self.engine, self.engine.by_stored_name
        awaited = await rows.by_ids(session.tx, {wait.command for wait in waits}) if waits else []
        if any(is_answered(engine, record) for record in awaited):
            engine.ledger._watcher.look_now()
            return None
        if not self.worker.accepting:
            return Outlook(math.inf, math.inf)
        agenda = await claiming.agenda(session.tx, self.worker.registry.name, list(actions))
        work = [math.inf if agenda.review_in is None else agenda.review_in]
        for name, wait in agenda.begin_in.items():
            work.append(wait if wait > 0 else await self._room_in(session, name, actions[name]))
        checks = [
            wait if wait > 0 else await self._room_in(session, name, actions[name], for_checks=True)
            for name, wait in agenda.check_in.items()
            if actions[name].check
        ]
        return Outlook(min(work), min(checks, default=math.inf))

    async def _room_in(
        self, session: Session, name: str, action: Definition, *, for_checks: bool = False
    ) -> float:
        """Seconds until the action's limits let a due command or check begin."""
        declared = action.declared
        if not (for_checks or self.worker.room_for(action)):
            return math.inf
        if declared.concurrency is None and declared.rate is None:
            return 0.0
        allowance = Allowance(self.worker.registry.name, name, declared.concurrency, declared.rate)
        if await allowance.room(session.tx, 1, for_checks=for_checks):
            return 0.0
        return allowance.opens_in or (allowance.check_ends_at or math.inf) - session.now


def _is_hung(attempt: Attempt) -> bool:
    """A thread past its deadline, which nothing can stop."""
    return attempt.overdue and attempt.task is None and not attempt.reported
