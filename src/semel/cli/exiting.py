"""What `semel run` and `semel call` share so that scripts can trust their output and status."""

import contextlib
import sys
from collections.abc import Coroutine, Iterator
from typing import Any, NoReturn

import click

from semel.cli import exit_status
from semel.cli.output import plain
from semel.cli.stopping import run_then_exit
from semel.core.errors import Error, InvalidInput

_UNWIND_SECONDS = 3


def exit_after(work: Coroutine[Any, Any, int]) -> NoReturn:
    """Exit with the work's status, though a handler that was given up may never end."""

    async def status() -> int:
        try:
            return await work
        except Error as error:
            click.echo(f"Error: {plain(str(error), lines=True)}", err=True)
            return exit_status(error)

    try:
        sys.exit(run_then_exit(status(), _UNWIND_SECONDS))
    except KeyboardInterrupt:
        raise Error("interrupted; run the same command again to carry on") from None


def prints_aside(as_json: bool) -> contextlib.AbstractContextManager[object]:
    """Keep what the app's code prints out of the JSON."""
    return contextlib.redirect_stdout(sys.stderr) if as_json else contextlib.nullcontext()


@contextlib.contextmanager
def nothing_accepted_yet() -> Iterator[None]:
    """Left to click, these would exit with 1, which says that a command failed."""
    try:
        yield
    except (KeyboardInterrupt, click.Abort):
        raise InvalidInput("stopped; nothing was accepted") from None
    except OSError as error:
        raise InvalidInput(f"{error}; nothing was accepted") from None


@contextlib.contextmanager
def telling_results() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Error(
            f"the results could not be written ({error.strerror}). They are in the ledger: "
            "run the same command again to get them"
        ) from None
