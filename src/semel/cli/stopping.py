"""How `semel serve` and `semel worker` hear that they should stop, and make sure of exiting."""

from __future__ import annotations

import asyncio
import contextlib
import os
import sys
import threading
from collections.abc import Coroutine
from typing import Any

from semel.runtime.engine import Engine

_UNWIND_SECONDS = 0.5


def stop_when_drained(engine: Engine, stop: asyncio.Event) -> None:
    assert engine.worker is not None
    engine.on_drain = stop.set
    if engine.worker.lease.state != "active":  # drained while it was opening
        stop.set()


def run_then_exit(work: Coroutine[Any, Any, None]) -> None:
    """As `asyncio.run`, which would wait for ever on a handler that has been given up.

    Such a handler swallows cancellation, or hangs in `asyncio.to_thread`. By the time the work
    returns its command stands in doubt and the store is closed, so leaving it loses nothing.
    """
    deadline = threading.Timer(_UNWIND_SECONDS, _exit_now)
    try:
        with asyncio.Runner() as runner:
            runner.run(work)
            deadline.start()
    finally:
        deadline.cancel()


def _exit_now() -> None:
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    os._exit(0)
