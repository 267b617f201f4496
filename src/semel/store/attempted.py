"""Commands that a target may have heard of, and on which its report can still be news."""

from typing import NamedTuple

from semel.store.conditions import BY_STATE
from semel.store.database import Tx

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
