"""Spells our SQL for PostgreSQL. See `store.database` for the forms that differ."""

import itertools
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from semel.store.database import Batch

# A PostgreSQL transaction that may last long takes a lock whose number holds the second at which it
# began. Every role can see locks, and so knows from when changes may be still to come.
STILL_OPEN = 0x73656D
DECLARE_OPEN = (
    f"pg_advisory_xact_lock_shared(({STILL_OPEN}::int8 << 32)"
    " + floor(extract(epoch FROM transaction_timestamp()))::int8)::text"
)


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
