"""semel's workflows, with default settings, on the standard event loop."""

import asyncio
import itertools
import logging
import time
from collections.abc import Callable

import psutil

import semel
from bench import load
from bench.processes import Figures

logging.getLogger("semel").setLevel(logging.ERROR)  # every round creates a ledger, and is told so
app = semel.App("bench")
_SUBMITTED_AT_ONCE = 1_000
_ran = _asked = _finished = 0
_step_seconds = 0.0


@app.action
async def step(ctx: semel.Context, number: int) -> int:
    global _ran
    if _step_seconds:
        await asyncio.sleep(_step_seconds)
    _ran += 1
    return number


@app.workflow
async def steps(ctx: semel.Context, number: int) -> int:
    global _asked, _finished
    for place in range(load.STEPS):
        _asked += 1
        number = await step.once(ctx.child_key(str(place))).run(number=number)
    _finished += 1
    return number


@app.workflow
async def sleeper(ctx: semel.Context) -> None:
    await ctx.sleep("long", "30d")


def one_sleeper(url: str) -> None:
    with app.open(url=url):
        sleeper.once("model").submit_sync()
        app.sync.drain()


def direct(url: str, seconds: float, first_number: int = 0) -> Figures:
    async def measure() -> Figures:
        def call(number: int) -> object:
            return steps.once(load.key(number)).run(number=number)

        numbers = itertools.count(first_number)
        async with app.open(url=url):
            await load.per_second(call, numbers, load.WARM_UP_SECONDS)
            rate = await load.per_second(call, numbers, seconds)
        assert _ran == (next(numbers) - first_number) * load.STEPS, "each step must run once"
        return {"steps": rate * load.STEPS}

    return asyncio.run(measure())


async def _submit(numbers: range) -> None:
    for start in range(0, len(numbers), _SUBMITTED_AT_ONCE):
        part = numbers[start : start + _SUBMITTED_AT_ONCE]
        await app.submit_many(steps, [(load.key(n), {"number": n}) for n in part])


async def _until(is_so: Callable[[], bool]) -> None:
    while not is_so():
        await asyncio.sleep(0.005)


def backlog(url: str, count: int, step_seconds: float = 0.0, window: float = 0.0) -> Figures:
    """Work through workflows that are all waiting. With a `window`, only for so many seconds."""

    async def measure() -> Figures:
        global _step_seconds
        async with app.open(url=url):
            await steps.once("warm-up").run(number=0)
            await app.pause(steps)
            await _submit(range(count))
            _step_seconds = step_seconds
            await app.resume(steps)
            if window:  # until every place is taken, and the steps queue
                await asyncio.sleep(window / 2)
            ran, asked, cpu, began = _ran, _asked, time.process_time(), time.perf_counter()
            if window:
                await asyncio.sleep(window)
            else:
                await _until(lambda: _finished > count)
                await app.drain()
                assert _ran - ran == count * load.STEPS, "each step must run once"
            done = _ran - ran
            return {
                "wall": (time.perf_counter() - began) / done * 1e6,
                "cpu": (time.process_time() - cpu) / done * 1e6,
                "asks": (_asked - asked) / done,
                "memory": psutil.Process().memory_info().rss / 2**20,
            }

    return asyncio.run(measure())
