"""Counting commands by blocks of `seq`, and finding the blocks whose counts are out of date.

Counters would tax every write. So whoever wants counts keeps them for each block, and learns of
changes from the index on `changed_at`, which every write keeps up anyway.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from semel.store.database import Tx

BLOCK_ROWS = 1_024
ALL_BLOCKS = range(2**52)
_EVERY_BLOCK = -1
_OR_RENEW = "ON CONFLICT (block) DO UPDATE SET at = excluded.at"

Cell = tuple[int, str, str]  # the number of a period since 1970, an action as stored, and a state


class Survey(NamedTuple):
    at: float  # by the ledger's clock
    last_block: int
    last_change: float
    changed: set[int]
    deletions: dict[int, float]  # the time of the latest, by block
    epoch: object  # when this differs, no earlier count holds

    def stale_since(self, earlier: Survey, counted: Collection[int]) -> set[int]:
        """With what `changed_at` may not show: deletions, and rows added with an earlier stamp."""
        low, high = sorted((earlier.last_block, self.last_block))
        deleted = {b for b, at in self.deletions.items() if at != earlier.deletions.get(b)}
        return {*self.changed, *range(low, high + 1), *deleted.intersection(counted)}


async def note_deletion(tx: Tx, commands: list[str]) -> None:
    """Before these are deleted."""
    await tx.run(
        f"INSERT INTO semel_recounts SELECT DISTINCT seq / {BLOCK_ROWS}, CAST(? AS float8)"
        f" FROM semel_commands /*by semel_by_id*/ WHERE id IN (?*) ORDER BY 1 {_OR_RENEW}",
        *(await tx.now(), commands),
    )


async def note_rewrite(tx: Tx, now: float) -> None:
    """Any command may have been replaced by a copy with an older `changed_at`."""
    await tx.run(f"INSERT INTO semel_recounts VALUES ({_EVERY_BLOCK}, ?) {_OR_RENEW}", now)


async def survey(tx: Tx, changed_since: float, first_block: int) -> Survey:
    by_change = "FROM semel_commands /*by semel_by_change*/"
    ((last_seq, last_change, rewritten_at, clock_lead),) = await tx.rows(
        f"SELECT (SELECT max(seq) FROM semel_commands), (SELECT max(changed_at) {by_change}),"
        f" (SELECT at FROM semel_recounts WHERE block = {_EVERY_BLOCK}), clock_lead"
        " FROM semel_meta"
    )
    # With both ends of the range given, PostgreSQL keeps to the index.
    changed = await tx.rows(
        f"SELECT DISTINCT seq / {BLOCK_ROWS} {by_change} WHERE changed_at >= ? AND changed_at <= ?",
        *(changed_since, last_change or 0.0),
    )
    blocks = {block for (block,) in changed}
    deletions = await tx.rows(
        "SELECT block, at FROM semel_recounts WHERE block >= ?", min([first_block, *blocks])
    )
    return Survey(
        await tx.now(),
        (last_seq or 0) // BLOCK_ROWS,
        last_change or 0.0,
        blocks,
        {row[0]: row[1] for row in deletions},
        (rewritten_at, clock_lead),  # a step of the clock may put later changes before earlier ones
    )


async def count(tx: Tx, app: str, block: int, since: float, step: int) -> dict[Cell, int]:
    """Those accepted since then, in periods of `step` seconds."""
    # PostgreSQL's cast rounds and SQLite's truncates, and not every SQLite has `floor`.
    whole = f"CAST(created_at / {step:d} AS bigint)"
    period = f"{whole} - CASE WHEN {whole} * {step:d} > created_at THEN 1 ELSE 0 END"
    found = await tx.rows(
        f"SELECT {period}, action, state, count(*) FROM semel_commands"
        " WHERE seq >= ? AND seq < ? AND app || '' = ? AND created_at >= ? GROUP BY 1, 2, 3",
        *(block * BLOCK_ROWS, (block + 1) * BLOCK_ROWS, app, since),
    )
    return {(row[0], row[1], row[2]): row[3] for row in found}


async def count_among(
    tx: Tx, source: str, app: str, column: str, blocks: range
) -> list[tuple[int, str, int]]:
    """By block and column. `source` is "FROM ... WHERE ...", on an index that ends with `seq`."""
    found = await tx.rows(
        f"SELECT seq / {BLOCK_ROWS}, {column}, count(*) {source} AND seq >= ? AND seq < ?"
        " GROUP BY 1, 2",
        *(app, blocks.start * BLOCK_ROWS, blocks.stop * BLOCK_ROWS),
    )
    return [(row[0], row[1], row[2]) for row in found]
