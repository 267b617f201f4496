"""Commands that a `per` limit holds back, in a queue for each `limit_key` of an action.

A worker that finds a value at its limit moves that value's due commands to its queue, once each.
Workers then read only the queues whose time has come, so neither a busy value nor a great many of
them is in the way of other commands.

A queue's row must exist for as long as a due command is in it, or no worker would find the command.
So only `Queues` puts commands in, and any change of a command takes it out: see `derive.schedule`.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from semel.core.flow import LONG_WAIT_SECONDS, STARTS_AHEAD
from semel.core.record import Record
from semel.store import due, rows
from semel.store.database import Batch, Tx

_SELECT = "SELECT queue, opens_at, served_at, starts, priority FROM semel_queues"
_OURS = "WHERE app = ? AND action = ?"
# As in `rows.by_keys`, the `|| ''` leaves PostgreSQL no index but the key's.
_BY_KEYS = "WHERE app || '' = ? AND action || '' = ? AND queue IN (?*)"
_HEADS = (
    f"/*by semel_due*/ {_OURS} AND queue = ? AND due_at IS NOT NULL"
    f" ORDER BY priority DESC, due_at, seq {due.LOCKED}"
)
_FIRST_PRIORITY = (
    "(SELECT c.priority FROM semel_commands AS c /*by semel_due*/ WHERE c.app = ? AND c.action = ?"
    " AND c.queue = {} AND c.due_at IS NOT NULL ORDER BY c.priority DESC LIMIT 1)"
)


@dataclass(slots=True, eq=False)
class Queue:
    key: str
    opens_at: float
    served_at: float  # when it last had a start
    starts: int = 0  # since its longest-waiting command had a turn
    priority: int = 0  # of its first command


class Queues:
    """One action's queues, as one transaction changes them."""

    def __init__(self, tx: Tx, app: str, action: str, now: float) -> None:
        self._tx, self._ours, self._now = tx, (app, action), now
        self._known: dict[str, Queue | None] = {}
        self.changed: dict[str, Queue] = {}

    async def lock_open(self, priorities: Sequence[int], most: int) -> list[Queue]:
        found: list[Queue] = []
        for priority in priorities:
            if len(found) < most:
                page = await self._tx.rows(
                    f"{_SELECT} /*by semel_open_queues*/ {_OURS} AND priority = ?"
                    f" AND opens_at <= ? ORDER BY opens_at, served_at {due.LOCKED}",
                    *(*self._ours, priority, self._now, most - len(found)),
                )
                found += [Queue(*row) for row in page]
        self._known |= {queue.key: queue for queue in found}
        return found

    async def next_to_open(self, priorities: Iterable[int]) -> float | None:
        """It asks about each priority, as the index is in order of time only within one."""
        sql = f"SELECT min(opens_at) FROM semel_queues {_OURS} AND priority = ? AND opens_at > ?"
        moments = [await self._tx.value(sql, *self._ours, at, self._now) for at in priorities]
        return min((moment for moment in moments if moment is not None), default=None)

    async def read(self, keys: Iterable[str]) -> None:
        if wanted := sorted(set(keys) - self._known.keys()):
            found = await self._tx.rows(f"{_SELECT} {_BY_KEYS}", *self._ours, wanted)
            self._known |= dict.fromkeys(wanted) | {row[0]: Queue(*row) for row in found}

    def exists(self, key: str) -> bool:
        return self._known[key] is not None

    async def lock_heads(self, queue: Queue, most: int) -> tuple[list[Record], list[Record]]:
        """The commands that are owed a turn for their long wait, and then the first by priority."""
        tx, owed = self._tx, []
        if turns := min(most, queue.starts // STARTS_AHEAD):
            levels = await due.by_priority(tx, *self._ours, queue.key)
            levels.pop(max(levels, default=0), None)
            since = self._now - LONG_WAIT_SECONDS
            oldest = sorted((p for p in levels if levels[p] <= since), key=levels.__getitem__)
            owed = await due.lock(tx, *self._ours, oldest, since, turns, queue.key)
            queue.starts = queue.starts if owed else 0
        heads = await rows.select(tx, _HEADS, *self._ours, queue.key, most)
        self.changed[queue.key] = queue
        return owed, [r for r in heads if all(r.id != other.id for other in owed)]

    def note_start(self, queue: Queue, *, was_owed: bool) -> None:
        queue.starts += -STARTS_AHEAD if was_owed else 1
        queue.opens_at = queue.served_at = self._now

    async def hold_back(self, commands: Sequence[tuple[int, str]]) -> None:
        """Each is a locked command's `seq`, and its key, which must have been `read`."""
        for _, key in commands:
            queue = self._known[key] or Queue(key, self._now, self._now)
            self._known[key] = self.changed[key] = queue
        await self._tx.run(
            "UPDATE semel_commands SET queue = batch.key, limit_key = batch.key FROM batch"
            " WHERE semel_commands.seq = batch.seq",
            batch=Batch("seq int8, key text", commands),
        )

    async def write(self) -> None:
        """Call it once the commands' own rows are written."""
        if not self.changed:
            return
        values = [(q.key, q.opens_at, q.served_at, q.starts) for q in self.changed.values()]
        await self._tx.run(
            "INSERT INTO semel_queues SELECT ?, ?, key,"
            f" coalesce({_FIRST_PRIORITY.format('batch.key')}, 0), opens_at, served_at, starts"
            " FROM batch WHERE true"
            " ON CONFLICT (queue, action, app) DO UPDATE SET priority = excluded.priority,"
            " opens_at = excluded.opens_at, served_at = excluded.served_at,"
            " starts = excluded.starts",
            *self._ours * 2,
            batch=Batch("key text, opens_at float8, served_at float8, starts int4", values),
        )
        await self._tx.run(
            f"DELETE FROM semel_queues {_BY_KEYS}"
            f" AND {_FIRST_PRIORITY.format('semel_queues.queue')} IS NULL",
            *(*self._ours, list(self.changed), *self._ours),
        )
