"""Conversations as the ledger has them. Each is the subject of its commands."""

from __future__ import annotations

import math
from typing import NamedTuple

from semel.agents.extension import IS_A_TOOL, OF_ONE, scope_of
from semel.agents.model import conversation_of
from semel.core.record import Record
from semel.kernel import (
    AppLedger,
    Tx,
    past_keys_beginning,
    select_commands,
    spending,
    with_stories,
)

CALLS_SHOWN = 500
_DIGITS = 8


class Conversation(NamedTuple):
    calls: list[Record]  # the latest, oldest first
    used: dict[str, float]  # by budget


def replays_of(record: Record) -> int:
    return int(record.facts.door.get("replays", 0))


async def read(tx: Tx, app: str, conversation: str) -> Conversation:
    found = await select_commands(
        tx, f"{OF_ONE} ORDER BY seq DESC LIMIT ?", conversation, app, CALLS_SHOWN
    )
    used = await spending.used_in(tx, app, scope_of(conversation))
    return Conversation(await with_stories(tx, found[::-1]), used)


class Windows:
    """For a client that names no conversation: one lasts until its actor has been quiet for a time.

    Fixed periods would not do, as a call and its retry could fall on two sides of a boundary.
    """

    def __init__(self, app: AppLedger, seconds: float) -> None:
        self._app, self._seconds = app, seconds
        self._known: dict[str, tuple[str, float]] = {}  # by actor, with when it lasts at least

    async def current(self, actor: str) -> str:
        conversation, until = self._known.get(actor, ("", -math.inf))
        if (now := self._app.host.time()) >= until:
            found = await self._app.ledger.read(lambda tx: self._look_up(tx, actor), quick=True)
            self._known[actor] = found[0], now + found[1]
            conversation = found[0]
        return conversation

    async def _look_up(self, tx: Tx, actor: str) -> tuple[str, float]:
        """The conversation, and for how long the ledger shows that it will last."""
        app, prefix = self._app.registry.name, f"{actor}#"
        latest = await select_commands(
            tx,
            f"/*by semel_by_key*/ WHERE key >= ? AND key < ? AND app = ? AND {IS_A_TOOL}"
            " ORDER BY key DESC LIMIT 1",
            *(f"{prefix}0", past_keys_beginning(f"{prefix}0"), app),
        )
        number = conversation_of(latest[0]).removeprefix(prefix) if latest else ""
        if not (len(number) == _DIGITS and number.isdecimal()):
            return f"{prefix}{1:0{_DIGITS}}", 0.0
        # While a call may have happened, or waits for a person, its repeat must find it.
        [(changed_at, unfinished)] = await tx.rows(
            f"SELECT max(changed_at), count(*) - count(finished_at) FROM semel_commands {OF_ONE}",
            *(prefix + number, app),
        )
        left = changed_at + self._seconds - await tx.now()
        if left > 0 or unfinished:
            return prefix + number, left
        return f"{prefix}{int(number) + 1:0{_DIGITS}}", 0.0
