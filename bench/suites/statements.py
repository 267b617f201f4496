"""Settling a million lines against a million commands, beside a tenth of each."""

import asyncio
import itertools
import logging
import tempfile
import time

import psutil

import semel
from bench import load, report
from bench.processes import Figures, fresh
from semel.core.identity import token
from tests.support.servers import Postgres, find_program

_COLUMNS = {"seconds": "seconds", "memory": "MB added", "stall": "longest wait of other work, ms"}
_BATCH = 10_000

logging.getLogger("semel").setLevel(logging.ERROR)
app = semel.App("bench", concurrency=1_000)


@app.action
async def payout(ctx: semel.Context, cents: int) -> None:
    pass


@app.action
async def other(ctx: semel.Context) -> None:
    pass


def fill(url: str, count: int) -> None:
    async def run() -> None:
        async with app.open(url=url):
            for start in range(0, count, _BATCH):
                numbers = range(start, min(count, start + _BATCH))
                await app.submit_many(payout, [(load.key(n), {"cents": n}) for n in numbers])
                await app.drain()

    asyncio.run(run())


def settle(url: str, count: int) -> Figures:
    """Meanwhile a caller on the same event loop runs one command after another."""
    process, stall, memory = psutil.Process(), 0.0, 0

    async def other_work() -> None:
        nonlocal stall, memory
        for number in itertools.count():
            began = time.perf_counter()
            await other.once(str(number)).run()
            await asyncio.sleep(0.02)
            stall = max(stall, time.perf_counter() - began - 0.02)
            memory = max(memory, process.memory_info().rss)

    async def run() -> Figures:
        lines = (
            semel.Line(f"EREF {token('bench', 'payout', load.key(n), 0).upper()} Payout", cents=n)
            for n in range(count)
        )
        async with app.open(url=url):
            await other.once("warm").run()
            meanwhile = asyncio.create_task(other_work())
            began, before = time.perf_counter(), process.memory_info().rss
            settled = await payout.settle(lines, apply=True)
            seconds = time.perf_counter() - began
            meanwhile.cancel()
        assert len(settled.agreed) == count
        return {"seconds": seconds, "memory": (memory - before) / 1e6, "stall": stall * 1e3}

    return asyncio.run(run())


def _compare(store: str, urls: list[str], large: int) -> None:
    results = {}
    for url, count in zip(urls, (large, large // 10), strict=True):
        fresh("bench.suites.statements:fill", url, count)
        results[f"{count:,}"] = fresh("bench.suites.statements:settle", url, count)
    print(f"\n{store}")
    comparison = report.Comparison(_COLUMNS, results)
    comparison.show()
    report.targets(
        comparison.of("seconds", *results, at_most=13), comparison.of("memory", *results)
    )


def run(quick: bool) -> None:
    large = 20_000 if quick else 1_000_000
    with tempfile.TemporaryDirectory(prefix="semel-bench-") as folder:
        _compare("SQLite", [f"sqlite:///{folder}/{name}.db" for name in "ab"], large)
    if find_program("initdb"):
        with Postgres() as server:
            _compare("PostgreSQL", [server.new_database() for _ in "ab"], large)
