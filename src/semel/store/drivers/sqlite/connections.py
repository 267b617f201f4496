"""A process's pool of connections to one SQLite file, which is emptied before any fork."""

from __future__ import annotations

import contextlib
import os
import sqlite3
import threading
import weakref
from pathlib import Path
from typing import ClassVar

from semel.store.drivers.sqlite.files import Files

_SETTINGS = (
    "PRAGMA synchronous=FULL",
    "PRAGMA fullfsync=ON",
    "PRAGMA cache_size=-16000",
    "PRAGMA temp_store=MEMORY",
    "PRAGMA journal_size_limit=16777216",
)
_IDLE_CONNECTIONS = 4


class Connections:
    """Reused last-in first-out, so that the writer keeps its page cache."""

    every: ClassVar[weakref.WeakSet[Connections]] = weakref.WeakSet()
    _lock = threading.RLock()
    change = threading.Condition(_lock)

    def __init__(self, path: Path, *, flushes: bool) -> None:
        self._uri = f"{path.as_uri()}?mode=rw"
        self._settings = _SETTINGS if flushes else (*_SETTINGS, "PRAGMA synchronous=OFF")
        self._idle: list[sqlite3.Connection] = []
        self.in_use = 0
        self.files = Files(path)
        self.closed = False
        with self.change:
            self.every.add(self)

    def borrow(self) -> sqlite3.Connection:
        """It must be given back."""
        with self._lock:
            self.in_use += 1
            if self._idle:
                return self._idle.pop()
        try:
            return self._connect()
        except BaseException:
            self.give_back(None)
            raise

    def _connect(self) -> sqlite3.Connection:
        self.files.require_unchanged(held=False)  # or it would begin a second log
        connection = sqlite3.connect(
            self._uri,
            uri=True,
            timeout=0,  # we wait on the event loop instead, so that the lease is still renewed
            isolation_level=None,
            check_same_thread=False,
            cached_statements=512,
        )
        try:
            for setting in self._settings:
                connection.execute(setting)
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def give_back(self, connection: sqlite3.Connection | None) -> None:
        if connection is not None and connection.in_transaction:
            with contextlib.suppress(sqlite3.Error):
                connection.rollback()
        with self._lock:
            if connection is not None:
                if self.closed or connection.in_transaction or len(self._idle) >= _IDLE_CONNECTIONS:
                    connection.close()
                else:
                    self._idle.append(connection)
            self.in_use -= 1
            if not self.in_use:
                self._note_if_none_is_open()
                self.change.notify_all()

    def close_idle(self) -> None:
        with self.change:
            while self._idle:
                self._idle.pop().close()
            self._note_if_none_is_open()

    def _note_if_none_is_open(self) -> None:
        if not (self._idle or self.in_use):
            self.files.forget_the_log()

    @classmethod
    def before_fork(cls) -> None:
        """SQLite's record of its locks must not be inherited, so no connection may be open."""
        cls.change.acquire()
        cls.change.wait_for(lambda: not any(pool.in_use for pool in cls.every), timeout=30)
        for pool in cls.every:
            pool.close_idle()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=Connections.before_fork,
        after_in_parent=Connections.change.release,
        after_in_child=Connections.change.release,
    )
