"""semel with its default settings, on the standard event loop."""

import asyncio
import contextlib
import itertools
import logging
import os
import secrets
import sqlite3
import time
from collections.abc import Awaitable, Iterator

import semel
from bench import load
from bench.processes import Figures, beside

logging.getLogger("semel").setLevel(logging.ERROR)  # every round creates a ledger, and is told so
app = semel.App("bench")
_ran = 0


@app.action
async def noop(ctx: semel.Context, number: int) -> int:
    global _ran
    _ran += 1
    return number


def _call(number: int) -> Awaitable[int]:
    return noop.once(load.key(number)).run(number=number)


def _call_with_random_key(number: int) -> Awaitable[int]:
    return noop.once(secrets.token_hex(16)).run(number=number)


def direct(url: str, seconds: float) -> Figures:
    async def measure() -> Figures:
        numbers = itertools.count()
        async with app.open(url=url):
            await load.per_second(_call, numbers, load.WARM_UP_SECONDS)
            figures = {"rate": await load.per_second(_call, numbers, seconds)}
            figures["lone"] = await load.median_ms(_call, numbers, seconds / 4)
            ran = _ran
            figures["replays"] = await load.per_second(_call, load.repeats(numbers), seconds / 2)
            assert _ran == ran == next(numbers) - 1, "each command must run exactly once"
            return figures

    return asyncio.run(measure())


def rates(url: str, seconds: float, first_number: int, random_keys: bool) -> Figures:
    async def measure() -> Figures:
        call = _call_with_random_key if random_keys else _call
        numbers = itertools.count(first_number)
        async with app.open(url=url):
            await load.per_second(call, numbers, load.WARM_UP_SECONDS)
            rate = await load.per_second(call, numbers, seconds)
        assert _ran == next(numbers) - first_number, "each command must be new"
        return {"rate": rate}

    return asyncio.run(measure())


def encrypted(url: str, seconds: float) -> Figures:
    os.environ["SEMEL_ENCRYPTION_KEYS"] = secrets.token_urlsafe(32)
    figures = rates(url, seconds, 0, False)
    with contextlib.closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as file:
        (stored,) = file.execute("SELECT args FROM semel_commands").fetchone()
    assert "number" not in stored, "the arguments must be encrypted"
    return figures


def one_command(url: str) -> None:
    with app.open(url=url):
        noop.once(load.key(0)).run_sync(number=0)


def batched(url: str, count: int, concurrency: int) -> Figures:
    """From the first submit until the last outcome is on disk."""
    app = semel.App("bench", concurrency=concurrency)
    action = app.action(noop.handler)

    async def work_through(numbers: range) -> float:
        began = time.perf_counter()
        for start in numbers[:: load.BATCH]:
            batch = range(start, start + load.BATCH)
            await app.submit_many(action, [(load.key(n), {"number": n}) for n in batch])
        while _ran < numbers.stop:
            await asyncio.sleep(0.005)
        await app.drain()
        return len(numbers) / (time.perf_counter() - began)

    async def measure() -> Figures:
        async with app.open(url=url):
            await work_through(range(load.BATCH))
            return {"batched": await work_through(range(load.BATCH, load.BATCH + count))}

    return asyncio.run(measure())


@contextlib.contextmanager
def worker(url: str) -> Iterator[None]:
    with app.open(url=url):
        yield


def across_processes(url: str, seconds: float) -> Figures:
    async def measure() -> Figures:
        numbers = itertools.count()
        async with app.open(url=url, work=False):
            await load.median_ms(_call, numbers, load.WARM_UP_SECONDS)
            return {"across": await load.median_ms(_call, numbers, seconds, load.POLL_SECONDS)}

    with beside(f"{__name__}:worker", url):
        return asyncio.run(measure())
