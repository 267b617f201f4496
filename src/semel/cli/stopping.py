"""How commands that run an app's code hear that they should stop, and make sure of exiting."""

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


def run_then_exit(work: Coroutine[Any, Any, int | None], unwind: float = _UNWIND_SECONDS) -> int:
    """As `asyncio.run`, which would wait for ever on a handler that has been given up.

    Such a handler swallows cancellation, or hangs in `asyncio.to_thread`. By the time the work
    returns its command stands in doubt and the store is closed, so leaving it loses nothing.
    The work may return an exit status.
    """
    status = 0
    deadline = threading.Timer(unwind, lambda: _exit_now(status))
    try:
        with asyncio.Runner() as runner:
            status = runner.run(work) or 0
            deadline.start()
    finally:
        deadline.cancel()
    return status


def _exit_now(status: int) -> None:
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    os._exit(status)
