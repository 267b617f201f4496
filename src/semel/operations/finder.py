"""Finds a command by its token.

A token is a hash of the command's key. It has no column, so that accepting a command pays for no
index on it. Instead we hash the few commands that can need a report: those that were attempted and
have not succeeded, and those in any state that have had more than one token.
"""

from __future__ import annotations

from collections.abc import AsyncIterator
from functools import partial

from semel.core import identity
from semel.core.rule import State
from semel.runtime.engine import Engine
from semel.runtime.registry import is_built_in
from semel.store import attempted
from semel.store.attempted import Attempted
from semel.store.conditions import LAST_SEQ

SEARCHED_IN_EACH_STATE = 100_000
_STATES = (State.IN_DOUBT, State.PENDING, State.HELD, State.FAILED, State.CANCELLED)
_PAGE_ROWS = 1_000
_MOST_REMEMBERED = 200_000


class Finder:
    def __init__(self) -> None:
        # Ids by token, kept from earlier searches. Without it, N reports would hash N² rows.
        self._commands: dict[str, str] = {}

    async def find(self, engine: Engine, token: str) -> str | None:
        """The command's id. The caller must still compare the token, under the row's lock."""
        if token in self._commands:
            return self._commands.pop(token)
        app = engine.registry.name
        async for page in _pages(engine):
            if len(self._commands) > _MOST_REMEMBERED:
                self._commands.clear()
            self._commands.update(
                (each, row.id)
                for row in page
                if not is_built_in(row.action)
                for each in identity.tokens(app, row.action, row.key, row.generation)
            )
            if token in self._commands:
                return self._commands.pop(token)
        return None


async def _pages(engine: Engine) -> AsyncIterator[list[Attempted]]:
    read, app = engine.ledger.read, engine.registry.name
    yield await read(partial(attempted.live, app=app))
    searches = [partial(attempted.in_state, state=state.value) for state in _STATES]
    for search in (*searches, partial(attempted.succeeded_after_new_token)):
        before = LAST_SEQ
        for _ in range(SEARCHED_IN_EACH_STATE // _PAGE_ROWS):
            page = await read(partial(search, app=app, before=before, most=_PAGE_ROWS))
            yield page
            if len(page) < _PAGE_ROWS:
                break
            before = page[-1].seq
    yield await read(partial(attempted.live, app=app))  # it may have been begun again meanwhile
