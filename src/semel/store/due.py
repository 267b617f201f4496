"""Reading due commands, by priority. Every read here is in proportion to what it takes."""

from collections.abc import Sequence

from semel.core.record import Record
from semel.store import rows
from semel.store.database import Tx

# A worker asks for one priority at a time, so that it never reads past commands that are delayed.
OF_PRIORITY = "/*by semel_due*/ WHERE app = ? AND action = ? AND queue = ? AND priority = ?"
LOCKED = "LIMIT ? FOR UPDATE SKIP LOCKED"
DUE = f"{OF_PRIORITY} AND due_at <= ? ORDER BY due_at, seq {LOCKED}"
_AMONG_KEYS = (
    "/*by semel_by_key*/ WHERE key IN (?*) AND app = ? AND action = ? AND due_at <= ?"
    f" ORDER BY priority DESC, due_at, seq {LOCKED}"
)


def _levels(source: str, moment: str) -> str:
    """Each priority in an index, and its first moment. It steps from one priority to the next."""
    highest = f"SELECT priority {source} {{}} ORDER BY priority DESC LIMIT 1"
    return (
        f"WITH RECURSIVE level (at) AS (SELECT ({highest.format('')}) UNION ALL"
        f" SELECT ({highest.format('AND priority < at')}) FROM level WHERE at IS NOT NULL)"
        f" SELECT at, (SELECT min({moment}) {source} AND priority = at) FROM level"
        " WHERE at IS NOT NULL"
    )


_OF_COMMANDS = _levels(
    "FROM semel_commands /*by semel_due*/"
    " WHERE app = ? AND action = ? AND queue = ? AND due_at IS NOT NULL",
    "due_at",
)
_OF_QUEUES = _levels(
    "FROM semel_queues /*by semel_open_queues*/ WHERE app = ? AND action = ?", "opens_at"
)


async def by_priority(tx: Tx, app: str, action: str, queue: str = "") -> dict[int, float]:
    """When the first command of each priority is due."""
    found = await tx.rows(_OF_COMMANDS, *(app, action, queue) * 3)
    return {row[0]: row[1] for row in found}


async def queues_by_priority(tx: Tx, app: str, action: str) -> dict[int, float]:
    """When the first queue of each priority opens."""
    return {row[0]: row[1] for row in await tx.rows(_OF_QUEUES, *(app, action) * 3)}


async def lock(
    tx: Tx, app: str, action: str, priorities: Sequence[int], now: float, most: int, queue: str = ""
) -> list[Record]:
    found: list[Record] = []
    for priority in priorities:
        if len(found) < most:
            found += await rows.select(
                tx, DUE, app, action, queue, priority, now, most - len(found)
            )
    return found


async def lock_among(
    tx: Tx, app: str, action: str, keys: list[str], now: float, most: int
) -> list[Record]:
    return await rows.select(tx, _AMONG_KEYS, keys, app, action, now, most)
