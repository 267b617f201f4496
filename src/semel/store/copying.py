"""Reading and writing any of the ledger's tables, knowing only what the catalog says of it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from semel.core.errors import InvalidInput
from semel.core.limits import storable
from semel.store import layout
from semel.store.database import Batch, Row, Tx
from semel.store.extensions import EXTENSIONS
from semel.store.layout import Table

COMMANDS = "semel_commands"
HISTORY = "semel_history"
# These describe one database and its processes, not what has run.
_LEFT_BEHIND = ("semel_meta", "semel_workers", "semel_marks", "semel_queues", "semel_recounts")
# A row may hold megabytes.
_PAGE_ROWS = 100


class SnapshotRow(NamedTuple):
    place: str  # for messages
    table: str
    row: dict[str, Any]
    size: int


async def carried(tx: Tx) -> dict[str, Table]:
    """The tables that a snapshot holds: commands, then their history, then the rest."""
    local = [*_LEFT_BEHIND, *(name for each in EXTENSIONS for name in each.local_tables)]
    names = [name for name in layout.declared("TABLE") if name not in local]
    tables = {name: await layout.table(tx, name) for name in names}
    del tables[COMMANDS].columns["seq"]  # a snapshot lists the commands in this order
    return tables


def _listed(columns: Iterable[str], prefix: str = "") -> str:
    return ", ".join(f'{prefix}"{column}"' for column in columns)


async def each_row(tx: Tx, table: Table, take: Callable[[dict[str, Any]], object]) -> int:
    """In the order of the primary key. Returns how many there were."""
    key, width = _listed(table.key), len(table.columns)
    select = f"SELECT {_listed(table.columns)}, {key} FROM {table.name}"
    order = f"ORDER BY {_listed(table.key, f'{table.name}.')} LIMIT {_PAGE_ROWS}"
    onward = f"{select} WHERE ({key}) > ({', '.join('?' * len(table.key))}) {order}"
    count = 0
    page = await tx.rows(f"{select} {order}")
    while page:
        for row in page:
            take(dict(zip(table.columns, row, strict=False)))
        count += len(page)
        page = await tx.rows(onward, *page[-1][width:])
    return count


def checked_values(table: Table, entry: SnapshotRow) -> tuple[Any, ...]:
    if odd := sorted(entry.row.keys() ^ table.columns.keys()):
        raise InvalidInput(f"{entry.place}: the columns differ from {table.name}'s: {odd!r:.200}")
    values = []
    for column, kind in table.columns.items():
        value = entry.row[column]
        if value is not None:
            if kind == "text":
                fits = isinstance(value, str) and storable(value) == value
            else:
                number = type(value) is int or (kind == "float8" and type(value) is float)
                fits = number and abs(value) < (2**63 if kind == "int8" else 1e308)
            if not fits:
                raise InvalidInput(f"{entry.place}: {table.name} cannot hold this {column}")
        values.append(float(value) if kind == "float8" and value is not None else value)
    return tuple(values)


def _batch(table: Table, values: Sequence[Row]) -> Batch:
    return Batch(", ".join(f'"{name}" {kind}' for name, kind in table.columns.items()), values)


async def insert_if_absent(tx: Tx, table: Table, values: Sequence[Row]) -> int:
    return await tx.run(
        f"INSERT INTO {table.name} ({_listed(table.columns)}) SELECT * FROM batch WHERE true"
        " ON CONFLICT DO NOTHING",
        batch=_batch(table, values),
    )


async def differing(
    tx: Tx, table: Table, values: Sequence[Row], columns: Iterable[str]
) -> Sequence[Row]:
    """The keys of those rows that the table lacks, or holds with other values in these columns."""
    same_key = " AND ".join(f't."{column}" = batch."{column}"' for column in table.key)
    alike = " AND ".join(
        f't."{column}" IS NOT DISTINCT FROM batch."{column}"' for column in columns
    )
    return await tx.rows(
        f"SELECT {_listed(table.key)} FROM batch"
        f" WHERE (SELECT 1 FROM {table.name} AS t WHERE {same_key} AND {alike}) IS NULL",
        batch=_batch(table, values),
    )
