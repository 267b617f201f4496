"""PgQueuer on asyncpg and uvloop, as its own runner has it. It keeps neither keys nor results."""

import asyncio
import time
from collections.abc import Iterator

import asyncpg
import uvloop
from pgqueuer import AsyncpgDriver, AsyncpgPoolDriver, Job, Queries, QueueManager

from bench import load
from bench.processes import Figures


async def _enqueue_singly(queries: Queries, count: int) -> None:
    async def caller(numbers: Iterator[int]) -> None:
        for number in numbers:
            await queries.enqueue("noop", b"%d" % number)

    numbers = iter(range(count))
    await asyncio.gather(*(caller(numbers) for _ in range(load.CALLERS)))


async def _enqueue_batches(queries: Queries, count: int) -> None:
    for start in range(0, count, load.BATCH):
        payloads = [b"%d" % number for number in range(start, start + load.BATCH)]
        await queries.enqueue(["noop"] * load.BATCH, payloads, [0] * load.BATCH)


async def _measure(url: str, singly: int, batched: int) -> Figures:
    connection = await asyncpg.connect(url)
    pool = await asyncpg.create_pool(url)
    queries = Queries(AsyncpgPoolDriver(pool))
    await queries.install()
    manager = QueueManager(Queries(AsyncpgDriver(connection)))
    ran = 0

    @manager.entrypoint("noop")
    async def noop(job: Job) -> None:
        nonlocal ran
        ran += 1

    async def per_second(enqueue, count: int) -> float:
        """From the first enqueue until the last handler has run."""
        began, goal = time.perf_counter(), ran + count
        await enqueue(queries, count)
        while ran < goal:
            if working.done():
                working.result()
            await asyncio.sleep(0.005)
        return count / (time.perf_counter() - began)

    working = asyncio.create_task(manager.run(batch_size=load.BATCH))
    try:
        await per_second(_enqueue_singly, load.BATCH)
        return {
            "rate": await per_second(_enqueue_singly, singly),
            "batched": await per_second(_enqueue_batches, batched),
        }
    finally:
        manager.shutdown.set()
        await working
        await pool.close()
        await connection.close()


def queued(url: str, singly: int, batched: int) -> Figures:
    return uvloop.run(_measure(url, singly, batched))
