"""Spells our SQL for SQLite. See `store.database` for the forms that differ."""

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from semel.store.database import Batch

# Each row count is a statement of its own in every connection's cache, so keep them few.
_SQLITE_BATCH_ROWS = (64, 56, 48, 40, 32, 24, 16, 8, 7, 6, 5, 4, 3, 2, 1)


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
