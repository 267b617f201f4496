"""Begins and ends the attempts of requests, through the kernel's executor.

No worker declares the action, so only a request can begin it.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from semel.core.attempts import AttemptResult
from semel.core.errors import Error
from semel.core.intake import Draft
from semel.core.record import Record
from semel.kernel import (
    AppLedger,
    Attempt,
    Binding,
    Declaration,
    Definition,
    Executor,
    Registry,
    in_place,
)
from semel.loops import block_on, on_loop, shielded
from semel.middleware.requests import ACTION, TERMS, KeyedRequest, may_run_again, nothing
from semel.middleware.sweeping import keep_sweeping

T = TypeVar("T")

_LEAVING_SECONDS = 2.0
_DEFINITION = Definition(ACTION, lambda ctx: None, Declaration(TERMS))


class NotAccepting(Error):
    """An operator has stopped new requests from running."""


class _RequestWork(in_place.Work):
    """A request whose handler did nothing leaves its key free for the next."""

    def __init__(self, request: KeyedRequest, draft: Draft) -> None:
        super().__init__(_DEFINITION, draft)
        self._request = request

    def may_begin_again(self, record: Record, now: float) -> bool:
        return may_run_again(self._request, record)

    def not_started(self, reason: str) -> AttemptResult:
        return nothing(reason)


class Runner:
    """One process's lease on one ledger. It may be used from any event loop."""

    def __init__(self, binding: Binding, url: str, keep: Callable[[], float]) -> None:
        self._name = binding.registry.name
        self._keep = keep
        registry = Registry(self._name)  # it serves none of the app's actions
        registry.keyring = binding.registry.keyring
        self._app = AppLedger(registry, url, binding.host)
        self.ledger = self._app.ledger
        self._executor = Executor(
            self._app, binding.lease_seconds, None, self.ledger.loop, serves=[ACTION]
        )
        self._opening: asyncio.Task[None] | None = None
        self._sweeping: asyncio.Task[None] | None = None
        self._is_open = False

    async def _open(self) -> None:
        """Runs on the store's loop. Concurrent requests share one try, and so fail together."""
        if not self._is_open:
            if self._opening is None or self._opening.done():
                self._opening = asyncio.create_task(self._take_lease())
            await shielded(self._opening)

    async def _take_lease(self) -> None:
        await self._app.make_ready()
        try:
            await self._executor.begin_work(on_drain=lambda: None)
        except Error:
            self._executor.lease.release_lock()
            raise
        self._sweeping = asyncio.create_task(keep_sweeping(self._app, self._keep))
        self._is_open = True

    async def begin(self, request: KeyedRequest) -> Attempt | Record:
        """An attempt, or else the command that already holds the request's key.

        An attempt is the right to call the handler once, and must be passed to `end`.
        """
        if not self._is_open:
            await on_loop(self.ledger.loop, self._open())
        if self._executor.lease.state != "active":
            raise NotAccepting("This process is being drained.")
        draft = Draft(self._app.host.new_id(), self._name, ACTION, request.key, request.args, TERMS)
        begun = await in_place.begin(self._executor, _RequestWork(request, draft))
        if isinstance(begun, Record) and (self._name, ACTION) in self.ledger.policy.paused:
            if may_run_again(request, begun):
                raise NotAccepting("An operator has paused new requests.")
        return begun

    def end(self, attempt: Attempt, result: AttemptResult) -> asyncio.Future[Record]:
        """The future is done once the outcome is on disk."""
        return in_place.end(self._executor, attempt, result)

    def block_on(self, call: Coroutine[Any, Any, T]) -> T:
        """Await a call that uses `begin` or `end`, for a thread that has no event loop."""
        return block_on(self.ledger.loop, call)

    def close(self) -> None:
        """Give up the lease. The outcomes of handlers that are still running stay unknown."""
        try:
            self.block_on(self._leave())
        finally:
            self.ledger.stop_thread()

    async def _leave(self) -> None:
        lease = self._executor.lease
        if self._sweeping is not None:
            self._sweeping.cancel()
        self.ledger.close_gate()
        try:
            if self._is_open:
                await self.ledger.flush(_LEAVING_SECONDS)
                await lease.leave(_LEAVING_SECONDS)
            await self.ledger.close(_LEAVING_SECONDS)
        finally:
            lease.release_lock()
