"""Spells our SQL for each database. See `database` for the forms that differ."""

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from semel.store.database import Batch

# Each row count is a statement of its own in every connection's cache, so keep them few.
_SQLITE_BATCH_ROWS = (64, 56, 48, 40, 32, 24, 16, 8, 7, 6, 5, 4, 3, 2, 1)
# A PostgreSQL transaction that may last long takes a lock whose number holds the second at which it
# began. Every role can see locks, and so knows from when changes may be still to come.
STILL_OPEN = 0x73656D
DECLARE_OPEN = (
    f"pg_advisory_xact_lock_shared(({STILL_OPEN}::int8 << 32)"
    " + floor(extract(epoch FROM transaction_timestamp()))::int8)::text"
)


@lru_cache(maxsize=2048)
def _sqlite_sql(sql: str, columns: str = "", count: int = 0) -> str:
    sql = re.sub(r"FOR UPDATE( SKIP LOCKED)?", "", sql)
    sql = re.sub(r"/\*by (\w+)\*/", r"INDEXED BY \1", sql)
    sql = sql.replace("(?*)", "(SELECT value FROM json_each(?))")
    if not columns:
        return sql
    names = [column.split()[0] for column in columns.split(",")]
    values = ",".join([f"({','.join('?' * len(names))})"] * count)
    return f"WITH batch({','.join(names)}) AS (VALUES {values}) {sql}"


def sqlite_statements(
    sql: str, params: Sequence[Any], batch: Batch | None
) -> Iterator[tuple[str, Sequence[Any]]]:
    if "(?*)" in sql:
        params = [json.dumps(p) if isinstance(p, list) else p for p in params]
    if batch is None:
        yield _sqlite_sql(sql), params
        return
    start, end = 0, len(batch.rows)
    for count in _SQLITE_BATCH_ROWS:
        while start + count <= end:
            rows = batch.rows[start : start + count]
            yield _sqlite_sql(sql, batch.columns, count), [*itertools.chain(*rows), *params]
            start += count


@lru_cache(maxsize=2048)
def _postgres_sql(sql: str, columns: str = "") -> str:
    sql = sql.replace("IN (?*)", "= ANY(?)")
    if columns:
        names, types = zip(*(column.split() for column in columns.split(",")), strict=True)
        arrays = ", ".join(f"?::{kind}[]" for kind in types)
        sql = f"WITH batch({','.join(names)}) AS (SELECT * FROM unnest({arrays})) {sql}"
    numbers = itertools.count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql)


def postgres_statement(
    sql: str, params: Sequence[Any], batch: Batch | None
) -> tuple[str, Sequence[Any]]:
    """With `$1` parameters. A batch must have rows."""
    if batch is None:
        return _postgres_sql(sql), params
    return _postgres_sql(sql, batch.columns), [*zip(*batch.rows, strict=True), *params]
