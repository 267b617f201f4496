"""One process's lease on a ledger, and its two writes for each request: begun, and the outcome.

There is no dispatcher here, and no worker declares the action, so only a request can begin it.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from semel.core import attempts
from semel.core.attempts import Report
from semel.core.errors import Error
from semel.core.intake import Draft
from semel.core.record import Record
from semel.host import Host
from semel.loops import on_loop, settle, shielded
from semel.runtime.engine import Engine
from semel.runtime.lease import Lease, Load
from semel.runtime.recovery import Recovery
from semel.runtime.registry import Registry
from semel.store.ops import Accept, Change, Finish
from semel.web.idempotency import outcomes
from semel.web.idempotency.outcomes import ACTION, TERMS, Ending, unavailable
from semel.web.idempotency.requests import Request
from semel.web.idempotency.responses import Response
from semel.web.idempotency.sweeping import keep_sweeping

log = logging.getLogger("semel")

_LEAVING_SECONDS = 2.0
_NO_LEDGER = "The ledger did not answer, so the handler was not called."


class Ticket(NamedTuple):
    """The right to call the handler once. It must be handed back with `Desk.conclude`."""

    record: Record
    attempt_id: str


class Desk:
    """Used from any loop."""

    def __init__(
        self, app: str, url: str, host: Host, lease_seconds: float, keep: Callable[[], float]
    ) -> None:
        self._app = app
        self._keep = keep
        self._host = host
        self._engine = Engine(Registry(app), url, host)
        self.ledger = self._engine.ledger
        self._settlement = self.ledger.take_settlement()
        self._lease = Lease(self.ledger, self._settlement, app, lease_seconds, self._load)
        self._lease.after_beat = Recovery(self._engine, self._lease, lambda _: None).run_pass
        self._lease.on_revival = self._say_still_alive
        self._running: dict[str, str] = {}  # commands, by attempt
        self._opening: asyncio.Task[None] | None = None
        self._sweeping: asyncio.Task[None] | None = None
        self.is_open = False

    def _load(self) -> Load:
        running = len(self._running)
        return [ACTION], running, running  # the web server decides how many run at once

    async def _open(self) -> None:
        """On the store's loop. Requests share one try, so none queues behind another's wait."""
        if not self.is_open:
            if self._opening is None or self._opening.done():
                self._opening = asyncio.create_task(self._take_lease())
            await shielded(self._opening)

    async def _take_lease(self) -> None:
        await self._engine.make_ready()
        try:
            await self._lease.start()
        except Error:
            self._lease.release_lock()
            raise
        self._sweeping = asyncio.create_task(keep_sweeping(self.ledger, self._app, self._keep))
        self.is_open = True

    async def admit(self, request: Request, busy_status: int) -> Ticket | Response:
        try:
            if not self.is_open:
                await on_loop(self.ledger.loop, self._open())
            if self._lease.state != "active":
                return unavailable("This process is being drained.")
            attempt_id = self._host.new_id()
            draft = Draft(attempt_id, self._app, ACTION, request.key, request.args, TERMS)
            record = await self._begin(Accept(draft, self._lease.id), attempt_id)
            if record is not None and outcomes.is_open_to(request, record):
                record = await self._begin(self._again(request, record, attempt_id), attempt_id)
        except Error as error:
            log.warning("a request was turned away: %s", error)
            return unavailable(_NO_LEDGER)
        if record is None:
            return unavailable("The key expired just as it was repeated.")
        if outcomes.began(record, attempt_id):
            return self._hand_out(Ticket(record, attempt_id))
        if self._paused() and outcomes.is_open_to(request, record):
            return unavailable("An operator has paused new requests.")
        return outcomes.answer(request, record, busy_status)

    def _paused(self) -> bool:
        return (self._app, ACTION) in self.ledger.policy.paused

    def _again(self, request: Request, seen: Record, attempt_id: str) -> Change:
        def begin(record: Record, now: float) -> None:
            if not self._paused():
                outcomes.begin_again(request, record, attempt_id, self._lease.id, now)

        # Only we can know that the handler was not called, so we must learn if this was written.
        return Change(seen.id, begin, persistent=True)

    def _begin(self, op: Accept | Change, attempt_id: str) -> asyncio.Future[Record | None]:
        caller: asyncio.Future[Record | None] = asyncio.get_running_loop().create_future()

        def written(op: Any) -> None:
            if not caller.done():
                settle(caller, op.record, op.error)
            elif op.error is None and op.record and outcomes.began(op.record, attempt_id):
                reason = "The request was given up before its handler was called."
                self._release(Ticket(op.record, attempt_id), reason)

        op.overdue = partial(settle, caller, None)
        self.ledger.submit(op, written)
        return caller

    def _hand_out(self, ticket: Ticket) -> Ticket | Response:
        record, attempt_id = ticket
        if attempts.is_current(record, attempt_id):
            if self._host.monotonic() < self._lease.valid_until:
                self._running[attempt_id] = record.id
                return ticket
        self._release(ticket, "Its process's lease lapsed before its handler was called.")
        self._lease.beat_soon()
        return unavailable(_NO_LEDGER)

    def _release(self, ticket: Ticket, reason: str) -> None:
        self._report(ticket, outcomes.nothing(reason))

    async def conclude(self, ticket: Ticket, ending: Ending) -> Response | None:
        """Write the outcome. Returns what the client gets instead of the handler's response."""
        if await self._report(ticket, ending.news):
            return ending.instead
        return unavailable("The handler has run, but the ledger has not recorded its outcome yet.")

    def _report(self, ticket: Ticket, news: Report) -> asyncio.Future[bool]:
        """Whether it is on disk in good time. If not, the write is kept up until it is."""
        recorded: asyncio.Future[bool] = asyncio.get_running_loop().create_future()

        def written(op: Finish) -> None:
            if op.error is not None:
                log.error("the outcome of the request %s is lost: %s", op.record.id, op.error)
            settle(recorded, op.error is None)

        self._running.pop(ticket.attempt_id, None)
        op = Finish(ticket.record, ticket.attempt_id, news, awaited_here=True)
        op.overdue = lambda _: settle(recorded, False)
        try:
            self.ledger.submit(op, written, self._settlement)
        except Error as error:
            op.error = error
            written(op)
        return recorded

    def _say_still_alive(self) -> None:
        for attempt_id, command in self._running.copy().items():
            op = Change(command, partial(_still_alive, attempt_id), persistent=True)
            self.ledger.submit(op, lambda _: None, self._settlement)

    async def leave(self) -> None:
        """On the store's loop, and followed by `stop_thread`. Running handlers stay unknown."""
        if self._sweeping is not None:
            self._sweeping.cancel()
        self.ledger.close_gate()
        try:
            if self.is_open:
                await self.ledger.flush(_LEAVING_SECONDS)
                await self._lease.leave(_LEAVING_SECONDS)
            await self.ledger.close(_LEAVING_SECONDS)
        finally:
            self._lease.release_lock()


def _still_alive(attempt_id: str, record: Record, now: float) -> None:
    attempts.still_alive(record, attempt_id, now)
