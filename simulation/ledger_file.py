"""The file that a seed's ledger is in, and the real connections to it.

Making the tables, and preparing every statement anew in each simulated process, would take a third
of a seed's time. So most seeds use one file, which is emptied for each, and take turns on its
connections.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import sqlite3
import tempfile
from collections.abc import Iterator
from pathlib import Path

from semel.host import Host
from semel.loops import run_inline
from semel.store import schema
from semel.store.drivers.sqlite.connections import Connections
from semel.store.drivers.sqlite.database import SqliteTx

_NEW_FILE_EVERY = 20  # seeds
_IN_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None


class NewFile:
    """It does not exist until a process creates it, and no connection is used by two processes."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="semel-simulation-", dir=_IN_MEMORY)
        self.path = Path(self._folder.name).resolve() / "ledger.db"
        self._opened: list[sqlite3.Connection] = []
        self._idle: dict[object, sqlite3.Connection] = {}

    def _connect(self) -> sqlite3.Connection:
        # Processes crash here, but the machine never does.
        pool = Connections(self.path, flushes=False)
        pool._uri += "&vfs=unix-excl"  # its connections lock each other out with no system call
        self._opened.append(connection := pool._connect())
        return connection

    def lend(self, to: object) -> sqlite3.Connection:
        """A connection that is in no transaction."""
        return self._idle.pop(to, None) or self._connect()

    def take_back(self, connection: sqlite3.Connection, of: object) -> None:
        self._idle[of] = connection

    def forget(self, borrower: object) -> None:
        if connection := self._idle.pop(borrower, None):
            connection.close()

    def remove(self) -> None:
        for connection in self._opened:
            connection.close()
        self._folder.cleanup()


class SharedFile(NewFile):
    """It has its tables, and a connection is anyone's between two transactions."""

    def __init__(self) -> None:
        super().__init__()
        self.path.touch()
        self._spare = [connection := self._connect()]
        connection.execute("PRAGMA journal_mode=WAL")
        run_inline(schema.migrate(SqliteTx(connection, Host()), "0" * 32, is_dead=bool))
        tables = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        self._first_rows = {
            table: connection.execute(f"SELECT * FROM {table}").fetchall()
            for (table,) in tables.fetchall()
        }

    def lend(self, to: object) -> sqlite3.Connection:
        return self._spare.pop() if self._spare else self._connect()

    def take_back(self, connection: sqlite3.Connection, of: object) -> None:
        self._spare.append(connection)

    def empty(self) -> None:
        Path(f"{self.path}-mark").unlink(missing_ok=True)
        with self._spare[-1] as connection:
            connection.execute("BEGIN")
            for table, rows in self._first_rows.items():
                connection.execute(f"DELETE FROM {table}")
                for row in rows:
                    marks = ", ".join("?" * len(row))
                    connection.execute(f"INSERT INTO {table} VALUES ({marks})", row)


@functools.cache
def _shared_file() -> SharedFile:
    file = SharedFile()
    atexit.register(file.remove)
    return file


@contextlib.contextmanager
def file_for(seed: int) -> Iterator[NewFile]:
    if seed % _NEW_FILE_EVERY:
        _shared_file().empty()
        yield _shared_file()
    else:
        file = NewFile()
        try:
            yield file
        finally:
            file.remove()
