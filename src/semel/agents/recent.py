"""The conversations that had the latest calls. The effort does not grow with the ledger."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from semel.agents.conversations import CALLS_SHOWN
from semel.agents.extension import OF_ONE, PREFIX, scope_of
from semel.kernel import Tx, spending

_CALLS_SEARCHED = 500  # of each tool, for one page
_MOST_TOOLS = 200


class Summary(NamedTuple):
    """Of a conversation's latest calls."""

    id: str
    seq: int  # of its latest call
    called_at: float
    states: Counter[str]
    tools: list[str]
    used: dict[str, float]  # by budget


class Recent(NamedTuple):
    conversations: list[Summary]
    cursor: int | None  # where to go on from, if there may be more


async def read(tx: Tx, app: str, before: int, most: int) -> Recent:
    """Those whose latest call has a lower `seq` than `before`, newest first."""
    calls, horizon = [], 0
    for tool in await _tools(tx):
        found = await tx.rows(
            "SELECT seq, subject, app FROM semel_commands /*by semel_by_action*/"
            " WHERE action = ? AND seq < ? ORDER BY seq DESC LIMIT ?",
            *(tool, before, _CALLS_SEARCHED),
        )
        calls += [(seq, subject) for seq, subject, owner in found if subject and owner == app]
        if len(found) == _CALLS_SEARCHED:  # so nothing is known of its earlier calls
            horizon = max(horizon, found[-1][0])
    latest = {subject: seq for seq, subject in sorted(calls) if seq >= horizon}
    newest = sorted(latest, key=latest.__getitem__, reverse=True)
    summaries = [await _summary(tx, app, conversation) for conversation in newest[:most]]
    cursor = latest[newest[most - 1]] if len(newest) > most else horizon or None
    return Recent([summary for summary in summaries if summary.seq < before], cursor)


async def _tools(tx: Tx) -> list[str]:
    """The tools' action names, with one index lookup for each. DISTINCT would read every call."""
    names = [PREFIX]
    sql = (
        "SELECT action FROM semel_commands /*by semel_by_action*/"
        f" WHERE action > ? AND action < '{PREFIX[:-1]};' ORDER BY action LIMIT 1"
    )
    while len(names) <= _MOST_TOOLS and (name := await tx.value(sql, names[-1])):
        names.append(name)
    return names[1:]


async def _summary(tx: Tx, app: str, conversation: str) -> Summary:
    calls = await tx.rows(
        f"SELECT seq, created_at, state, action FROM semel_commands {OF_ONE}"
        " ORDER BY seq DESC LIMIT ?",
        *(conversation, app, CALLS_SHOWN),
    )
    return Summary(
        conversation,
        seq=calls[0][0],
        called_at=calls[0][1],
        states=Counter(call[2] for call in calls),
        tools=sorted({call[3].removeprefix(PREFIX) for call in calls}),
        used=await spending.used_in(tx, app, scope_of(conversation)),
    )
