"""A simulated process: the `Host` that one opening of the app sees."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Any

from semel.host import Host
from simulation.loop import Loop
from simulation.scheduler import Thread

if TYPE_CHECKING:
    from simulation.disk import Database
    from simulation.world import World

EPOCH = 1_800_000_000.0


class _SideLoop:
    def __init__(self, loop: Loop) -> None:
        self.loop = loop

    def stop(self) -> None:
        """It stops with the process, which ends as soon as its app is closed."""


class Process(Host):
    def __init__(self, world: World, name: str) -> None:
        self.name = name
        self.alive = True
        self.died_at = math.inf
        self.leaving = False
        self.databases: list[Database] = []
        self.loops: list[Loop] = []
        self.threads: list[Thread] = []
        self.lease_until = math.inf
        self._lapsed_at = -math.inf
        self._world = world
        self._scheduler = world.scheduler
        self._booted_ago = world.chance.uniform(10, 1e5)
        self._shares_locks = world.chance.random() < world.scenario.share_locks
        self.loop = self._new_loop()

    def time(self) -> float:
        return EPOCH + self._scheduler.now

    def monotonic(self) -> float:
        return self._booted_ago + self._scheduler.now

    def uptime(self) -> float:
        return self._scheduler.now

    def boot_id(self) -> str:
        return "simulated"

    def random(self) -> float:
        return self._world.chance.random()

    def new_id(self) -> str:
        return f"{int(self.time() * 1000):012x}{self._world.chance.getrandbits(80):020x}"

    def process_name(self) -> str:
        return self.name

    def run_in_thread(self, job: Callable[[], object]) -> None:
        self._new_thread(job)

    def side_loop(self, name: str) -> Any:
        return _SideLoop(self._new_loop())

    def hold_life_lock(self, path: Path) -> Callable[[], None]:
        if self._shares_locks:
            self._world.life_locks[path] = self
        return lambda: self.forget_life_lock(path)

    def is_proven_dead(self, path: Path) -> bool:
        holder = self._world.life_locks.get(path)
        return holder is not None and not holder.alive

    def forget_life_lock(self, path: Path) -> None:
        self._world.life_locks.pop(path, None)

    def _new_thread(self, body: Callable[[], object]) -> Thread:
        self.threads.append(thread := Thread(self._scheduler, body))
        return thread

    def _new_loop(self) -> Loop:
        self.loops.append(loop := Loop(self._scheduler, self._new_thread, self._on_error))
        return loop

    def _on_error(self, context: dict[str, Any]) -> None:
        self._world.fail("no internal error", context["message"], context.get("exception"))

    # What is done to it.

    def freeze(self, seconds: float) -> None:
        for thread in self.threads:
            thread.hold(seconds)
        if (current := self._scheduler.current) in self.threads:
            current.give_way()

    def kill(self) -> None:
        """No `finally` runs. The kernel drops its locks, and its open transaction is lost."""
        if self.alive:
            self.alive, self.died_at = False, self._scheduler.now
            for database in self.databases:
                database.drop()
            self._world.on_death(self)
        self.freeze(math.inf)

    def hear_of_lease(self, until: float) -> None:
        if self.lease_until <= self._scheduler.now:
            self._lapsed_at = self._scheduler.now
        self.lease_until = until

    def lapsed_since(self, moment: float) -> bool:
        """Whether its handlers may have been given up for gone at some time since then."""
        return self.leaving or self._lapsed_at >= moment or self.lease_until <= self._scheduler.now


def block_on(loop: Loop, work: Coroutine[Any, Any, Any]) -> Any:
    """Stands in for `semel.loops.block_on`, which would block the one real thread."""
    thread = loop._scheduler.current
    assert thread is not None
    future = asyncio.run_coroutine_threadsafe(work, loop)
    future.add_done_callback(lambda _: thread.wake())
    while not future.done():
        thread.wait()
    return future.result()
