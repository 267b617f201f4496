"""Agents' conversations: the latest, and one with its calls, replays and spending."""

from __future__ import annotations

from typing import Any, NamedTuple

from semel.core.command import shown_result
from semel.operations import conversations
from semel.web.console.cards import Card, card_of
from semel.web.console.rendering import Page, Visit

PAGE_ROWS = 30


class Call(NamedTuple):
    card: Card
    tool: str | None
    result: Any
    replays: int
    charged: dict[str, float]


async def page(visit: Visit) -> Page:
    if conversation := visit.asked("conversation"):
        return await _one(visit, conversation)
    cursor = visit.asked_number("cursor")
    found = await conversations.latest(visit.engine, cursor, PAGE_ROWS)
    facts = {"found": found, "is_first": cursor is None, "most": conversations.CALLS_SHOWN}
    return Page("agents.html", "Agents", facts)


async def _one(visit: Visit, conversation: str) -> Page:
    records, used = await conversations.require(visit.engine, conversation)
    calls = [
        Call(
            card_of(visit, record),
            conversations.tool_of(record),
            shown_result(record),
            conversations.replays_of(record),
            conversations.charged_for([record]),
        )
        for record in records
    ]
    caps = {name: float(cap["cap"]) for name, cap in (records[-1].facts.caps or {}).items()}
    facts = {
        "conversation": conversation,
        "calls": calls,
        "caps": caps,
        "used": {**dict.fromkeys(caps, 0), **conversations.charged_for(records), **used},
        "is_cut": len(calls) == conversations.CALLS_SHOWN,
    }
    return Page("conversation.html", conversation, facts)
