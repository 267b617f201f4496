"""Workers, inbox sources and peers, and the doctor's report."""

from __future__ import annotations

import asyncio
import contextlib
from typing import Any

from semel.inbox.door import INBOXES
from semel.inbox.source import Webhook
from semel.inbox.tables import markers, peers
from semel.inbox.tables.letters import INBOX_PREFIX
from semel.operations import doctor
from semel.operations import workers as fleet
from semel.operations.findings import Diagnosis
from semel.store import attention, browsing
from semel.store.browsing import Filters
from semel.store.database import Tx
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
    engine, app = visit.engine, visit.app
    peer_group = peers.group_in(engine.ledger.policy)

    async def source(tx: Tx, name: str, inbox: Any) -> dict[str, Any]:
        filters = Filters(app, action=engine.stored_name(INBOX_PREFIX + name))
        found = await browsing.find(tx, filters, None, RECENT_MESSAGES, 10 * RECENT_MESSAGES)
        return {
            "name": name,
            "action": INBOX_PREFIX + name,
            "kind": type(inbox.source).__name__,
            "is_webhook": isinstance(inbox.source, Webhook),
            "recent": found.commands,
        }

    async def peer(tx: Tx, name: str) -> dict[str, Any]:
        head = await attention.lane_head(tx, app, markers.lane(name))
        queued = await attention.queued_in(tx, app, markers.lane(name))
        return {"unsent": queued + (head is not None), "oldest": head}

    async def read(tx: Tx) -> dict[str, Any]:
        declared = engine.registry.services.get(INBOXES) or {}
        own = peer_group.peers if peer_group.app == app else ()
        return {
            "sources": [await source(tx, *named) for named in declared.items()],
            "peers": [(each, await peer(tx, each.name)) for each in own],
        }

    return Page("inbox.html", "Inbox", {**await visit.read(read), "peer_group": peer_group})


class Doctor:
    """The census reads every command, so it is taken beside the page, one at a time, and kept."""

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
            "taken_at": taken_at,
            "is_taking": self._taking is not None and not self._taking.done(),
        }
        return Page("doctor.html", "Doctor", facts)
