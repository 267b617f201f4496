"""Searching commands, and one command's page."""

from __future__ import annotations

from typing import Any

from semel.core.command import shown_result
from semel.core.errors import InvalidInput
from semel.core.rule import State
from semel.plans.run import run_of
from semel.runtime import reading
from semel.store import attention, browsing, rows
from semel.store.browsing import Filters
from semel.store.database import Tx
from semel.web.console.cards import card_of
from semel.web.console.rendering import Page, Visit
from semel.web.console.timeline import timeline_of

PAGE_ROWS = 50
# Entries of an index that a search looks at: at first, and each time it is asked to look further.
FIRST_EFFORT = 2_000
FURTHER_EFFORT = 250_000
_FILTERS = ("key", "action", "state", "lane", "actor", "parent", "all")


async def search(visit: Visit) -> Page:
    asked = {name: visit.asked(name) for name in _FILTERS}
    if asked["state"] not in (None, *State):
        raise InvalidInput(f"state must be one of {', '.join(State)}, not {asked['state']!r:.80}")
    filters = Filters(
        visit.app,
        asked["key"],
        asked["action"] and visit.engine.stored_name(asked["action"]),
        asked["state"],
        asked["lane"],
        asked["actor"],
        asked["parent"],
        built_in=any(asked[name] for name in ("all", "action", "parent")),
    )
    cursor = visit.asked_number("cursor")
    effort = FURTHER_EFFORT if visit.asked("further") else FIRST_EFFORT

    async def read(tx: Tx) -> browsing.Found:
        found = await browsing.find(tx, filters, cursor, PAGE_ROWS, effort)
        if not found.commands and (key := filters.key):  # it may be an id, from a log or an alert
            return found._replace(commands=await browsing.with_id(tx, visit.app, key))
        return found

    facts = {
        "found": await visit.read(read),
        "asked": asked,
        "states": list(State),
        "is_first": cursor is None,
        "actions": sorted({*visit.engine.registry.actions, *filter(None, [asked["action"]])}),
    }
    return Page("commands.html", "Commands", facts, live=cursor is None)


async def one(visit: Visit) -> Page:
    record = await reading.require_record(visit.engine, visit.request.path_params["id"])
    app = visit.app

    async def read(tx: Tx) -> dict[str, Any]:
        below = Filters(app, parent=record.id)
        is_queued = record.lane is not None and record.lane_role == "queued"
        return {
            "children": await browsing.find(tx, below, None, PAGE_ROWS, FIRST_EFFORT),
            "parent": next(iter(await rows.by_ids(tx, filter(None, [record.parent]))), None),
            "head": await attention.lane_head(tx, app, record.lane or "") if is_queued else None,
            "run": await run_of(tx, record.id),
        }

    facts, card = await visit.read(read), card_of(visit, record)
    children = [c._replace(action=visit.shown_name(c.action)) for c in facts["children"].commands]
    facts |= {
        "card": card,
        "result": shown_result(record),
        "timeline": timeline_of(visit.engine.view(record), children[::-1], visit.now),
    }
    return Page("command.html", f"{card.action} {record.key}", facts)
