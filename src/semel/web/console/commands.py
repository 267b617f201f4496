"""Searching commands, and one command's page."""

from __future__ import annotations

import re
from urllib.parse import urlencode

from starlette.responses import RedirectResponse, Response

from semel.core.command import shown_result
from semel.core.erasure import was_erased
from semel.core.errors import InvalidInput
from semel.core.rule import State
from semel.operations import browsing, conversations, trees
from semel.operations.browsing import Filters, Found
from semel.runtime import reading
from semel.web.console import approvals, steering, tree
from semel.web.console.cards import card_of
from semel.web.console.rendering import HEADERS, Page, Visit, root_of
from semel.web.console.timeline import timeline_of

PAGE_ROWS = 50
# Entries of an index that a search looks at: at first, and each time it is asked to look further.
FIRST_EFFORT = 2_000
FURTHER_EFFORT = 250_000
_FILTERS = ("key", "action", "state", "lane", "actor", "parent", "worker", "conflict", "all")


async def search(visit: Visit) -> Page | Response:
    """Searching further leads to an address that lists its matches in `kept`.

    So earlier matches stay on the page, and to refresh it or come back to it searches nothing.
    """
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
        built_in=any(asked[name] for name in ("all", "action", "parent", "conflict")),
        worker=asked["worker"],
        conflict=bool(asked["conflict"]),
    )
    engine, cursor, kept = visit.engine, visit.asked_number("cursor"), _kept(visit)
    query = await browsing.query_of(engine, filters)
    earlier = await browsing.among(engine, query, kept or [])
    if visit.asked("further"):
        room = max(PAGE_ROWS - len(earlier), 1)
        more = await browsing.search(engine, query, cursor, room, FURTHER_EFFORT)
        seqs = ".".join(str(command.seq) for command in (*earlier, *more.commands))
        onward = {
            **asked,
            "kept": seqs or "0",
            "cursor": more.cursor,
            "later": visit.asked("later"),
        }
        given = urlencode({name: value for name, value in onward.items() if value})
        return RedirectResponse(f"{root_of(visit.request)}/console/commands?{given}", 303, HEADERS)
    if kept is None:
        found = await browsing.search(engine, query, cursor, PAGE_ROWS, FIRST_EFFORT)
    else:
        found = Found(earlier, cursor, cursor is not None and len(earlier) < PAGE_ROWS)
    facts = {
        "found": found,
        "asked": asked,
        "query": query,
        "states": list(State),
        "is_first": cursor is None if kept is None else not visit.asked("later"),
        "is_far": kept is not None,
        "actions": sorted({*engine.registry.actions, *filter(None, [asked["action"]])}),
    }
    return Page("commands.html", "Commands", facts)


def _kept(visit: Visit) -> list[int] | None:
    if not (text := visit.request.query_params.get("kept")):
        return None
    seqs = text.split(".")
    if len(seqs) > PAGE_ROWS + 1 or not all(re.fullmatch("[0-9]{1,18}", seq) for seq in seqs):
        raise InvalidInput(f"kept must be up to {PAGE_ROWS} whole numbers, not {text!r:.80}")
    return list(map(int, seqs))


async def one(visit: Visit) -> Page:
    record = await reading.require_record(visit.engine, visit.request.path_params["id"])
    relatives = await browsing.relatives(visit.engine, record)
    family = await trees.read(visit.engine, record)
    card = card_of(visit, record, family.root.undo)
    facts = {
        **relatives._asdict(),
        "card": card,
        "result": shown_result(record),
        "timeline": timeline_of(visit.engine.view(record), visit.now),
        "drawing": tree.drawing_of(visit, family),
        "steering": steering.for_tree(visit, family),
        "approvals": approvals.approvers_of(record),
        "is_a_call": bool(conversations.tool_of(record)),
        "replays": conversations.replays_of(record),
        "charged": conversations.charged_for([record]),
        "was_erased": was_erased(record),
    }
    return Page("command.html", f"{card.action} {record.key}", facts)
