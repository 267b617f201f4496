"""Searching commands, and one command's page."""

from __future__ import annotations

from semel.core.command import shown_result
from semel.core.errors import InvalidInput
from semel.core.rule import State
from semel.operations import browsing
from semel.operations.browsing import Filters
from semel.runtime import reading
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
    facts = {
        "found": await browsing.search(visit.engine, filters, cursor, PAGE_ROWS, effort),
        "asked": asked,
        "states": list(State),
        "is_first": cursor is None,
        "actions": sorted({*visit.engine.registry.actions, *filter(None, [asked["action"]])}),
    }
    return Page("commands.html", "Commands", facts, live=cursor is None)


async def one(visit: Visit) -> Page:
    record = await reading.require_record(visit.engine, visit.request.path_params["id"])
    relatives = await browsing.relatives(visit.engine, record, PAGE_ROWS, FIRST_EFFORT)
    card = card_of(visit, record)
    children = [c._replace(action=visit.shown_name(c.action)) for c in relatives.children.commands]
    facts = {
        **relatives._asdict(),
        "card": card,
        "result": shown_result(record),
        "timeline": timeline_of(visit.engine.view(record), children[::-1], visit.now),
    }
    return Page("command.html", f"{card.action} {record.key}", facts)
