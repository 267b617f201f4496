"""Opens an app for a command that runs its code, with its log on the terminal."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator

import click

from semel.app import App, binding_of
from semel.cli import EXIT_FAILED
from semel.cli.loading import fault_in_app
from semel.cli.logs import logging_to_the_terminal
from semel.cli.output import say
from semel.cli.stopping import Interrupts
from semel.core.errors import Error
from semel.runtime.engine import Engine


@contextlib.asynccontextmanager
async def working(
    app: App, url: str | None, signals: Interrupts | None = None, grace: float = 0.0
) -> AsyncIterator[Engine]:
    """After a signal, opening the app gets the grace, and closing it what a shutdown has left.

    A service passes `signals`, and exits with 1 if the app fails as it closes. Without them that
    failure is only printed, because the caller's exit status must tell what its commands did.
    """
    with logging_to_the_terminal():
        opened = contextlib.AsyncExitStack()
        try:
            await _open(opened, app, url, signals, grace)
            yield await binding_of(app).ready()
        finally:
            closed_well = await _close(opened, app, signals)
    if signals and not closed_well:
        raise click.exceptions.Exit(EXIT_FAILED)


async def _open(
    opened: contextlib.AsyncExitStack,
    app: App,
    url: str | None,
    signals: Interrupts | None,
    grace: float,
) -> None:
    try:
        with signals.while_opening(grace) if signals else contextlib.nullcontext():
            await opened.enter_async_context(app.open(url=url))
    except Error:
        raise
    except Exception as error:
        raise fault_in_app(error, f"opening {app.name}") from None


async def _close(opened: contextlib.AsyncExitStack, app: App, signals: Interrupts | None) -> bool:
    try:
        async with signals.within_the_grace() if signals else contextlib.nullcontext():
            await opened.aclose()
    except Error:
        raise
    except Exception as error:
        fault = fault_in_app(error, "its lifespan")
        say(f"The app {app.name} failed as it closed: {fault}", err=True)
        return False
    return True
