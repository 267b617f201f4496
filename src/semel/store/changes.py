"""Commands in the order of their latest change."""

from typing import NamedTuple

from semel.store.database import Tx


class Position(NamedTuple):
    at: float
    seq: int = 0


class Changed(NamedTuple):
    at: float
    seq: int
    id: str
    app: str
    action: str
    key: str
    state: str
    version: int


async def since(tx: Tx, after: Position, until: float, most: int) -> list[Changed]:
    found = await tx.rows(
        "SELECT changed_at, seq, id, app, action, key, state, version"
        " FROM semel_commands /*by semel_by_change*/ WHERE changed_at >= ? AND changed_at <= ?"
        " AND (changed_at > ? OR seq > ?) ORDER BY changed_at, seq LIMIT ?",
        *(after.at, until, after.at, after.seq, most),
    )
    return [Changed(*row) for row in found]
