"""Our SQL as PostgreSQL spells it, and its catalogue. See `store.database` for what differs."""

import itertools
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from semel.store.database import Batch, Column, Tx

# A PostgreSQL transaction that may last long takes a lock whose number holds the second at which it
# began. Every role can see locks, and so knows from when changes may be still to come.
STILL_OPEN = 0x73656D
DECLARE_OPEN = (
    f"pg_advisory_xact_lock_shared(({STILL_OPEN}::int8 << 32)"
    " + floor(extract(epoch FROM transaction_timestamp()))::int8)::text"
)
CLOCK = "extract(epoch FROM clock_timestamp())::float8"
_EXISTING = (
    "SELECT relname::text FROM pg_class AS c LEFT JOIN pg_index ON indexrelid = c.oid"
    " WHERE relname IN (?*) AND pg_table_is_visible(c.oid) AND coalesce(indisvalid, true)"
)
_COLUMNS = (
    "SELECT attname::text, format_type(atttypid, NULL),"
    " coalesce(array_position(conkey, attnum), 0) FROM pg_attribute"
    " LEFT JOIN pg_constraint ON conrelid = attrelid AND contype = 'p'"
    " WHERE attrelid = to_regclass(?::text) AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
)
_TYPES = {"text": "text", "integer": "int8", "bigint": "int8", "double precision": "float8"}
_BAD_VALUE_CLASSES = ("22", "23")


@lru_cache(maxsize=2048)
def _postgres_sql(sql: str, columns: str = "") -> str:
    sql = sql.replace("IN (?*)", "= ANY(?)")
    if columns:
        names, types = zip(*(column.split() for column in columns.split(",")), strict=True)
        arrays = ", ".join(f"?::{kind}[]" for kind in types)
        typed = zip(names[1:], types[1:], strict=True)
        chosen = ", ".join([names[0], *(f"coalesce({name}, ?::{kind})" for name, kind in typed)])
        listed = ",".join(names)
        rows = f"SELECT {chosen} FROM unnest({arrays}) AS given({listed})"
        sql = f"WITH batch({listed}) AS ({rows}) {sql}"
    numbers = itertools.count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql)


def postgres_statement(
    sql: str, params: Sequence[Any], batch: Batch | None
) -> tuple[str, Sequence[Any]]:
    """With `$1` parameters. A batch must have rows."""
    if batch is None:
        return _postgres_sql(sql), params
    # Each item of an array is slow to encode. A column that is the same in every row is sent once,
    # beside an empty array, which `unnest` pads with nulls.
    pairs = list(zip(*batch.by_column(), strict=True))
    shared = [column[0] if is_shared else None for column, is_shared in pairs[1:]]
    arrays = [() if is_shared else column for column, is_shared in pairs]
    return _postgres_sql(sql, batch.columns), [*shared, *arrays, *params]


class PostgresDialect(Tx):
    """What our own transactions and callers' have in common."""

    async def define(self, statement: str) -> None:
        await self.run(statement)

    async def existing(self, names: Iterable[str]) -> set[str]:
        return {name for (name,) in await self.rows(_EXISTING, list(names))}

    async def columns(self, table: str) -> list[Column]:
        found = await self.rows(_COLUMNS, table)
        return [Column(name, _TYPES[kind], key) for name, kind, key in found]

    async def keep_to_indexes(self) -> None:
        for way in ("seqscan", "hashjoin", "mergejoin"):
            await self.run(f"SET LOCAL enable_{way} = off")

    def is_refusal_of_values(self, error: Exception) -> bool:
        return (getattr(error, "sqlstate", None) or "").startswith(_BAD_VALUE_CLASSES)


def rows_written(status: str) -> int:
    """From a command's status, such as `UPDATE 3`."""
    count = status.rpartition(" ")[2]
    return int(count) if count.isdigit() else 0
