"""Opens an app for a command that runs its code, with its log on the terminal."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator

from semel.app import App, binding_of
from semel.cli.loading import fault_in_app
from semel.cli.logs import logging_to_the_terminal
from semel.cli.stopping import Interrupts
from semel.core.errors import Error
from semel.runtime.engine import Engine


@contextlib.asynccontextmanager
async def working(
    app: App, url: str | None, signals: Interrupts | None = None, grace: float = 0.0
) -> AsyncIterator[Engine]:
    """After a signal, opening the app gets the grace, and closing it what a shutdown has left."""
    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(logging_to_the_terminal())
        opened = await stack.enter_async_context(contextlib.AsyncExitStack())
        try:
            with signals.while_opening(grace) if signals else contextlib.nullcontext():
                await opened.enter_async_context(app.open(url=url))
        except Error:
            raise
        except Exception as error:
            raise fault_in_app(error, f"opening {app.name}") from None
        yield await binding_of(app).ready()
        async with signals.within_the_grace() if signals else contextlib.nullcontext():
            await opened.aclose()
