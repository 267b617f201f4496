"""The tables and indexes that the migrations make, and what a database really has."""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple

from semel.store import schema
from semel.store.database import Tx

_EXISTING = {
    "sqlite": "SELECT name FROM sqlite_master WHERE name IN (?*)",
    "postgres": "SELECT relname::text FROM pg_class AS c LEFT JOIN pg_index ON indexrelid = c.oid"
    " WHERE relname IN (?*) AND pg_table_is_visible(c.oid) AND coalesce(indisvalid, true)",
}
# Each column's name, its type, and its place in the primary key from 1, or 0.
_COLUMNS = {
    "sqlite": "SELECT name, lower(type), pk FROM pragma_table_info(?) ORDER BY cid",
    "postgres": "SELECT attname::text, format_type(atttypid, NULL),"
    " coalesce(array_position(conkey, attnum), 0) FROM pg_attribute"
    " LEFT JOIN pg_constraint ON conrelid = attrelid AND contype = 'p'"
    " WHERE attrelid = to_regclass(?::text) AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
}
_TYPES = {"text": "text", "integer": "int8", "bigint": "int8", "double precision": "float8"}


class Table(NamedTuple):
    name: str
    columns: dict[str, str]  # to their types in a `Batch`
    key: list[str]


@cache
def declared(kind: str) -> tuple[str, ...]:
    """The names of every TABLE or INDEX, in the order in which they are made."""
    names: list[str] = []
    for file in schema.migrations().values():
        script = file.read_text(encoding="utf-8")
        for verb, name in re.findall(rf"^(CREATE|DROP) (?:UNIQUE )?{kind} (\w+)", script, re.M):
            (names.append if verb == "CREATE" else names.remove)(name)
    return tuple(names)


async def missing(tx: Tx) -> list[str]:
    wanted = [*declared("TABLE"), *declared("INDEX")]
    found = {row[0] for row in await tx.rows(_EXISTING[tx.dialect], wanted)}
    return [name for name in wanted if name not in found]


async def table(tx: Tx, name: str) -> Table:
    columns = await tx.rows(_COLUMNS[tx.dialect], name)
    key = [column for column, _, place in sorted(columns, key=lambda row: row[2]) if place]
    return Table(name, {column: _TYPES[kind] for column, kind, _ in columns}, key)
