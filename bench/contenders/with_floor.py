"""The least that a command can cost in Python: semel's two statements, and little else.

It is no engine. It checks nothing, and handles no repeat, failure, deadline or crash.
"""

import asyncio
import itertools
import logging
import secrets
import time
from collections.abc import Callable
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
_BEGUN = f"{fast_statements._GIVEN}, deadline float8"
_RESULTS = "id text, attempt_id text, result text"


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


def rate(url: str, seconds: float, level: int, random_keys: bool = False) -> Figures:
    ledger = Ledger(url, host := Host())
    database, terms = ledger.database, Terms().text
    keys = (
        iter(lambda: secrets.token_hex(16), None)
        if random_keys
        else map(load.key, itertools.count())
    )

    async def write(sql: str, times: int, batch: Batch) -> None:
        commit = database.autocommit if database.has_autocommit else database.write
        written = await commit(lambda tx: tx.run(sql, *[time.time()] * times, batch=batch))
        assert written == len(batch.rows)

    async def serve(size: int, ends_at: float) -> int:
        done = 0
        callers = _Callers(size, level) if level >= TASKS else None
        while time.perf_counter() < ends_at:
            ids = [host.new_id() for _ in range(size)]
            same = '{"number":1}', None, terms, None, "worker", 0.0
            begun = [(id, "bench", "noop", next(keys), None, *same) for id in ids]
            await write(fast_statements._ACCEPT_AND_BEGIN, 3, Batch(_BEGUN, begun))
            if callers:
                await callers.run_handlers()
            await write(fast_statements._SUCCEED, 2, Batch(_RESULTS, [(i, i, "1") for i in ids]))
            if callers:
                await callers.answer()
            done += size
        for task in callers.tasks if callers else ():
            task.cancel()
        return done

    async def measure() -> Figures:
        await ledger.open(create=True)
        # As in semel, PostgreSQL works on one half of the callers while Python works on the other.
        sizes = [load.CALLERS // 2] * 2 if database.has_autocommit else [load.CALLERS]
        for length in (load.WARM_UP_SECONDS, seconds):
            began = time.perf_counter()
            done = sum(await asyncio.gather(*(serve(size, began + length) for size in sizes)))
        figures = {"rate": done / (time.perf_counter() - began)}
        await ledger.close()
        return figures

    return asyncio.run(measure())
