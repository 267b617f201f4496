"""One process with the app open in it, from its start to its exit."""

from __future__ import annotations

import asyncio
import contextlib
import math
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any

import semel
from semel.loops import settle
from simulation import program
from simulation.process import Process

if TYPE_CHECKING:
    from simulation.world import World


class Node:
    def __init__(self, world: World, process: Process, *, works: bool) -> None:
        self.process = process
        self.works = works
        self.is_open = False
        self.app = program.build(world, process)
        self.on_death: list[Callable[[], object]] = []
        self._world = world
        self._told_to_leave: asyncio.Future[float | None] = process.loop.create_future()
        self.spawn(self._live)

    def spawn(self, work: Callable[[], Coroutine[Any, Any, object]]) -> None:
        async def watched() -> None:
            try:
                await work()
            except Exception as error:
                self._world.fail("no internal error", f"in {self.process.name}", error)

        self.process.loop.create_task(watched())

    def leave(self, grace: float | None) -> None:
        """With a `grace`, as on SIGTERM. Without, as at the end of `async with app`."""
        settle(self._told_to_leave, grace)

    async def _live(self) -> None:
        world, process = self._world, self.process
        with contextlib.suppress(semel.Unavailable):
            async with self.app.open(work=self.works):
                self.is_open = True
                world.note("is open", process)
                grace = await self._told_to_leave
                process.leaving = True
                if grace is not None:
                    await self.app._binding.current().shut_down(grace)
        self.is_open = False
        world.note("has closed", process)
        # A handler's thread may outlive the app for a moment.
        world.scheduler.after(world.chance.choice((0, 0, 0.5)), process.kill)
        for loop in process.loops:
            loop.thread.hold(math.inf)
        process.loop.thread.give_way()
