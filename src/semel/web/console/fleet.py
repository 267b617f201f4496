"""Workers, inbox sources and peers, and the doctor's report."""

from __future__ import annotations

import asyncio
import contextlib

from semel.operations import doctor, inboxes, ledgers
from semel.operations import workers as fleet
from semel.operations.findings import Diagnosis
from semel.web.console.rendering import Page, Visit

RECENT_MESSAGES = 20
FRESH_SECONDS = 300.0
_WORTH_WAITING_SECONDS = 0.5


async def workers(visit: Visit) -> Page:
    found = sorted(await fleet.roster(visit.engine), key=lambda w: (not w.alive, -w.started_at))
    own = visit.engine.worker
    facts = {
        "workers": [(worker, fleet.state_of(worker)) for worker in found],
        "own": own and own.lease.id,
        "unserved": [
            name
            for name in visit.engine.registry.public()
            if not any(worker.serves(visit.engine.stored_name(name)) for worker in found)
        ],
    }
    return Page("workers.html", "Workers", facts)


async def inbox(visit: Visit) -> Page:
    found = await inboxes.status(visit.engine, RECENT_MESSAGES)
    return Page("inbox.html", "Inbox", found._asdict())


class Doctor:
    """The full examination reads every command, so it runs in the background and is cached."""

    def __init__(self) -> None:
        self._taking: asyncio.Task[None] | None = None
        self._census: tuple[float, Diagnosis] | None = None

    async def _take(self, visit: Visit) -> None:
        self._census = visit.now, await doctor.examine(visit.engine)

    async def page(self, visit: Visit) -> Page:
        # A live page asks again every few seconds, and must not keep the ledger busy for ever.
        older_than = visit.asked_number("since") or 0
        if "x-refresh" not in visit.request.headers:
            older_than = max(older_than, int(visit.now - FRESH_SECONDS))
        is_old = self._census is None or self._census[0] < min(older_than, visit.now)
        if is_old and (self._taking is None or self._taking.done()):
            self._taking = asyncio.create_task(self._take(visit))
            if visit.asked("since"):
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(asyncio.shield(self._taking), _WORTH_WAITING_SECONDS)
        present = (await doctor.examine(visit.engine, deep=False)).findings
        taken_at, census = self._census or (None, Diagnosis([]))
        topics = {finding.topic for finding in present}
        facts = {
            "report": Diagnosis([*present, *(f for f in census.findings if f.topic not in topics)]),
            "product": ledgers.product(visit.engine),
            "taken_at": taken_at,
            "is_taking": self._taking is not None and not self._taking.done(),
        }
        return Page("doctor.html", "Doctor", facts)
