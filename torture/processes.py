"""Starts processes by forking one that has everything imported, which makes a kill cheap."""

import asyncio
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Coroutine
from multiprocessing.process import BaseProcess
from typing import Any

_forking = multiprocessing.get_context("forkserver")
_forking.set_forkserver_preload(["torture.preload"])

Main = Callable[..., Coroutine[Any, Any, None]]


def _end_with_the_run() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _live(main: Main, *args: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the run, which then ends us
    threading.Thread(target=_end_with_the_run, daemon=True).start()
    asyncio.run(main(*args))


def start(main: Main, *args: Any) -> BaseProcess:
    process = _forking.Process(target=_live, args=(main, *args), daemon=True)
    process.start()
    return process


def end(process: BaseProcess) -> None:
    process.kill()
    process.join()
