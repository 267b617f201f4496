"""Decides whether a request gets to run, and records its outcome. The kernel's executor does both.

No worker declares the action, so only a request can begin it.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable

from semel.core.attempts import AttemptResult
from semel.core.errors import Error
from semel.core.intake import Draft
from semel.core.record import Record
from semel.host import Host
from semel.loops import on_loop, shielded
from semel.runtime import in_place
from semel.runtime.app_ledger import AppLedger
from semel.runtime.attempt import Attempt
from semel.runtime.declaration import Declaration
from semel.runtime.definition import Definition
from semel.runtime.executor import Executor
from semel.runtime.registry import Registry
from semel.web.idempotency import outcomes
from semel.web.idempotency.outcomes import ACTION, TERMS, Ending, unavailable
from semel.web.idempotency.requests import Request
from semel.web.idempotency.responses import Response
from semel.web.idempotency.sweeping import keep_sweeping

log = logging.getLogger("semel")

_LEAVING_SECONDS = 2.0
_DEFINITION = Definition(ACTION, lambda ctx: None, Declaration(TERMS))


class _RequestWork(in_place.Work):
    """A request whose handler did nothing leaves its key free for the next."""

    def __init__(self, request: Request, draft: Draft) -> None:
        super().__init__(_DEFINITION, draft)
        self._request = request

    def may_begin_again(self, record: Record, now: float) -> bool:
        return outcomes.is_open_to(self._request, record)

    def not_started(self, reason: str) -> AttemptResult:
        return outcomes.nothing(reason)


class Admission:
    """One for each process and ledger. It is used from any loop."""

    def __init__(
        self, app: str, url: str, host: Host, lease_seconds: float, keep: Callable[[], float]
    ) -> None:
        self._name = app
        self._keep = keep
        self._app = AppLedger(Registry(app), url, host)
        self.ledger = self._app.ledger
        self._executor = Executor(self._app, lease_seconds, None, self.ledger.loop, serves=[ACTION])
        self._opening: asyncio.Task[None] | None = None
        self._sweeping: asyncio.Task[None] | None = None
        self.is_open = False

    async def _open(self) -> None:
        """On the store's loop. Requests share one try, so none queues behind another's wait."""
        if not self.is_open:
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
        self._sweeping = asyncio.create_task(keep_sweeping(self.ledger, self._name, self._keep))
        self.is_open = True

    async def admit(self, request: Request, busy_status: int) -> Attempt | Response:
        """An attempt is the right to call the handler once, and is handed back to `conclude`."""
        try:
            if not self.is_open:
                await on_loop(self.ledger.loop, self._open())
            if self._executor.lease.state != "active":
                return unavailable("This process is being drained.")
            command = self._app.host.new_id()
            draft = Draft(command, self._name, ACTION, request.key, request.args, TERMS)
            begun = await in_place.begin(self._executor, _RequestWork(request, draft))
        except Error as error:
            log.warning("a request was turned away: %s", error)
            return unavailable("The ledger did not answer, so the handler was not called.")
        if isinstance(begun, Attempt):
            return begun
        paused = (self._name, ACTION) in self.ledger.policy.paused
        if paused and outcomes.is_open_to(request, begun):
            return unavailable("An operator has paused new requests.")
        return outcomes.answer(request, begun, busy_status)

    async def conclude(self, attempt: Attempt, ending: Ending) -> Response | None:
        """Write the outcome. Returns what the client gets instead of the handler's response."""
        try:
            await in_place.end(self._executor, attempt, ending.news)
        except Error:
            return unavailable(
                "The handler has run, but the ledger has not recorded its outcome yet."
            )
        return ending.instead

    async def leave(self) -> None:
        """On the store's loop, and followed by `stop_thread`. Running handlers stay unknown."""
        lease = self._executor.lease
        if self._sweeping is not None:
            self._sweeping.cancel()
        self.ledger.close_gate()
        try:
            if self.is_open:
                await self.ledger.flush(_LEAVING_SECONDS)
                await lease.leave(_LEAVING_SECONDS)
            await self.ledger.close(_LEAVING_SECONDS)
        finally:
            lease.release_lock()
