"""Batches one kind of op for its autocommit statement, on one event loop.

The loop that opened the app has such writers of its own, because a second thread would have to wait
for the interpreter's lock to send each statement and again to read its answer. That is safe on a
loop that a handler may block, as each statement is a whole transaction and so holds no lock while
it waits for us. It never tries twice: what it cannot settle goes to the general writer.
"""

from __future__ import annotations

import asyncio
import contextvars
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Sequence

from semel.host import Host
from semel.loops import post
from semel.store.database import StoreDown
from semel.store.ops import Accept, Op
from semel.store.writer import BATCH_OPS, Writer, deliver, take

log = logging.getLogger("semel")

_SMALLEST_HALF = 24

Statement = Callable[[Sequence[Op]], Awaitable[Sequence[Op]]]  # returns the ops left undone


class AutocommitWriter:
    def __init__(
        self, statement: Statement, loop: asyncio.AbstractEventLoop, host: Host, general: Writer
    ) -> None:
        self._statement = statement
        self._loop = loop
        self._host = host
        self._general = general
        self._queue: deque[Op] = deque()
        self._gathering: asyncio.AbstractEventLoop | None = None
        self._task: asyncio.Task[None] | None = None
        self._closed = False

    @property
    def is_busy(self) -> bool:
        return bool(self._queue) or (self._task is not None and not self._task.done())

    def submit(self, op: Op) -> None:
        self._general.admit(op, len(self._queue))
        self._queue.append(op)
        if op.loop is self._loop:
            self._start()
        elif self._gathering is not op.loop:
            self._gathering = op.loop
            op.loop.call_soon(self._start_from_another_loop)

    def _start_from_another_loop(self) -> None:
        self._gathering = None
        post(self._loop, self._start)
        if self._closed:
            self._hand_over()

    def _start(self) -> None:
        if self._closed:
            self._hand_over()
        elif self._task is None or self._task.done():
            self._task = self._loop.create_task(self._run(), context=contextvars.Context())
            self._task.add_done_callback(self._hand_over_if_cancelled)

    async def _run(self) -> None:
        while batch := take(self._queue, self._batch_size()):
            await self._send(batch)
            if self._queue:
                await asyncio.sleep(0)  # so that those just answered can join the next batch

    def _batch_size(self) -> int:
        """Accepts go in halves, so that the server works on one while we work on the other."""
        half = len(self._queue) // 2
        if half >= _SMALLEST_HALF and not self._closed and type(self._queue[0]) is Accept:
            return min(half, BATCH_OPS)
        return BATCH_OPS

    async def _send(self, batch: list[Op]) -> None:
        tried_at = self._host.monotonic()
        for op in batch:
            op.tried_at = tried_at
        try:
            undone = await self._statement(batch)
        except BaseException as error:
            interrupted, down = not isinstance(error, Exception), isinstance(error, StoreDown)
            if interrupted or (isinstance(error, StoreDown) and error.unsure):
                for op in batch:
                    op.may_have_committed()
            self._general.take_over(batch)
            if interrupted or down:
                self._hand_over()
            if interrupted:
                raise
            log.debug("a commit is left to the general writer: %s", error)
            return
        if undone:
            self._general.take_over(undone)
            left = set(undone)
            batch = [op for op in batch if op not in left]
        deliver(batch, None)

    def _hand_over_if_cancelled(self, task: asyncio.Task[None]) -> None:
        if task.cancelled():  # as `asyncio.run` does to every task when it ends
            self._hand_over()

    def _hand_over(self) -> None:
        while batch := take(self._queue):
            self._general.take_over(batch)

    def close(self) -> None:
        """From any thread. Whatever is still here goes to the general writer."""
        self._closed = True
        self._hand_over()
        if self._task is not None:
            post(self._loop, self._task.cancel)
