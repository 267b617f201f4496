"""A caller's psycopg 3 connection, blocking or async."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row
from psycopg.types.array import ListDumper
from psycopg.types.numeric import FloatDumper, FloatLoader, IntDumper, IntLoader
from psycopg.types.string import StrDumperUnknown, TextLoader

from semel.store.database import Batch, Row
from semel.store.drivers.postgres.borrowed import BorrowedPostgres
from semel.store.drivers.postgres.dialect import postgres_statement

# A cursor inherits the caller's adapters, so ours gets the standard ones back for what we store.
_LOADERS: dict[str, Any] = {
    "text": TextLoader,
    "float8": FloatLoader,
    "int4": IntLoader,
    "int8": IntLoader,
}
_DUMPERS: dict[type, Any] = {
    str: StrDumperUnknown,
    float: FloatDumper,
    int: IntDumper,
    list: ListDumper,
}


class BorrowedPsycopg(BorrowedPostgres):
    errors = psycopg.Error

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self.blocking = isinstance(connection, psycopg.Connection)

    def would_autocommit(self) -> bool:
        status = self._connection.info.transaction_status
        begun = status in (TransactionStatus.INTRANS, TransactionStatus.INERROR)
        return bool(self._connection.autocommit) and not begun

    def _cursor(self) -> Any:
        kind: Any = psycopg.RawCursor if self.blocking else psycopg.AsyncRawCursor
        cursor = kind(self._connection, row_factory=tuple_row)
        for name, loader in _LOADERS.items():
            cursor.adapters.register_loader(name, loader)
        for python_type, dumper in _DUMPERS.items():
            cursor.adapters.register_dumper(python_type, dumper)
        return cursor

    async def _execute(self, sql: str, params: Sequence[Any], batch: Batch | None) -> Any:
        statement, values = postgres_statement(sql, params, batch)
        arrays = [list(value) if isinstance(value, tuple) else value for value in values]
        # Unprepared, so that it passes through PgBouncer whatever the connection's settings.
        return await self._done(self._cursor().execute(statement, arrays, prepare=False))

    async def rows(self, sql: str, *params: Any, batch: Batch | None = None) -> Sequence[Row]:
        if batch is not None and not batch.rows:
            return []
        found: list[Row] = await self._done((await self._execute(sql, params, batch)).fetchall())
        return found

    async def run(self, sql: str, *params: Any, batch: Batch | None = None) -> int:
        if batch is not None and not batch.rows:
            return 0
        return max(0, int((await self._execute(sql, params, batch)).rowcount))
