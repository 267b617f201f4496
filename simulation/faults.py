"""When things go wrong. Nothing does once the storm is over."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from simulation.process import Process
    from simulation.world import World

_TICK_SECONDS = 0.1


class Crash(NamedTuple):
    """A crash at one chosen write, on top of those that the seed brings."""

    write: int
    side: str  # "before" or "after" its commit

    def __str__(self) -> str:
        return f"{self.side}:{self.write}"


class Faults:
    def __init__(self, world: World, crash: Crash | None) -> None:
        self.storm = True
        self.writes = 0
        self.struck: Counter[str] = Counter()
        self._world = world
        self._chance = world.chance
        self._odds = world.scenario.faults
        self._crash = crash
        self._disk_down_until = 0.0
        world.scheduler.after(_TICK_SECONDS, self._tick)

    def strikes(self, fault: str, where: Process | None = None) -> bool:
        if not self.storm or self._chance.random() >= self._odds[fault]:
            return False
        self.struck[fault] += 1
        self._world.note(f"! {fault}", where)
        return True

    def fail_a_statement(self, process: Process) -> bool:
        if self._world.scheduler.now < self._disk_down_until:
            return True
        return self.storm and self.strikes("failed statement", process)

    def _a_while(self) -> float:
        """From less than a timeout to more than the ledger's patience."""
        longest = self._chance.choice((0.3, 0.3, 1.0, 1.0, 2.5))
        if self._world.scenario.has("long") and self._chance.random() < 0.3:
            return self._chance.uniform(5, 7)
        return self._chance.uniform(0.01, longest)

    def at_a_write(self, process: Process, side: str) -> None:
        if self._crash == (self.writes, side) or self.strikes("crash at a write", process):
            process.kill()
        if self.strikes("freeze at a write", process):
            process.freeze(self._a_while())
        if self.strikes("slow commit", process):
            self._world.thread.sleep(self._chance.uniform(0, 0.03))

    def in_a_handler(self, process: Process) -> None:
        if self.strikes("crash in a handler", process):
            process.kill()
        if self.strikes("freeze in a handler", process):
            process.freeze(self._a_while())

    def _tick(self) -> None:
        world, pick = self._world, self._chance.choice
        if not self.storm:
            return
        world.scheduler.after(self._chance.uniform(0, 2 * _TICK_SECONDS), self._tick)
        if self.strikes("disk outage"):
            self._disk_down_until = world.scheduler.now + self._a_while()
        if self.strikes("target restart"):
            world.target.restart()
            if world.scenario.plan:
                world.scheduler.after(self._chance.uniform(0, 0.6), world.operator.reconcile)
        if not world.nodes:
            return
        process = (node := pick(world.nodes)).process
        if self.strikes("kill", process):
            process.kill()
        elif self.strikes("freeze", process):
            process.freeze(self._a_while())
        elif self.strikes("stalled thread", process):
            pick([t for t in process.threads if not t.finished]).hold(self._a_while())
        elif self.strikes("shutdown", process):
            node.leave(grace=pick((None, 0.0, 0.2, 1.0)))
