"""Which engine an app is using now: one that was opened, or one made on first use."""

from __future__ import annotations

import asyncio
import atexit
import concurrent.futures
import contextlib
import os
import threading
import weakref
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, Generic, TypeVar

from semel.core.errors import InvalidInput
from semel.host import Host, SideLoop
from semel.loops import block_on, post, settle
from semel.runtime.engine import Engine
from semel.runtime.invoke import enter
from semel.runtime.registry import Registry
from semel.runtime.services import ServiceKey
from semel.store.database import ledger_url
from semel.store.database import set_default_url as set_default_url
from semel.store.writer import PATIENCE_SECONDS

T = TypeVar("T")
NOT_GIVEN: Any = object()

_bindings: weakref.WeakSet[Binding] = weakref.WeakSet()
_lazy: set[Engine] = set()  # made on first use, and so closed by nobody until exit
_inherited: list[Engine] = []  # kept, because their finalisers would act on the parent's files
_on_new_binding: list[Callable[[Binding], None]] = []


class Binding:
    def __init__(
        self,
        registry: Registry,
        url: str | None,
        concurrency: int,
        lease_seconds: float,
        lifespan: Callable[[], Any] | None,
    ) -> None:
        self.registry = registry
        self.url = url
        self.concurrency = concurrency
        self.lease_seconds = lease_seconds
        self.lifespan = lifespan
        self.host = Host()
        self.engine: Engine | None = None
        self.is_open = False
        self.last_url: str | None = None
        self.was_closed = False
        self._lock = threading.Lock()
        _bindings.add(self)
        registry.services[BINDING] = self
        # A framework may send an app to another ledger than its own, as it does during tests.
        self.before_choosing_url: Callable[[], object] = lambda: None
        self.diverted_url: Callable[[], str | None] = lambda: None
        for adapt in _on_new_binding:
            adapt(self)

    def chosen_url(self, url: str | None = None) -> str:
        self.before_choosing_url()
        return ledger_url(url or self.diverted_url() or self.url)

    def forget_ledger(self, url: str) -> bool:
        """Be as if the ledger at this URL had never been used. False while it is open."""
        with self._lock:
            engine = self.engine
            if url != (self.last_url if engine is None else engine.url):
                return True
            if self.is_open:
                return False
            self.engine, self.last_url, self.was_closed = None, None, False
        if engine is not None:
            close_lazy(engine)
        return True

    def current(self) -> Engine:
        """The engine, which may not have connected yet. After a close it only reads."""
        if (engine := self.engine) is None:
            with self._lock:
                engine = self.engine or Engine(
                    self.registry,
                    self.chosen_url(self.last_url),
                    self.host,
                    create=not self.was_closed,
                )
                if self.was_closed:
                    engine.ledger.close_gate()
                if self.engine is None:
                    _lazy.add(engine)
                self.engine = engine
        return engine

    async def ready(self) -> Engine:
        engine = self.current()
        await engine.make_ready()
        return engine

    def block_on(self, work: Coroutine[Any, Any, T]) -> T:
        try:
            loop = self.current().ledger.loop
        except BaseException:
            work.close()
            raise
        return block_on(loop, work)

    @contextlib.asynccontextmanager
    async def opened(self, url: str | None, work: bool, deps: Any) -> AsyncIterator[Engine]:
        for action in self.registry.actions.values():  # a bad annotation is reported now
            _ = action.codec.arguments, action.codec.result
        engine = await self._engine_for(self.chosen_url(url))
        process = os.getpid()
        stack = contextlib.AsyncExitStack()
        stack.push_async_callback(self._close, engine)
        try:
            await engine.make_ready()
            engine.ledger.add_autocommit_writers()
            if work:
                if deps is NOT_GIVEN:
                    deps = await enter(stack, self.lifespan()) if self.lifespan else None
                stack.push_async_callback(engine.stop_working)
                await engine.start_working(self.concurrency, self.lease_seconds, deps)
            yield engine
        finally:
            if os.getpid() == process:
                await stack.aclose()

    async def _engine_for(self, url: str) -> Engine:
        with self._lock:
            if self.is_open:
                raise InvalidInput(f"the app {self.registry.name!r} is already open")
            lazy = self.engine
            fits = lazy is not None and lazy.url == url and not self.was_closed
            engine = lazy if lazy is not None and fits else Engine(self.registry, url, self.host)
            self.engine, self.is_open, self.was_closed, self.last_url = engine, True, False, url
        if lazy is not None:
            _lazy.discard(lazy)
            if not fits:
                await lazy.close()
        return engine

    async def _close(self, engine: Engine) -> None:
        try:
            await engine.close()
        finally:
            with self._lock:
                self.engine, self.is_open, self.was_closed = None, False, bool(engine.ledger.id)

    def drop_inherited(self) -> None:
        self._lock = threading.Lock()
        if self.engine is not None:
            self.engine.ledger.database.drop_inherited()
            _inherited.append(self.engine)
        # A master process that opened and closed the app still forks children that may submit.
        self.engine, self.is_open, self.was_closed = None, False, False


BINDING = ServiceKey[Binding]()


def for_every_binding(adapt: Callable[[Binding], None]) -> None:
    """Call it for each app that this process has made, or will."""
    _on_new_binding.append(adapt)
    for binding in list(_bindings):
        adapt(binding)


def close_lazy(engine: Engine, patience: float = PATIENCE_SECONDS) -> None:
    _lazy.discard(engine)
    block_on(engine.ledger.loop, engine.give_up_own_lease(patience))
    block_on(engine.ledger.loop, engine.ledger.close(patience))
    engine.ledger.stop_thread()


@atexit.register
def _close_lazy_engines() -> None:
    while _lazy:
        close_lazy(_lazy.pop(), 1.0)


def _after_fork() -> None:
    _lazy.clear()
    for binding in _bindings:
        binding.drop_inherited()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


class Opening(Generic[T]):
    """`async with` works on the caller's loop, and `with` on a loop in a thread of its own."""

    def __init__(
        self, host: Host, value: T, manager: contextlib.AbstractAsyncContextManager[Engine]
    ) -> None:
        self._value = value
        self._host = host
        self._manager = manager
        self._process = os.getpid()

    async def __aenter__(self) -> T:
        await self._manager.__aenter__()
        return self._value

    async def __aexit__(self, *exception: object) -> None:
        await self._manager.__aexit__(None, None, None)

    def __enter__(self) -> T:
        self._side: SideLoop = self._host.side_loop("semel-worker")
        entered: concurrent.futures.Future[None] = concurrent.futures.Future()
        self._leave: asyncio.Future[None] = self._side.loop.create_future()

        async def hold() -> None:  # one task throughout, which lifespans may rely on
            async with self._manager:
                entered.set_result(None)
                await self._leave

        self._held = asyncio.run_coroutine_threadsafe(hold(), self._side.loop)
        try:
            concurrent.futures.wait([entered, self._held], return_when="FIRST_COMPLETED")
        finally:
            if not entered.done():
                self.__exit__()
        return self._value

    def __exit__(self, *exception: object) -> None:
        if os.getpid() != self._process:
            return
        post(self._side.loop, settle, self._leave, None)
        try:
            self._held.result()
        finally:
            self._side.stop()
