"""Calls users' functions, sync or async, inside the app's `around` wrappers."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import logging
import traceback
from collections.abc import Callable, Sequence
from typing import Any

from semel.core.errors import InvalidInput
from semel.core.payload import without_secrets
from semel.core.record import Record
from semel.host import Host
from semel.loops import in_thread

log = logging.getLogger("semel")


def is_async(function: Callable[..., Any]) -> bool:
    call = getattr(type(function), "__call__", None)  # noqa: B004
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(call)


def require_ctx_and(name: str, function: Callable[..., Any], what: str) -> None:
    try:
        inspect.signature(function).bind(None, None)
    except TypeError as error:
        raise InvalidInput(f"{what} must take (ctx, {name}): {error}") from None


def as_context_manager(function: Callable[..., Any], what: str) -> Callable[[Any], Any]:
    """A generator or a maker of context managers, with or without its one argument."""
    if is_async(function):
        raise InvalidInput(f"{what} must yield once, or return a context manager")
    takes_argument = bool(inspect.signature(function).parameters)
    if inspect.isasyncgenfunction(function):
        function = contextlib.asynccontextmanager(function)
    elif inspect.isgeneratorfunction(function):
        function = contextlib.contextmanager(function)
    return function if takes_argument else lambda _: function()


class Around:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.make = as_context_manager(function, "a function under @app.around")


async def enter(stack: contextlib.AsyncExitStack, manager: Any) -> Any:
    if hasattr(manager, "__aenter__"):
        return await stack.enter_async_context(manager)
    return stack.enter_context(manager)


class Invocation:
    """What came of one call. A wrapper sees the function's exception, but cannot change it."""

    started = False
    value: Any = None
    error: BaseException | None = None
    thread: asyncio.Future[None] | None = None  # still set if `run` was cancelled while it ran
    _ended = False

    def __init__(
        self, function: Callable[..., Any], ctx: Any, values: dict[str, Any], record: Record
    ) -> None:
        self._call: Callable[[], Any] = lambda: function(ctx, **values)
        self._ctx = ctx
        self._record = record

    async def run(self, host: Host, arounds: Sequence[Around], *, threaded: bool) -> None:
        try:
            async with contextlib.AsyncExitStack() as stack:
                for_thread = []
                for manager in (around.make(self._ctx) for around in arounds):
                    if threaded and hasattr(manager, "__enter__"):
                        for_thread.append(manager)  # Django's connections belong to a thread
                    else:
                        await enter(stack, manager)
                if threaded:
                    self.thread = in_thread(host, lambda: self._run_in_thread(for_thread))
                    await asyncio.wait([self.thread])
                    self._join()
                else:
                    self._run_here()
                await self._await_value()
        except BaseException as error:
            self._end(error)
        else:
            self._end(None)

    def require_ended(self) -> None:
        """`run` keeps a cancellation to itself. If it left a thread behind, there is no value."""
        if self.thread is not None:
            raise asyncio.CancelledError

    async def rejoin(self) -> None:
        """Finish what `run` would have done, once the thread that it left behind has ended."""
        try:
            self._join()
            await self._await_value()
        except BaseException as error:
            self._end(error)
        else:
            self._end(None)

    def _join(self) -> None:
        thread, self.thread = self.thread, None
        assert thread is not None
        thread.result()

    def _end(self, error: BaseException | None) -> None:
        if self.thread is not None:
            return
        if not self._ended:
            kept = RuntimeError("a function under @app.around kept the handler from running")
            self.error = error or kept
        elif error is not self.error and isinstance(error, Exception):
            trace = "".join(traceback.format_exception(error)).rstrip()
            log.error(
                "a function under @app.around failed after the handler had ended\n%s",
                without_secrets(trace, self._record),
            )

    def _run_in_thread(self, managers: list[Any]) -> None:
        with contextlib.ExitStack() as stack:
            for manager in managers:
                stack.enter_context(manager)
            self._run_here()

    def _run_here(self) -> None:
        self.started = True
        try:
            self.value = self._call()
        except BaseException as error:
            self.error, self._ended = error, True
            raise
        self._ended = not inspect.isawaitable(self.value)

    async def _await_value(self) -> None:
        """Also for a plain decorator around an async handler, whose work has not been done yet."""
        if self.started and not self._ended:
            try:
                self.value = await self.value
            except BaseException as error:
                self.error = error
                raise
            finally:
                self._ended = True


def describe(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    try:
        text = str(error)
    except Exception:
        text = ""
    return f"{type(error).__name__}: {text}" if text else type(error).__name__
