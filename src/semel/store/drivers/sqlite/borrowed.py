"""A caller's sqlite3 connection, or the aiosqlite one that wraps it."""

from __future__ import annotations

import sqlite3
from collections.abc import Sequence
from typing import Any

from semel.core.errors import InvalidInput
from semel.host import Host
from semel.store.database import Batch, BorrowedTx, Row
from semel.store.drivers.sqlite import clock
from semel.store.drivers.sqlite.dialect import SqliteDialect, sqlite_statements

_OUR_COLUMN_TYPES = {"TEXT", "INTEGER", "BIGINT", "DOUBLE"}


class BorrowedSqlite(SqliteDialect, BorrowedTx):
    product = "SQLite"
    errors = sqlite3.Error

    def __init__(self, connection: Any, host: Host) -> None:
        self._connection = connection
        self._host = host
        self.blocking = isinstance(connection, sqlite3.Connection)

    def would_autocommit(self) -> bool:
        connection = self._connection
        # Python 3.12's `autocommit` overrides `isolation_level`. aiosqlite does not pass it on.
        inner = connection if self.blocking else connection._conn  # noqa: SLF001
        always = getattr(inner, "autocommit", None) is True or connection.isolation_level is None
        return always and not connection.in_transaction

    async def _fetch(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        connection = self._connection
        cursor = await self._done(connection.cursor())
        cursor.row_factory = None
        text_factory, connection.text_factory = connection.text_factory, str
        try:
            await self._done(cursor.execute(sql, values))
            if _OUR_COLUMN_TYPES.intersection(sqlite3.converters) and _is_select(sql, cursor):
                await self._done(cursor.execute(_untyped(sql, len(cursor.description)), values))
            found: list[Row] = await self._done(cursor.fetchall())
            return found
        finally:
            connection.text_factory = text_factory
            await self._done(cursor.close())

    async def rows(self, sql: str, *params: Any, batch: Batch | None = None) -> Sequence[Row]:
        found: list[Row] = []
        for statement in sqlite_statements(sql, params, batch):
            found += await self._fetch(*statement)
        return found

    async def run(self, sql: str, *params: Any, batch: Batch | None = None) -> int:
        before: int = self._connection.total_changes
        await self.rows(sql, *params, batch=batch)
        return int(self._connection.total_changes) - before

    async def stamp(self) -> tuple[float, int]:
        return await clock.stamp(self, self._host)

    async def prepare_to_write(self) -> None:
        await self._require_safe_settings()
        await self._hold_the_file()

    async def _require_safe_settings(self) -> None:
        """These cannot be changed inside a transaction, and can corrupt the whole ledger."""
        if await self.value("PRAGMA synchronous") == 0:
            setting = "synchronous=OFF"
        elif (journal := await self.value("PRAGMA journal_mode")) in ("off", "memory"):
            setting = f"journal_mode={journal.upper()}"
        else:
            return
        raise InvalidInput(
            f"tx= has PRAGMA {setting}, with which a crash can corrupt the ledger; "
            "use journal_mode=WAL and synchronous=FULL"
        )

    async def _hold_the_file(self) -> None:
        """Become the writer before reading: a reader that turns writer fails without waiting."""
        if not self._connection.in_transaction:
            # sqlite3 would begin by itself at an INSERT, but does not see one behind a WITH.
            await self.run("BEGIN IMMEDIATE")
            return
        try:
            await self.run("UPDATE semel_meta SET format = format WHERE false")
        except sqlite3.OperationalError as error:
            if "no such table" not in str(error):
                raise


def _is_select(sql: str, cursor: Any) -> bool:
    return cursor.description is not None and not sql.startswith("PRAGMA")


def _untyped(select: str, columns: int) -> str:
    """The same rows as expressions, which have no declared type for a converter to act on."""
    names = [f"c{number}" for number in range(columns)]
    return f"WITH typed({','.join(names)}) AS ({select}) SELECT +{', +'.join(names)} FROM typed"
