"""Crossing between event loops and threads."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, TypeVar

from semel.core.errors import Error
from semel.host import Host

T = TypeVar("T")


def running_loop() -> asyncio.AbstractEventLoop | None:
    return asyncio._get_running_loop()


def post(loop: asyncio.AbstractEventLoop, callback: Callable[..., object], *args: Any) -> None:
    """Call back on a loop, unless it has closed and so nobody is listening."""
    with contextlib.suppress(RuntimeError):
        loop.call_soon_threadsafe(callback, *args)


def call_on(loop: asyncio.AbstractEventLoop, callback: Callable[..., object], *args: Any) -> None:
    """At once if that loop is the running one, and otherwise as `post` does."""
    if loop is running_loop():
        callback(*args)
    else:
        post(loop, callback, *args)


def settle(future: asyncio.Future[Any], result: Any, error: BaseException | None = None) -> None:
    if future.done():
        return
    if error is None:
        future.set_result(result)
    else:
        future.set_exception(error)


async def on_loop(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> T:
    if loop is asyncio.get_running_loop():
        return await work
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, loop))


async def shielded(task: asyncio.Task[T]) -> T:
    """As `asyncio.shield`, but a refusal or an outage that nobody waits for is no error to log."""
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        task.add_done_callback(_raise_if_a_bug)
        raise
    return task.result()


def _raise_if_a_bug(task: asyncio.Task[Any]) -> None:
    with contextlib.suppress(Error, asyncio.CancelledError):
        task.result()


def block_on(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> T:
    future = asyncio.run_coroutine_threadsafe(work, loop)
    try:
        return future.result()
    finally:
        future.cancel()  # Ctrl-C stops the waiting, and only the waiting


def in_thread(host: Host, work: Callable[[], T]) -> asyncio.Future[T]:
    loop = asyncio.get_running_loop()
    future: asyncio.Future[T] = loop.create_future()
    context = contextvars.copy_context()

    def job() -> None:
        try:
            post(loop, settle, future, context.run(work))
        except StopIteration as error:  # which a future cannot carry
            post(loop, settle, future, None, RuntimeError(repr(error)))
        except BaseException as error:
            post(loop, settle, future, None, error)

    host.run_in_thread(job)
    return future


@contextlib.asynccontextmanager
async def in_background(work: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """Run it beside the block, and have it ended before the block is left."""
    task = asyncio.create_task(work)
    try:
        yield
    finally:
        # A cancellation that arrives together with a library's own timeout can be lost.
        while not task.done():
            task.cancel()
            await asyncio.wait([task], timeout=1.0)


def run_inline(work: Coroutine[Any, Any, T]) -> T:
    """Finish a coroutine that never really waits, such as SQL on a blocking connection."""
    try:
        work.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    work.close()
    raise RuntimeError("a coroutine on a blocking connection tried to wait")


class Wakeup:
    """Wakes one task on one loop. If the task is not waiting, its next wait ends at once."""

    def __init__(self) -> None:
        self._is_set = False
        self._waiter: asyncio.Future[None] | None = None

    def set(self) -> None:
        self._is_set = True
        if self._waiter is not None:
            settle(self._waiter, None)

    async def wait(self, timeout: float | None = None) -> bool:
        """Whether it was woken, rather than the time running out."""
        if not self._is_set:
            loop = asyncio.get_running_loop()
            self._waiter = loop.create_future()
            timer = (
                None if timeout is None else loop.call_later(timeout, settle, self._waiter, None)
            )
            try:
                await self._waiter
            finally:
                self._waiter = None
                if timer is not None:
                    timer.cancel()
        woken, self._is_set = self._is_set, False
        return woken
