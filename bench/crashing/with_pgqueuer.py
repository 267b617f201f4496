"""PgQueuer. Its settings: `default`, `short heartbeat`, and `at most once`.

It has no switch for at most once, but a heartbeat that never goes stale has that effect.
"""

import asyncio
import contextlib
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import asyncpg
import psycopg
import uvloop
from pgqueuer import AsyncpgDriver, Job, Queries, QueueManager

from bench.crashing import AT_ONCE, Holding, target

_OPTIONS = {
    "default": {},
    "short heartbeat": {
        "heartbeat_timeout": timedelta(seconds=2),
        "dequeue_timeout": timedelta(seconds=0.5),
    },
    "at most once": {"heartbeat_timeout": timedelta(days=3_650)},
}


def submit(url: str, count: int) -> None:
    async def enqueue() -> None:
        connection = await asyncpg.connect(url)
        queries = Queries(AsyncpgDriver(connection))
        await queries.install()
        await queries.enqueue(["act"] * count, [b"%d" % n for n in range(count)], [0] * count)
        await connection.close()

    uvloop.run(enqueue())


@contextlib.contextmanager
def watching(url: str, setting: str) -> Iterator[Callable[[], Holding]]:
    def holding() -> Holding:
        found = Holding(set(), set())
        for payload, stale in connection.execute(
            "SELECT payload, status = 'picked' AND heartbeat < now() - interval '3 s' FROM pgqueuer"
        ):
            stuck = stale and setting == "at most once"
            (found.for_a_person if stuck else found.working).add(int(payload))
        return found

    with psycopg.connect(url, autocommit=True) as connection:
        yield holding


async def work(url: str, port: int, setting: str) -> None:
    manager = QueueManager(Queries(AsyncpgDriver(await asyncpg.connect(url))))
    threads = ThreadPoolExecutor(AT_ONCE)

    @manager.entrypoint("act")
    async def act(job: Job) -> None:
        number = int(job.payload)
        await asyncio.get_running_loop().run_in_executor(threads, target.act, port, number)

    # It asks that a batch be at most half of the limit.
    await manager.run(batch_size=AT_ONCE // 2, max_concurrent_tasks=AT_ONCE, **_OPTIONS[setting])


if __name__ == "__main__":
    uvloop.run(work(sys.argv[1], int(sys.argv[2]), sys.argv[3]))
