"""Finds the driver's connection inside whatever was given as `tx=`.

A library that the caller has not imported cannot have made that object, so none is imported here.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import AsyncIterator
from typing import Any

from semel.core.errors import InvalidInput
from semel.host import Host
from semel.store.outbox.borrowed import BorrowedTx

_AWAIT_IT = "tx= is an async connection; use `await ....submit(...)` in place of submit_sync"
# SQLAlchemy begins lazily, and only a statement that goes through it makes it do so.
_BEGIN_IF_NOT_BEGUN = "SELECT 1"


def _is(value: object, module: str, *classes: str) -> bool:
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, c) for c in classes))


def _adapter(connection: object, host: Host) -> BorrowedTx:
    if _is(connection, "sqlite3", "Connection") or _is(connection, "aiosqlite", "Connection"):
        from semel.store.drivers.sqlite.borrowed import BorrowedSqlite

        return BorrowedSqlite(connection, host)
    if _is(connection, "asyncpg", "Connection"):
        from semel.store.drivers.postgres.on_asyncpg import BorrowedAsyncpg

        return BorrowedAsyncpg(connection)
    if _is(connection, "psycopg", "Connection", "AsyncConnection"):
        from semel.store.drivers.postgres.on_psycopg import BorrowedPsycopg

        return BorrowedPsycopg(connection)
    kind = type(connection)
    raise InvalidInput(
        "tx= takes a connection of asyncpg, psycopg 3, sqlite3 or aiosqlite, or a SQLAlchemy "
        "Session or Connection or a Django connection over one of them, "
        f"not {kind.__module__}.{kind.__qualname__}"
    )


async def _sqlalchemy_connection(given: Any, may_wait: bool) -> Any:
    """The blocking form of its Connection, with the transaction begun. None for anything else."""
    asynchronous = "sqlalchemy.ext.asyncio"
    if _is(given, "sqlalchemy.orm", "scoped_session"):
        given = given()
    if _is(given, asynchronous, "async_scoped_session"):
        given = given()
    if _is(given, asynchronous, "AsyncSession", "AsyncConnection"):
        if not may_wait:
            raise InvalidInput(_AWAIT_IT)
        connection = await given.connection() if _is(given, asynchronous, "AsyncSession") else given
        (await connection.exec_driver_sql(_BEGIN_IF_NOT_BEGUN)).close()
        return connection.sync_connection
    connection = given.connection() if _is(given, "sqlalchemy.orm", "Session") else given
    if not _is(connection, "sqlalchemy.engine", "Connection"):
        return None
    connection.exec_driver_sql(_BEGIN_IF_NOT_BEGUN).close()
    return connection


def _is_django(given: object) -> bool:
    return _is(given, "django.utils.connection", "ConnectionProxy") or _is(
        given, "django.db.backends.base.base", "BaseDatabaseWrapper"
    )


def _usable(connection: object, host: Host, may_wait: bool) -> BorrowedTx:
    tx = _adapter(connection, host)
    if not (tx.blocking or may_wait):
        raise InvalidInput(_AWAIT_IT)
    if tx.would_autocommit():
        raise InvalidInput(
            "tx= is not in a transaction, so the command would be committed at once and could "
            "not be rolled back; begin a transaction first, or leave tx= out"
        )
    return tx


@contextlib.asynccontextmanager
async def borrow(given: Any, host: Host, *, may_wait: bool) -> AsyncIterator[BorrowedTx]:
    """A database error comes out as the caller's library raises it, for the caller's retry loop."""
    if _is_django(given):
        given.ensure_connection()
        given.validate_no_broken_transaction()
        with given.wrap_database_errors:
            yield _usable(given.connection, host, may_wait)
    elif (connection := await _sqlalchemy_connection(given, may_wait)) is not None:
        tx = _usable(connection.connection.driver_connection, host, may_wait)
        try:
            yield tx
        except tx.errors as error:
            wrap = sys.modules["sqlalchemy.exc"].DBAPIError.instance
            raise wrap(None, None, error, tx.errors) from error
    else:
        yield _usable(given, host, may_wait)
