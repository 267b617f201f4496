"""Finds the transaction inside whatever was given as `tx=`, such as a SQLAlchemy session."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import AsyncIterator
from typing import Any

from semel.core.errors import InvalidInput
from semel.extras import is_instance
from semel.host import Host
from semel.store.database import BorrowedTx, Database
from semel.store.drivers.registry import transaction_of

NOT_IN_A_TRANSACTION = (
    "tx= is not in a transaction, so the command would be committed at once and could "
    "not be rolled back; begin a transaction first, or leave tx= out"
)
_AWAIT_IT = "tx= is an async connection; use `await ....submit(...)` in place of submit_sync"
# SQLAlchemy begins lazily, and only a statement that goes through it makes it do so.
_BEGIN_IF_NOT_BEGUN = "SELECT 1"


async def _sqlalchemy_connection(given: Any, may_wait: bool) -> Any:
    """The blocking form of its Connection, with the transaction begun. None for anything else."""
    asynchronous = "sqlalchemy.ext.asyncio"
    if is_instance(given, "sqlalchemy.orm", "scoped_session"):
        given = given()
    if is_instance(given, asynchronous, "async_scoped_session"):
        given = given()
    if is_instance(given, asynchronous, "AsyncSession", "AsyncConnection"):
        if not may_wait:
            raise InvalidInput(_AWAIT_IT)
        connection = (
            await given.connection() if is_instance(given, asynchronous, "AsyncSession") else given
        )
        (await connection.exec_driver_sql(_BEGIN_IF_NOT_BEGUN)).close()
        return connection.sync_connection
    connection = given.connection() if is_instance(given, "sqlalchemy.orm", "Session") else given
    if not is_instance(connection, "sqlalchemy.engine", "Connection"):
        return None
    connection.exec_driver_sql(_BEGIN_IF_NOT_BEGUN).close()
    return connection


def _is_django(given: object) -> bool:
    return is_instance(given, "django.utils.connection", "ConnectionProxy") or is_instance(
        given, "django.db.backends.base.base", "BaseDatabaseWrapper"
    )


def _usable(connection: object, database: Database, host: Host, may_wait: bool) -> BorrowedTx:
    tx = transaction_of(connection, host)
    if not (tx.blocking or may_wait):
        raise InvalidInput(_AWAIT_IT)
    if tx.would_autocommit():
        raise InvalidInput(NOT_IN_A_TRANSACTION)
    if tx.product != database.product:
        raise database.refusal_of_tx_on(tx.product)
    return tx


@contextlib.asynccontextmanager
async def borrow(
    given: Any, database: Database, host: Host, *, may_wait: bool
) -> AsyncIterator[BorrowedTx]:
    """A database error comes out as the caller's library raises it, for the caller's retry loop."""
    if _is_django(given):
        given.ensure_connection()
        given.validate_no_broken_transaction()
        with given.wrap_database_errors:
            yield _usable(given.connection, database, host, may_wait)
    elif (connection := await _sqlalchemy_connection(given, may_wait)) is not None:
        tx = _usable(connection.connection.driver_connection, database, host, may_wait)
        try:
            yield tx
        except tx.errors as error:
            wrap = sys.modules["sqlalchemy.exc"].DBAPIError.instance
            raise wrap(None, None, error, tx.errors) from error
    else:
        yield _usable(given, database, host, may_wait)
