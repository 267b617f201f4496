"""Workflows that sleep, receive and remember, and the deploys that rename one of their steps."""

from __future__ import annotations

import asyncio
import functools
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import semel
from semel.loops import run_inline

if TYPE_CHECKING:
    from simulation.process import Process
    from simulation.world import World

JOURNEY = "journey"
SIGNAL = "go"


class Release(NamedTuple):
    step: str  # the name of the step that deploys rename
    was: str | None = None
    version: int = 1


FIRST, CARELESS, MENDED = Release("charge"), Release("capture"), Release("capture", "charge", 2)


class Leg(NamedTuple):
    what: str  # sleep, receive, remember, step, renamed, beside or race
    seconds: float | None


@dataclass(frozen=True)
class Itinerary:
    """What a seed decides about its journeys."""

    action: str  # of every step
    sync: bool
    legs: dict[str, list[Leg]]  # by key
    deploys: list[tuple[float, Release]]

    def release_at(self, moment: float) -> Release:
        return next((new for at, new in reversed(self.deploys) if at <= moment), FIRST)


def draw(chance: random.Random, actions: list[str], storm_seconds: float) -> Itinerary:
    sync = chance.random() < 0.25
    kinds = ["sleep", "receive", "receive", "remember", "step", *["beside", "race"] * (not sync)]

    def legs() -> list[Leg]:
        whats = chance.choices(kinds, k=chance.randint(2, 4))
        whats.insert(chance.choice((0, 0, 1)), "renamed")
        times = {"receive": (None, 0.0, 0.3, 1.0)}
        return [Leg(what, chance.choice(times.get(what, (0.05, 0.4, 1.2)))) for what in whats]

    releases = chance.choice(([], [MENDED], *[[CARELESS, MENDED]] * 2, [CARELESS, FIRST, MENDED]))
    first = chance.uniform(0.2, 0.6) * storm_seconds
    gaps = [chance.uniform(0.5, 3) for _ in releases]  # a pass takes a second to diverge
    moments = [first + sum(gaps[:number]) for number in range(len(releases))]
    journeys = {f"j{number}": legs() for number in range(chance.randint(1, 4))}
    return Itinerary(
        chance.choice(actions), sync, journeys, list(zip(moments, releases, strict=True))
    )


def declare(world: World, process: Process, app: semel.App) -> None:
    itinerary, auditor = world.scenario.itinerary, world.wait_auditor
    assert itinerary is not None
    release = auditor.releases[process] = itinerary.release_at(world.scheduler.now)
    action = semel.Action(app._binding, app._registry.actions[itinerary.action])

    async def call(holder: Any, method: str, *args: Any, **named: Any) -> Any:
        world.faults.in_a_handler(process)
        if itinerary.sync:
            return getattr(holder, f"{method}_sync")(*args, **named)
        return await getattr(holder, method)(*args, **named)

    async def journey(ctx: semel.Context, amount: int) -> str:
        world.check(auditor.pass_began, ctx.key, ctx.version, release)

        async def step(name: str, was: str | None = None) -> None:
            await call(action.once(ctx.child_key(name, was=was)), "run", amount=1)

        async def sleep(number: int, seconds: float) -> None:
            world.check(auditor.asks, ctx.key, number, seconds)
            await call(ctx, "sleep", str(number), seconds)
            world.check(auditor.woke, ctx.key, number)

        async def receive(number: int, timeout: float | None) -> None:
            world.check(auditor.asks, ctx.key, number, timeout)
            world.check(
                auditor.received,
                ctx.key,
                number,
                await call(ctx, "receive", SIGNAL, int, timeout=timeout),
            )

        async def later(number: int, seconds: float) -> None:
            await sleep(number, seconds)
            await step(f"{number}b")

        async def soon(number: int) -> None:
            await asyncio.sleep(world.chance.uniform(0, 0.05))  # so branches change their order
            await step(f"{number}a")

        for number, (what, seconds) in enumerate(itinerary.legs[ctx.key]):
            if what == "sleep":
                await sleep(number, seconds or 0.0)
            elif what == "receive":
                await receive(number, seconds)
            elif what == "remember":
                made = await call(ctx, "remember", "n", lambda: next(world.scheduler.serials))
                world.check(auditor.answered, ctx.key, number, made)
            elif what == "step":
                await step(str(number))
            elif what == "renamed":
                await step(release.step, release.was)
            elif what == "beside":
                await asyncio.gather(later(number, seconds or 0.0), soon(number))
            else:
                racers = (ctx.sleep(str(number), seconds or 0.0), ctx.receive(f"race {number}"))
                world.check(auditor.answered, ctx.key, number, await _winner(*racers))
        if ctx.version > 1:
            await step("new")
        return "arrived"

    handler: Callable[..., Any] = journey
    if itinerary.sync:
        handler = functools.wraps(journey)(lambda *a, **named: run_inline(journey(*a, **named)))
    app.workflow(name=JOURNEY, version=release.version, backoff=0.05)(handler)


async def _winner(*racers: Any) -> list[int]:
    tasks = [asyncio.create_task(racer) for racer in racers]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
    for task in done:
        task.result()
    return sorted(map(tasks.index, done))
