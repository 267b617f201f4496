"""The first page: everything that waits for a person."""

from __future__ import annotations

from collections.abc import Sequence

from semel.core.errors import NotFound
from semel.operations import attention
from semel.operations.attention import KINDS
from semel.web.console.cards import card_of
from semel.web.console.rendering import Page, Visit

FEW_OF_EACH = 10
MANY_OF_ONE = 100


async def page(visit: Visit) -> Page:
    only, after = visit.asked("kind"), visit.asked_number("after") or 0
    if only not in (None, *KINDS):
        raise NotFound(f"there is no kind {only!r:.80}; there is: {', '.join(KINDS)}")
    most = MANY_OF_ONE if only else FEW_OF_EACH
    found = await attention.needs(
        visit.engine, visit.counters, visit.summary, only, most + 1, after
    )
    items: dict[str, Sequence[object]] = {
        "runs": found.runs,
        "actions": found.pauses,
        "lanes": [(lane, card_of(visit, blocker)) for lane, blocker in found.lanes],
        "reverts": found.reverts,
        "findings": found.findings,
    }
    for kind, records in found.commands.items():
        items[kind] = [card_of(visit, record) for record in records]
    facts = {
        "counts": found.counts,
        "counted_at": found.counted_at,
        "items": {kind: items[kind][:most] for kind in KINDS if items.get(kind)},
        "cut": {kind for kind in items if len(items[kind]) > most},
        "has_worker": found.has_worker,
        "full_budgets": found.full_budgets,
        "quiet_schedules": found.quiet_schedules,
        "only": only,
        "after": after,
    }
    return Page("needs.html", "Needs you", facts)
