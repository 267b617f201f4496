"""Workers, inbox sources and peers, and the doctor's report."""

from __future__ import annotations

import asyncio
import math
import time

from semel.operations import browsing, doctor, inboxes, ledgers
from semel.operations import workers as fleet
from semel.operations.findings import Diagnosis
from semel.web.console.rendering import Page, Visit

RECENT_MESSAGES = 20
FRESH_SECONDS = 2.0
# Between two examinations, rest this many times as long as the last one took.
_REST_FACTOR = 20
_LONGEST_GAP_SECONDS = 30.0  # between the refreshes of an open page
_WORTH_WAITING_SECONDS = 0.5


async def workers(visit: Visit) -> Page:
    found = sorted(await fleet.roster(visit.engine), key=lambda w: (not w.alive, -w.started_at))
    own = visit.engine.worker
    facts = {
        "workers": [(worker, fleet.state_of(worker)) for worker in found],
        "unsettled": await browsing.unsettled_by_worker(visit.engine, visit.counters),
        "own": own and own.lease.id,
        "unserved": [
            name
            for name in visit.engine.registry.public()
            if not any(worker.serves(visit.engine.stored_name(name)) for worker in found)
        ],
    }
    return Page("workers.html", "Workers", facts)


async def inbox(visit: Visit) -> Page:
    found = await inboxes.status(visit.engine, visit.counters, RECENT_MESSAGES)
    return Page("inbox.html", "Inbox", found._asdict())


class Doctor:
    """The full examination reads every command, so it runs in the background and is cached."""

    def __init__(self) -> None:
        self._examination: asyncio.Task[None] | None = None
        self._cached: tuple[float, Diagnosis] | None = None
        self._took = 0.0

    async def _examine(self, visit: Visit) -> None:
        began = time.monotonic()
        self._cached = visit.now, await doctor.examine(visit.engine)
        self._took = time.monotonic() - began

    async def page(self, visit: Visit) -> Page:
        fresh = max(FRESH_SECONDS, _REST_FACTOR * self._took)
        age = visit.now - self._cached[0] if self._cached else math.inf
        if not 0 <= age < 2 * fresh + _LONGEST_GAP_SECONDS:  # too old to show even meanwhile
            self._cached, age = None, math.inf
        is_wanted = age > fresh or visit.now - age < min(
            visit.asked_number("since") or 0, visit.now
        )
        if is_wanted and (self._examination is None or self._examination.done()):
            self._examination = asyncio.create_task(self._examine(visit))
            if self._took < _WORTH_WAITING_SECONDS:
                await asyncio.wait([self._examination], timeout=_WORTH_WAITING_SECONDS)
        present = (await doctor.examine(visit.engine, deep=False)).findings
        taken_at, cached = self._cached or (None, Diagnosis([]))
        topics = {finding.topic for finding in present}
        facts = {
            "report": Diagnosis([*present, *(f for f in cached.findings if f.topic not in topics)]),
            "product": ledgers.product(visit.engine),
            "taken_at": taken_at,
            "is_taking": self._examination is not None and not self._examination.done(),
        }
        return Page("doctor.html", "Doctor", facts)
