"""How commands that run an app's code end, so that scripts can trust their output and status."""

import asyncio
import contextlib
import os
import sys
import threading
from collections.abc import Coroutine, Iterator
from typing import Any, NoReturn

import click

from semel.cli import complain
from semel.core.errors import Error, InvalidInput

_UNWIND_SECONDS = 0.5
_FOREGROUND_UNWIND_SECONDS = 3


def run_then_exit(work: Coroutine[Any, Any, int | None], unwind: float = _UNWIND_SECONDS) -> int:
    """As `asyncio.run`, which would wait for ever on a handler that has been given up.

    Such a handler swallows cancellation, or hangs in `asyncio.to_thread`. By the time the work
    returns its command stands in doubt and the store is closed, so leaving it loses nothing.
    The work may return an exit status.
    """
    status = 0
    deadline = threading.Timer(unwind, lambda: exit_now(status))
    try:
        with asyncio.Runner() as runner:
            try:
                status = runner.run(work) or 0
            except click.exceptions.Exit as leaving:
                status = leaving.exit_code
                deadline.start()
                raise
            deadline.start()
    finally:
        deadline.cancel()
    return status


def exit_now(status: int) -> None:
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    os._exit(status)


def exit_after(work: Coroutine[Any, Any, int]) -> NoReturn:
    """Exit with the work's status, without waiting for a handler that has been given up."""

    async def status() -> int:
        try:
            return await work
        except Error as error:
            return complain(error)

    try:
        sys.exit(run_then_exit(status(), _FOREGROUND_UNWIND_SECONDS))
    except KeyboardInterrupt:
        raise Error("interrupted; run the same command again to carry on") from None


def app_prints_to_stderr(as_json: bool) -> contextlib.AbstractContextManager[object]:
    """Keep what the app's code prints out of the JSON."""
    return contextlib.redirect_stdout(sys.stderr) if as_json else contextlib.nullcontext()


@contextlib.contextmanager
def nothing_accepted_yet() -> Iterator[None]:
    """Make Ctrl-C and file errors exit with 2. Click would use 1, which means a failed command."""
    try:
        yield
    except (KeyboardInterrupt, click.Abort):
        raise InvalidInput("stopped; nothing was accepted") from None
    except OSError as error:
        raise InvalidInput(f"{error}; nothing was accepted") from None


@contextlib.contextmanager
def printing_results() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Error(
            f"the results could not be written ({error.strerror}). They are in the ledger: "
            "run the same command again to get them"
        ) from None
