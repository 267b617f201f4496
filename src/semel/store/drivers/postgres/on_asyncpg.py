"""A caller's asyncpg connection, on its own or from a pool."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import asyncpg

from semel.store.database import Batch, Row
from semel.store.drivers.postgres.borrowed import BorrowedPostgres
from semel.store.drivers.postgres.dialect import postgres_statement, rows_written


class BorrowedAsyncpg(BorrowedPostgres):
    blocking = False
    errors = asyncpg.PostgresError

    def __init__(self, connection: Any) -> None:
        self._connection = connection

    def would_autocommit(self) -> bool:
        return not self._connection.is_in_transaction()

    async def rows(self, sql: str, *params: Any, batch: Batch | None = None) -> Sequence[Row]:
        if batch is not None and not batch.rows:
            return []
        statement, values = postgres_statement(sql, params, batch)
        found: list[Row] = await self._connection.fetch(
            statement, *values, record_class=asyncpg.Record
        )
        return found

    async def run(self, sql: str, *params: Any, batch: Batch | None = None) -> int:
        if batch is not None and not batch.rows:
            return 0
        statement, values = postgres_statement(sql, params, batch)
        return rows_written(await self._connection.execute(statement, *values))
