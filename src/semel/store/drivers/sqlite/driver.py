"""The URLs and the callers' connections that are SQLite's."""

from __future__ import annotations

import re
from pathlib import Path

from semel.core.errors import InvalidInput
from semel.extras import is_instance
from semel.host import Host
from semel.store.database import BorrowedTx, Database, Driver


class SqliteDriver(Driver):
    example_url = "sqlite:///"
    libraries = ("sqlite3", "aiosqlite")

    def database_at(self, url: str, host: Host) -> Database | None:
        if (path := self.file_at(url)) is None:
            return None
        from semel.store.drivers.sqlite.database import SqliteDatabase

        return SqliteDatabase(path, host)

    def file_at(self, url: str) -> Path | None:
        if not url.startswith("sqlite:"):
            return None
        path = url.removeprefix("sqlite:///")
        if path == url or not path:
            raise InvalidInput(
                f"{url!r} names no file: write sqlite:///relative.db or sqlite:////absolute/path.db"
            )
        if ":memory:" in path or "mode=memory" in path:
            raise InvalidInput("a ledger in memory forgets what has run; give it a file")
        if re.search(r"\?\w+=", path):  # as part of the name, it would open another, empty ledger
            raise InvalidInput(
                f"{url!r}: a SQLite URL takes no options; leave out ? and what follows"
            )
        try:
            return Path(path).expanduser().resolve()
        except (RuntimeError, ValueError) as error:  # an unknown ~user, a loop of links, a NUL
            raise InvalidInput(f"{url!r} names no file: {error}") from None

    def borrow(self, connection: object, host: Host) -> BorrowedTx | None:
        if not any(is_instance(connection, library, "Connection") for library in self.libraries):
            return None
        from semel.store.drivers.sqlite.borrowed import BorrowedSqlite

        return BorrowedSqlite(connection, host)
