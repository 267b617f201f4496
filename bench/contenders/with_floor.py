"""The least that a command can cost in Python: semel's statements, and little else.

It is no engine. It checks nothing, and handles no repeat, failure, deadline or crash.
"""

import asyncio
import itertools
import logging
import secrets
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from pydantic import TypeAdapter
from typing_extensions import TypedDict

from bench import load
from bench.processes import Figures
from semel.core.terms import Terms
from semel.host import Host
from semel.store import fast_statements
from semel.store.database import Batch
from semel.store.ledger import Ledger

logging.getLogger("semel").setLevel(logging.ERROR)  # every round creates a ledger, and is told so
STATEMENTS, TASKS, VALUES, SPANS = range(4)  # each level adds its work to that of the one before
RESULTS = "id text, attempt_id text, result text"


class _Arguments(TypedDict):
    number: int


def _round_trip(hint: Any) -> Callable[[Any], object]:
    adapter = TypeAdapter(hint)
    validator, to_json = adapter.validator, adapter.serializer.to_json
    return lambda value: validator.validate_json(to_json(validator.validate_python(value)))


class _Callers:
    """Each is woken once for a command, whose handler has a task of its own."""

    def __init__(self, count: int, level: int) -> None:
        self._loop, self._level, self._waiting = asyncio.get_running_loop(), level, []
        self._arguments, self._result = _round_trip(_Arguments), _round_trip(int)
        if level >= SPANS:
            from opentelemetry.sdk.trace import TracerProvider

            self._span = TracerProvider().get_tracer("floor").start_as_current_span
        self.tasks = [self._loop.create_task(self._call()) for _ in range(count)]

    async def _call(self) -> None:
        while True:
            self._waiting.append(answer := self._loop.create_future())
            if self._level >= VALUES:
                self._arguments({"number": 1})
            if self._level < SPANS:
                await answer
                continue
            with self._span("run", attributes=dict.fromkeys("abcdef", "text")):
                await answer

    async def _handle(self) -> None:
        if self._level >= VALUES:
            self._result(1)
        if self._level >= SPANS:
            with self._span("attempt", attributes=dict.fromkeys("abcdefg", "text")):
                pass

    async def run_handlers(self) -> None:
        handlers = [self._loop.create_task(self._handle(), name="") for _ in self.tasks]
        await handlers[-1]

    async def answer(self) -> None:
        waiting, self._waiting = self._waiting, []
        for answer in waiting:
            answer.set_result(None)
        await asyncio.sleep(0)


class _Store:
    """Each write is one of semel's fast statements, and a durable commit."""

    def __init__(self, url: str, keys: Iterator[str]) -> None:
        self.ledger = Ledger(url, host := Host())
        self._new_id, self._keys, self._terms = host.new_id, keys, Terms().text

    @property
    def shares(self) -> list[int]:
        """As in semel, PostgreSQL works on one half of the callers while Python does the other."""
        return [load.CALLERS // 2] * 2 if self.ledger.database.has_autocommit else [load.CALLERS]

    async def _write(self, count: int, sql: str, *params: Any, batch: Batch | None = None) -> None:
        database = self.ledger.database
        commit = database.autocommit if database.has_autocommit else database.write
        assert await commit(lambda tx: tx.run(sql, *params, batch=batch)) == count

    async def accept(self, parents: list[Any], worker: str | None = "worker") -> list[str]:
        """One command for each of the `parents`, which are all None unless these are steps."""
        same = None, '{"number":1}', None, self._terms, None, worker, worker and 30.0
        rows = [(self._new_id(), "bench", "noop", next(self._keys), *same, p, p) for p in parents]
        sql = fast_statements._ACCEPT_STEPS if parents[0] else fast_statements._ACCEPT
        await self._write(len(rows), sql, time.time(), batch=Batch(fast_statements._GIVEN, rows))
        return [row[0] for row in rows]

    async def begin(self, ids: list[str]) -> None:
        now = time.time()
        values = "claim", "worker", self._terms, now, now, now + 30.0, ids
        await self._write(len(ids), fast_statements._BEGIN_LOCKED, *values)

    async def succeed(self, ids: list[str], attempt: str | None = None) -> None:
        results, now = Batch(RESULTS, [(id, attempt, "1") for id in ids]), time.time()
        await self._write(len(ids), fast_statements._SUCCEED, now, now, batch=results)

    def measure(self, work: Callable[[float], Awaitable[int]], seconds: float) -> Figures:
        """`work` goes on until the time that it is given, and says how much it has done."""

        async def timed() -> Figures:
            await self.ledger.open(create=True)
            for length in (load.WARM_UP_SECONDS, seconds):
                began = time.perf_counter()
                done = await work(began + length)
            figures = {"rate": done / (time.perf_counter() - began)}
            await self.ledger.close()
            return figures

        return asyncio.run(timed())


def _numbered_keys() -> Iterator[str]:
    return map(load.key, itertools.count())


def rate(
    url: str, seconds: float, level: int, random_keys: bool = False, as_steps: bool = False
) -> Figures:
    """Callers that each wait for their result. As steps, the commands come in workflows."""
    store = _Store(
        url, iter(lambda: secrets.token_hex(16), None) if random_keys else _numbered_keys()
    )

    async def serve(size: int, ends_at: float) -> int:
        done = 0
        callers = _Callers(size, level) if level >= TASKS else None
        while time.perf_counter() < ends_at:
            parents: list[Any] = [None] * size
            if as_steps:
                parents = await store.accept(parents)
            for _ in range(load.STEPS if as_steps else 1):
                ids = await store.accept(parents)
                if callers:
                    await callers.run_handlers()
                await store.succeed(ids)
                if callers:
                    await callers.answer()
                done += size
            if as_steps:
                await store.succeed(parents)
        for task in callers.tasks if callers else ():
            task.cancel()
        return done

    async def work(ends_at: float) -> int:
        return sum(await asyncio.gather(*(serve(size, ends_at) for size in store.shares)))

    return store.measure(work, seconds)


def batched(url: str, seconds: float) -> Figures:
    """Commands that wait for one of 64 slots, and so take three writes. It reads none of them."""
    store = _Store(url, _numbered_keys())

    async def work(ends_at: float) -> int:
        due: asyncio.Queue[str] = asyncio.Queue()

        async def serve(size: int) -> None:
            callers = _Callers(size, VALUES)
            while True:
                ids = [await due.get()]
                ids += [due.get_nowait() for _ in range(min(size - 1, due.qsize()))]
                await store.begin(ids)
                await callers.run_handlers()
                await store.succeed(ids, "claim")
                for _ in ids:
                    due.task_done()

        done, workers = 0, [asyncio.create_task(serve(size)) for size in store.shares]
        while time.perf_counter() < ends_at:
            for command in await store.accept([None] * load.BATCH, None):
                due.put_nowait(command)
            done += load.BATCH
        await due.join()
        for worker in workers:
            worker.cancel()
        return done

    return store.measure(work, seconds)
