"""The URLs and the callers' connections that are PostgreSQL's."""

from __future__ import annotations

import re

from semel.core.errors import missing_extra
from semel.extras import is_instance
from semel.host import Host
from semel.store.database import BorrowedTx, Database, Driver


class PostgresDriver(Driver):
    example_url = "postgresql://"
    libraries = ("asyncpg", "psycopg 3")

    def database_at(self, url: str, host: Host) -> Database | None:
        if not re.match(r"postgres(ql)?(\+\w+)?://", url):
            return None
        try:
            from semel.store.drivers.postgres.database import PostgresDatabase
        except ModuleNotFoundError:
            raise missing_extra("PostgreSQL", "postgres") from None
        return PostgresDatabase(re.sub(r"^\w+\+\w+", "postgresql", url))

    def borrow(self, connection: object, host: Host) -> BorrowedTx | None:
        if is_instance(connection, "asyncpg", "Connection"):
            from semel.store.drivers.postgres.on_asyncpg import BorrowedAsyncpg

            return BorrowedAsyncpg(connection)
        if is_instance(connection, "psycopg", "Connection", "AsyncConnection"):
            from semel.store.drivers.postgres.on_psycopg import BorrowedPsycopg

            return BorrowedPsycopg(connection)
        return None
