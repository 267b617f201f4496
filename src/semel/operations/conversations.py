"""Agents' conversations, and what their calls have cost."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal

from semel.agents import conversations, recent
from semel.agents.conversations import CALLS_SHOWN as CALLS_SHOWN
from semel.agents.conversations import Conversation
from semel.agents.conversations import replays_of as replays_of
from semel.agents.extension import PREFIX
from semel.core.amounts import plain, total
from semel.core.errors import NotFound
from semel.core.record import Record
from semel.runtime.engine import Engine
from semel.store.conditions import LAST_SEQ

WAITS_FOR_ITS_AGENT = (
    "A tool runs only inside its agent, so nothing happens until the agent is resumed or makes "
    "the same call again."
)


def tool_of(record: Record) -> str | None:
    """None for a command that is no call of a tool."""
    return record.action.removeprefix(PREFIX) if record.action.startswith(PREFIX) else None


async def latest(engine: Engine, cursor: int | None, most: int) -> recent.Recent:
    app, before = engine.registry.name, cursor or LAST_SEQ
    return await engine.ledger.read(lambda tx: recent.read(tx, app, before, most))


async def require(engine: Engine, conversation: str) -> Conversation:
    app = engine.registry.name
    found = await engine.ledger.read(lambda tx: conversations.read(tx, app, conversation))
    if not found.calls:
        raise NotFound(f"no conversation with the id {conversation!r:.80} has called a tool")
    return found


def charged_for(calls: Iterable[Record]) -> dict[str, float]:
    """By budget. A cost that counts against both a conversation's cap and the app's counts once."""
    sums: dict[str, Decimal] = defaultdict(Decimal)
    for call in calls:
        held = [charge for charge in call.facts.charges or () if charge["held"]]
        for budget, scope in {charge["budget"]: charge["scope"] for charge in held}.items():
            amounts = (c["amount"] for c in held if (c["budget"], c["scope"]) == (budget, scope))
            sums[budget] = total([sums[budget], *amounts])
    return {budget: plain(amount) for budget, amount in sums.items()}
