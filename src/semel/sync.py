"""`app.sync`: the app's async methods for code that has no event loop."""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from semel.runtime.binding import Binding
from semel.runtime.waiting import loop_for_waiting

if TYPE_CHECKING:
    from semel.app import App

P = ParamSpec("P")
R = TypeVar("R")


class Sync:
    def __init__(self, app: App, binding: Binding) -> None:
        self._binding = binding
        self.submit_many = self._blocking(app.submit_many)
        self.get = self._blocking(app.get)
        self.command = self._blocking(app.command)
        self.list = self._blocking(app.list)
        self.wait = self._blocking(app.wait, needs_worker=True)
        self.drain = self._blocking(app.drain, needs_worker=True)
        self.resolve = self._blocking(app.resolve)
        self.retry = self._blocking(app.retry)
        self.cancel = self._blocking(app.cancel)
        self.approve = self._blocking(app.approve)
        self.pause = self._blocking(app.pause)
        self.resume = self._blocking(app.resume)
        self.emit = self._blocking(app.emit)
        self.reconcile = self._blocking(app.reconcile)

    def _blocking(
        self, method: Callable[P, Coroutine[Any, Any, R]], *, needs_worker: bool = False
    ) -> Callable[P, R]:
        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            if needs_worker:
                loop_for_waiting(self._binding.current(), f"app.sync.{method.__name__}")
            return self._binding.block_on(method(*args, **kwargs))

        call.__name__, call.__doc__ = method.__name__, method.__doc__
        return call
