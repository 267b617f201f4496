"""Which requests are let in, and how those inside are drained at shutdown."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Coroutine
from typing import Any, TypeVar

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from semel.core.errors import ShuttingDown
from semel.runtime.binding import Binding
from semel.web import problems
from semel.web.api.failures import problem_of, problem_response

T = TypeVar("T")

MOST_REQUESTS = 4_096
PROBES = ("/healthz", "/readyz")
# Where the API is mounted nobody calls `close`, so the engine is polled for its shutdown.
_LOOK_SECONDS = 1.0
_ABORT_SECONDS = 0.25


class Admission:
    def __init__(self, binding: Binding) -> None:
        self._binding = binding
        self._closed = False
        self._admitted: set[asyncio.Timeout] = set()
        self._interruptible: set[asyncio.Future[None]] = set()
        self._emptied = asyncio.Event()

    @property
    def leaving(self) -> bool:
        engine = self._binding.engine
        return self._closed or (engine is not None and engine.leaving)

    def close(self) -> None:
        """Refuse new requests, and wake those that are only waiting."""
        self._closed = True
        for woken in self._interruptible:
            woken.cancel()

    async def drain(self, seconds: float) -> None:
        """Wait for the admitted requests, and abort those that take longer."""
        await self._until_empty(seconds)
        for limit in self._admitted:
            if not limit.expired():
                limit.reschedule(0)
        await self._until_empty(_ABORT_SECONDS)

    async def _until_empty(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._admitted:
                    self._emptied.clear()
                    await self._emptied.wait()

    async def unless_leaving(self, waiting: Coroutine[Any, Any, T]) -> T | None:
        """Its result, or None as soon as shutdown begins."""
        task = asyncio.ensure_future(waiting)
        woken: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._interruptible.add(woken)
        try:
            while not (task.done() or self.leaving):
                either: list[asyncio.Future[Any]] = [task, woken]
                await asyncio.wait(either, timeout=_LOOK_SECONDS, return_when="FIRST_COMPLETED")
            return task.result() if task.done() else None
        finally:
            self._interruptible.discard(woken)
            task.cancel()

    def guard(self, app: ASGIApp) -> ASGIApp:
        """The middleware. Its parameter must be called `app`: older Starlettes pass it by name."""

        async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
            if scope["type"] != "http" or _is_probe(scope):
                await app(scope, receive, send)
            elif self.leaving:
                await _refuse(problem_of(ShuttingDown()), scope, receive, send)
            elif len(self._admitted) >= MOST_REQUESTS:
                detail = f"{MOST_REQUESTS:,} requests are under way; repeat with the same key"
                await _refuse(problems.problem(503, detail, kind="busy"), scope, receive, send)
            else:
                await self._admit(app, scope, receive, send)

        return guarded

    async def _admit(self, inner: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
        answering = False

        async def send_noting_start(message: Message) -> None:
            nonlocal answering
            answering = True
            await send(message)

        limit = asyncio.timeout(None)
        try:
            async with limit:
                self._admitted.add(limit)
                await inner(scope, receive, send_noting_start)
        except TimeoutError:
            if answering or not limit.expired():
                raise
            await _refuse(problem_of(ShuttingDown()), scope, receive, send)
        finally:
            self._admitted.discard(limit)
            if not self._admitted:
                self._emptied.set()


def _is_probe(scope: Scope) -> bool:
    return scope["path"].removeprefix(scope.get("root_path", "")) in PROBES


async def _refuse(body: dict[str, Any], scope: Scope, receive: Receive, send: Send) -> None:
    await problem_response(body, {"Connection": "close"})(scope, receive, send)
