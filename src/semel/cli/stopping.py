"""Signals and drains, which stop the commands that run an app's code."""

from __future__ import annotations

import asyncio
import contextlib
import signal
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from typing import Any

from semel.cli import systemd
from semel.cli.exiting import exit_now
from semel.cli.output import say
from semel.runtime.engine import Engine

# The lifespan's exit is cancelled at this share of the grace, to leave time to close the store.
_SHARE_FOR_THE_LIFESPAN = 0.95
_LEAST_SECONDS = 0.25
_HURRIED_SECONDS = 1.0
_SLOW_EXIT = "The app's lifespan did not finish its exit in time"


class Interrupts:
    """The first SIGINT or SIGTERM asks for a stop. The second says not to wait for it."""

    def __init__(self) -> None:
        self.stop, self.hurry = asyncio.Event(), asyncio.Event()
        self._grace: tuple[float, float] | None = None  # when it began, and how long it is
        self._exit_limit: asyncio.Timeout | None = None
        self._at_once: Callable[[], None] | None = None  # is called even if the loop is blocked
        self._loop = asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._on_signal)

    def _on_signal(self, *_: object) -> None:
        if self._at_once is not None:
            self._at_once()
        self._loop.call_soon_threadsafe(self._hear)

    def _hear(self) -> None:
        (self.hurry if self.stop.is_set() else self.stop).set()
        if (limit := self._exit_limit) and not limit.expired():
            soon = asyncio.get_running_loop().time() + _LEAST_SECONDS
            limit.reschedule(min(soon, limit.when() or soon))

    @staticmethod
    def release() -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)

    @contextlib.contextmanager
    def while_opening(self, grace: float) -> Iterator[None]:
        """Exit some time after a signal, even if the lifespan hangs while the app is opening."""
        timers: list[threading.Timer] = []

        def leave_soon() -> None:
            seconds = _HURRIED_SECONDS if timers else max(grace, _HURRIED_SECONDS)
            timers.append(_leave_after(seconds, "The app did not finish opening in time"))

        self._at_once = leave_soon
        try:
            yield
        finally:
            self._at_once = None
            for timer in timers:
                timer.cancel()

    async def let_finish(self, stopping: Coroutine[Any, Any, None]) -> None:
        _say_if_heard("Stopping: running commands will finish. Interrupt again to leave now.")
        await unless(self.hurry, stopping)

    async def shut_down(
        self,
        engine: Engine,
        grace: float,
        drain_requests: Callable[[], Awaitable[object]] | None = None,
    ) -> None:
        systemd.notify("STOPPING=1")
        self._grace = asyncio.get_running_loop().time(), grace
        await self.let_finish(engine.shut_down(grace, drain_requests))

    @contextlib.asynccontextmanager
    async def within_the_grace(self) -> AsyncIterator[None]:
        """For closing the app after `shut_down`, which has put every outcome on disk."""
        if self._grace is None:
            yield
            return
        (began, grace), now = self._grace, asyncio.get_running_loop().time()
        grace, least = (0.0, _HURRIED_SECONDS) if self.hurry.is_set() else (grace, _LEAST_SECONDS)
        cancel_at = max(began + _SHARE_FOR_THE_LIFESPAN * grace, now + least)
        # Only another thread can end a lifespan that blocks the loop, or ignores the cancellation.
        last_resort = _leave_after(max(began + grace, cancel_at + least) - now, _SLOW_EXIT)
        limit = asyncio.timeout_at(cancel_at)
        try:
            async with limit:
                self._exit_limit = limit
                yield
        except TimeoutError:
            if not limit.expired():
                raise
            _say_if_heard(f"{_SLOW_EXIT}, and was cancelled.")
        finally:
            self._exit_limit = None
            last_resort.cancel()


def _leave_after(seconds: float, why: str) -> threading.Timer:
    def leave() -> None:
        _say_if_heard(f"{why}. Leaving without it.")
        exit_now(0)

    timer = threading.Timer(seconds, leave)
    timer.daemon = True
    timer.start()
    return timer


def _say_if_heard(text: str) -> None:
    with contextlib.suppress(OSError):  # Ctrl-C also ends the reader of a pipe
        say(text, err=True)


@contextlib.contextmanager
def interrupts() -> Iterator[Interrupts]:
    try:
        yield Interrupts()
    finally:
        Interrupts.release()


async def unless(event: asyncio.Event, work: Coroutine[Any, Any, object]) -> bool:
    """Do the work, but cancel it once the event is set. Returns whether it was completed."""
    doing, waiting = asyncio.create_task(work), asyncio.create_task(event.wait())
    try:
        await asyncio.wait([doing, waiting], return_when=asyncio.FIRST_COMPLETED)
    finally:
        doing.cancel()
        waiting.cancel()
        await asyncio.wait([doing, waiting])
    if not doing.cancelled():
        doing.result()
    return not doing.cancelled()


def stop_when_drained(engine: Engine, stop: asyncio.Event) -> None:
    assert engine.worker is not None
    engine.on_drain = stop.set
    if engine.worker.lease.state != "active":  # drained while it was opening
        stop.set()
