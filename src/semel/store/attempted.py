"""Commands that a target may have heard of, and on which its report can still be news."""

from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple

from semel.store.conditions import BY_STATE, LAST_SEQ
from semel.store.database import Tx, Work

_SELECT = "SELECT seq, id, action, key, generation FROM semel_commands"


class Attempted(NamedTuple):
    seq: int
    id: str
    action: str
    key: str
    generation: int


async def live(tx: Tx, app: str) -> list[Attempted]:
    found = await tx.rows(f"{_SELECT} /*by semel_live*/ WHERE live = 1 AND app = ?", app)
    return [Attempted(*row) for row in found]


async def succeeded_after_new_token(tx: Tx, app: str, before: int, most: int) -> list[Attempted]:
    """Newest first."""
    found = await tx.rows(
        f"{_SELECT} /*by semel_with_earlier_tokens*/ WHERE generation > 0"
        " AND app = ? AND seq < ? AND state = 'succeeded' ORDER BY seq DESC LIMIT ?",
        *(app, before, most),
    )
    return [Attempted(*row) for row in found]


async def in_state(tx: Tx, app: str, state: str, before: int, most: int) -> list[Attempted]:
    """Newest first. The state is neither running nor succeeded."""
    found = await tx.rows(
        f"{_SELECT} /*by semel_by_state*/ WHERE {BY_STATE}"
        " AND state = ? AND seq < ? AND app = ? AND attempt > 0 ORDER BY seq DESC LIMIT ?",
        *(state, before, app, most),
    )
    return [Attempted(*row) for row in found]


class Summary(NamedTuple):
    """Enough of a command to work out its tokens, and whether a statement bears on it."""

    seq: int
    app: str
    action: str
    key: str
    generation: int
    state: str
    unknowns: int
    has_result: int
    acted_from: float
    finished_at: float | None


async def pages(
    read: Callable[[Work[Any]], Awaitable[Any]], app: str | None, action: str | None, size: int
) -> AsyncIterator[list[Summary]]:
    """Every command, newest first. Each page is a read of its own."""
    before = LAST_SEQ
    while page := await read(partial(_page, action=action, before=before, size=size)):
        yield [row for row in page if app in (None, row.app)]
        before = page[-1].seq


async def _page(tx: Tx, action: str | None, before: int, size: int) -> list[Summary]:
    of_action = "WHERE" if action is None else "/*by semel_by_action*/ WHERE action = ? AND"
    found = await tx.rows(
        "SELECT seq, app, action, key, generation, state, unknowns,"
        " CASE WHEN result IS NOT NULL AND confirmed = 0 THEN 1 ELSE 0 END,"
        " coalesce(CASE attempt WHEN 1 THEN began_at END, created_at), finished_at"
        f" FROM semel_commands {of_action} seq < ? ORDER BY seq DESC LIMIT ?",
        *filter(None, [action]),
        *(before, size),
    )
    return [Summary(*row) for row in found]
