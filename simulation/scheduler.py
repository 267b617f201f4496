"""The virtual clock, and the seeded choice of which thread runs next.

Each simulated thread is a greenlet, so it can be stopped anywhere that it calls into the
simulation: between two callbacks, inside a commit, or in the middle of a plain `def` handler.
"""

from __future__ import annotations

import asyncio
import heapq
import itertools
import math
import random
from collections.abc import Callable

import greenlet

_MEAN_TURN_SECONDS = 0.0001


class Scheduler:
    def __init__(self, chance: random.Random) -> None:
        self.now = 0.0
        self.serials = itertools.count()
        self.current: Thread | None = None
        self.stopped = False
        self.home = greenlet.getcurrent()
        self.runnable: list[Thread] = []
        self._chance = chance
        self._timers: list[tuple[float, int, Callable[[], object]]] = []

    def at(self, moment: float, callback: Callable[[], object]) -> None:
        heapq.heappush(self._timers, (moment, next(self.serials), callback))

    def after(self, seconds: float, callback: Callable[[], object]) -> None:
        self.at(self.now + seconds, callback)

    def run(self) -> None:
        timers, runnable, chance = self._timers, self.runnable, self._chance.random
        while not self.stopped:
            if timers and (timers[0][0] <= self.now or not runnable):
                moment, _, callback = heapq.heappop(timers)
                self.now = max(self.now, moment)
                callback()
            else:
                self.now += 2 * _MEAN_TURN_SECONDS * chance()
                runnable.pop(int(chance() * len(runnable))).take_turn()


class Thread:
    def __init__(self, scheduler: Scheduler, body: Callable[[], object]) -> None:
        self._scheduler = scheduler
        self._greenlet = greenlet.greenlet(body, scheduler.home)
        self._queued = False
        self.held_until = 0.0
        self.wake()

    @property
    def finished(self) -> bool:
        return bool(self._greenlet.dead)

    def wake(self) -> None:
        if not self._queued:
            self._queued = True
            self._scheduler.runnable.append(self)

    def hold(self, seconds: float) -> None:
        """Give it no turn for so long, whatever wakes it."""
        self.held_until = max(self.held_until, self._scheduler.now + seconds)

    def take_turn(self) -> None:
        scheduler = self._scheduler
        if self.held_until > scheduler.now:
            if self.held_until < math.inf:
                scheduler.at(self.held_until, lambda: scheduler.runnable.append(self))
        elif not self._greenlet.dead:
            self._queued = False
            scheduler.current = self
            self._greenlet.switch()
            scheduler.current = None

    def wait(self) -> None:
        """Until it is woken, which may be for another reason than the caller's."""
        # asyncio keeps the running loop for the real thread, and from Python 3.14 its task too.
        loop = asyncio._get_running_loop()
        task = loop and asyncio.current_task(loop)
        if task:
            asyncio._leave_task(loop, task)
        asyncio._set_running_loop(None)
        try:
            self._scheduler.home.switch()
        finally:
            asyncio._set_running_loop(loop)
            if task:
                asyncio._enter_task(loop, task)

    def give_way(self) -> None:
        self.wake()
        self.wait()

    def sleep(self, seconds: float) -> None:
        self.hold(seconds)
        self.give_way()

    def unwind(self) -> None:
        """Once the simulation is over."""
        self._greenlet.throw()
