"""Points an app at a temporary ledger and a still clock, and afterwards puts it back as it was."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from semel.app import App, binding_of
from semel.core.errors import InvalidInput
from semel.core.options import checks_options
from semel.operations.ledgers import ledger_file
from semel.runtime.binding import NOT_GIVEN, Binding, Opening, close_lazy
from semel.runtime.engine import Engine
from semel.runtime.invoke import Around
from semel.testing.clock import Clock, set_stepper
from semel.testing.host import StillHost, mark_as_serving
from semel.testing.stepping import Stepper

_LEASE_SECONDS = 1e11  # no move of the clock outlasts it
_MARKING = Around(mark_as_serving)


@checks_options("sandbox")
def sandbox(app: App, *, deps: Any = NOT_GIVEN, url: str | None = None) -> Sandbox:
    """Open the app on a temporary ledger, under `with` or `async with`. It yields a `Clock`.

    `deps` stands in for the app's lifespan. `url` names a SQLite file to use instead.
    """
    if url is not None and ledger_file(url) is None:
        raise InvalidInput("a sandbox needs a sqlite:/// URL, as PostgreSQL keeps its own time")
    return Sandbox(binding_of(app), deps, url, StillHost())


class Sandbox:
    def __init__(self, binding: Binding, deps: Any, url: str | None, host: StillHost) -> None:
        self._binding, self._deps, self._url, self._host = binding, deps, url, host
        self._clock = Clock(host)

    def __enter__(self) -> Clock:
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._diverted())
            stack.enter_context(Opening(self._host, self._clock, self._working()))
            self._leave = stack.pop_all()
        return self._clock

    def __exit__(self, *exception: object) -> None:
        self._leave.close()

    async def __aenter__(self) -> Clock:
        async with contextlib.AsyncExitStack() as stack:
            stack.enter_context(self._diverted())
            await stack.enter_async_context(self._working())
            self._leave_async = stack.pop_all()
        return self._clock

    async def __aexit__(self, *exception: object) -> None:
        await self._leave_async.aclose()

    @contextlib.contextmanager
    def _diverted(self) -> Iterator[Clock]:
        """Inside, nothing that the app does can reach its real ledger."""
        binding, registry = self._binding, self._binding.registry
        if binding.is_open and not isinstance(binding.host, StillHost):
            raise InvalidInput(
                f"the app {registry.name!r} is open on its own ledger; close it first"
            )
        former = dict(vars(binding))
        with tempfile.TemporaryDirectory(prefix="semel-test-") as folder:
            vars(binding).update(
                url=self._url or f"sqlite:///{folder}/ledger.db",
                host=self._host,
                lease_seconds=_LEASE_SECONDS,
                engine=None,
                is_open=False,
                opened=self._opened_again,
                last_url=None,
                was_closed=False,
            )
            registry.arounds.insert(0, _MARKING)
            try:
                yield self._clock
            finally:
                registry.arounds.remove(_MARKING)
                unopened = binding.engine
                vars(binding).update(former)
                if "opened" not in former:
                    del binding.opened
                if unopened is not None:
                    close_lazy(unopened)

    @contextlib.asynccontextmanager
    async def _opened_again(self, url: str | None, work: bool, deps: Any) -> AsyncIterator[Engine]:
        """The code under test may open the app itself, as a web app's lifespan does."""
        yield await self._binding.ready()

    @contextlib.asynccontextmanager
    async def _working(self) -> AsyncIterator[Engine]:
        async with contextlib.AsyncExitStack() as stack:
            with _without_pollers(self._binding):
                self._host.on_wait = lambda: None  # a service may wait for a command as it starts
                opened = Binding.opened(self._binding, None, True, self._deps)
                stack.callback(self._stop_clock)
                engine = await stack.enter_async_context(opened)
            stepper = Stepper(engine, self._host)
            set_stepper(self._clock, stepper)
            self._host.on_wait = stepper.hear_of_wait
            await stack.enter_async_context(stepper.skipping_for_callers())
            yield engine

    def _stop_clock(self) -> None:
        set_stepper(self._clock, None)
        self._host.on_wait = None


def halves_of(
    box: Sandbox,
) -> tuple[
    contextlib.AbstractContextManager[Clock],
    Callable[[], contextlib.AbstractAsyncContextManager[Engine]],
]:
    """The switch of ledgers, and the worker. The pytest plugin enters them at different times."""
    return box._diverted(), box._working  # noqa: SLF001


@contextlib.contextmanager
def _without_pollers(binding: Binding) -> Iterator[None]:
    """A poller would take real messages from their source, into a ledger that is thrown away."""
    registry = binding.registry
    pollers, registry.pollers = registry.pollers, []
    try:
        yield
    finally:
        registry.pollers = pollers
