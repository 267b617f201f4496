"""The first page: everything that nothing will move without a person."""

from __future__ import annotations

from typing import Any

from semel.core.errors import NotFound
from semel.inbox.tables import letters
from semel.plans import views
from semel.plans.tables import resources, runs
from semel.store import attention, rows, workers
from semel.store.database import Tx
from semel.web.console.cards import card_of
from semel.web.console.plans import run_facts
from semel.web.console.rendering import Page, Visit

KINDS = ("doubts", "conflicts", "approvals", "letters", "runs", "actions", "lanes", "reverts")
FEW_OF_EACH = 10
MANY_OF_ONE = 100


async def page(visit: Visit) -> Page:
    only, after = visit.asked("kind"), visit.asked_number("after") or 0
    if only not in (None, *KINDS):
        raise NotFound(f"there is no kind {only!r:.80}; there is: {', '.join(KINDS)}")
    most = MANY_OF_ONE if only else FEW_OF_EACH

    async def read(tx: Tx) -> dict[str, Any]:
        lanes = await attention.blocked_lanes(tx, visit.app, MANY_OF_ONE)
        counts = {**visit.counts, "lanes": len(lanes)}
        items: dict[str, list[Any]] = {}
        for kind in (kind for kind in KINDS if counts[kind] and only in (None, kind)):
            if kind == "lanes":
                items[kind] = await _lanes(visit, tx, lanes[:most])
            else:
                items[kind] = await _items(visit, tx, kind, most, after)
        fleet = await workers.read_all(tx, visit.app)
        return {
            "counts": {kind: counts[kind] for kind in KINDS},
            "items": {kind: found for kind, found in items.items() if found},
            "has_worker": any(worker.alive and worker.state == "active" for worker in fleet),
        }

    return Page("needs.html", "Needs you", {**await visit.read(read), "only": only, "most": most})


async def _items(visit: Visit, tx: Tx, kind: str, most: int, after: int) -> list[Any]:
    app = visit.app
    if kind in attention.COMMAND_KINDS:
        records = await rows.with_stories(tx, await attention.commands(tx, app, kind, most, after))
        return [card_of(visit, record) for record in records]
    if kind == "letters":
        records = await rows.with_stories(tx, await letters.oldest(tx, app, most, after))
        return [card_of(visit, record) for record in records]
    if kind == "runs":
        return [await run_facts(tx, app, id) for id in await runs.paused(tx, app, most)]
    if kind == "reverts":
        return await views.resource_list(tx, await resources.with_failed_revert(tx, app, most))
    paused = visit.engine.ledger.policy.paused
    return [pause for pause in paused.values() if pause.app == app][:most]


async def _lanes(visit: Visit, tx: Tx, lanes: list[attention.BlockedLane]) -> list[Any]:
    blockers = await rows.with_stories(tx, await rows.by_ids(tx, [lane.blocker for lane in lanes]))
    cards = {record.id: card_of(visit, record) for record in blockers}
    return [(lane, cards[lane.blocker]) for lane in lanes]
