"""Signals and drains, which stop the commands that run an app's code."""

from __future__ import annotations

import asyncio
import contextlib
import signal
from collections.abc import Coroutine, Iterator
from typing import Any

from semel.cli.output import say
from semel.runtime.engine import Engine


class Interrupts:
    """The first SIGINT or SIGTERM asks for a stop. The second says not to wait for it."""

    def __init__(self) -> None:
        self.stop, self.hurry = asyncio.Event(), asyncio.Event()
        loop = asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(self._hear))

    def _hear(self) -> None:
        (self.hurry if self.stop.is_set() else self.stop).set()

    @staticmethod
    def release() -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)

    async def let_finish(self, stopping: Coroutine[Any, Any, None]) -> None:
        with contextlib.suppress(OSError):  # Ctrl-C also ends the reader of a pipe
            say("Stopping: running commands will finish. Interrupt again to leave now.", err=True)
        await unless(self.hurry, stopping)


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
