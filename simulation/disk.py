"""The real SQLite store on a real file, with faults put in between it and `sqlite3`."""

from __future__ import annotations

import sqlite3
from pathlib import Path
from typing import TYPE_CHECKING, Any

from semel.store.drivers.sqlite.connections import Connections
from semel.store.drivers.sqlite.database import SqliteDatabase
from semel.store.drivers.sqlite.files import Files
from simulation.scheduler import Scheduler, Thread

if TYPE_CHECKING:
    from simulation.process import Process
    from simulation.world import World

_LONGEST_OVERSLEEP_SECONDS = 0.05


def _io_error() -> sqlite3.Error:
    error = sqlite3.OperationalError("disk I/O error")
    error.sqlite_errorcode = sqlite3.SQLITE_IOERR
    return error


class _Connection:
    """It has a real connection from the start of a transaction to its end."""

    def __init__(self, world: World, process: Process) -> None:
        self._world, self._process = world, process
        self._file, self._faults = world.file, world.faults
        self._real: sqlite3.Connection | None = None
        self._statements: set[str] = set()

    @property
    def in_transaction(self) -> bool:
        return self._real is not None

    @property
    def total_changes(self) -> int:
        return self._real.total_changes if self._real else 0

    def execute(self, sql: str, values: Any = ()) -> Any:
        if sql == "COMMIT":
            return self._commit()
        if self._faults.fail_a_statement(self._process) or not self._process.alive:
            raise _io_error()
        real = self._real = self._real or self._file.lend(self)
        self._statements.add(sql)
        try:
            return real.execute(sql, values)
        finally:
            if not real.in_transaction:
                self.rollback()

    def _commit(self) -> None:
        faults = self._faults
        faults.writes += 1
        faults.at_a_write(self._process, "before")
        if faults.strikes("lost commit", self._process) or self._real is None:
            raise _io_error()
        self._real.execute("COMMIT")
        self._world.check(self._world.witness.look, self._give_back())
        faults.at_a_write(self._process, "after")
        if faults.strikes("lost commit answer", self._process):
            raise _io_error()

    def rollback(self) -> None:
        if self._real is not None:
            if self._real.in_transaction:
                self._real.execute("ROLLBACK")  # unlike `rollback()`, it is prepared only once
            self._give_back()

    def _give_back(self) -> set[str]:
        """Returns the statements that it was used for."""
        assert self._real is not None
        self._file.take_back(self._real, self)
        self._real, statements, self._statements = None, self._statements, set()
        return statements

    def close(self) -> None:
        self.rollback()
        self._file.forget(self)


class _Files(Files):
    def require_unchanged(self, *, held: bool) -> None:
        """Nothing deletes them here, and looking costs three system calls a transaction."""


class _Pool(Connections):
    def __init__(self, path: Path, world: World, process: Process) -> None:
        super().__init__(path, flushes=False)
        self.files = _Files(path)
        self._world, self._process = world, process
        self.opened: list[_Connection] = []

    def _connect(self) -> Any:
        self.opened.append(connection := _Connection(self._world, self._process))
        return connection


class _ThreadLock:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._held = False

    def acquire(self, timeout: float = float("inf")) -> bool:
        scheduler = self._scheduler
        give_up_at = scheduler.now + timeout
        while self._held and not scheduler.stopped:
            if scheduler.now >= give_up_at:
                return False
            assert scheduler.current is not None
            scheduler.current.sleep(0.002)
        self._held = True
        return True

    def release(self, *exception: object) -> None:
        self._held = False

    __enter__, __exit__ = acquire, release


class FileLock:
    """Stands in for the system's lock on the ledger's file."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self.holder: Thread | None = None

    def try_acquire(self) -> bool:
        if self.holder is not None:
            return False
        self.holder = self._scheduler.current
        return True

    def release(self) -> None:
        self.holder = None

    def close(self) -> None:
        pass

    def vain_seconds(self) -> float:
        """For how long there is no use in asking, because the holder stands still.

        Those who wait oversleep by so much, which saves most of a thousand tries in a seed. It has
        a limit, as they must still give up in time, and the holder may be killed meanwhile.
        """
        left = self.holder.held_until - self._scheduler.now if self.holder else 0.0
        return min(max(left, 0.0), _LONGEST_OVERSLEEP_SECONDS)


class Database(SqliteDatabase):
    _connections: _Pool

    def __init__(self, world: World, process: Process) -> None:
        super().__init__(world.path, process)
        self._connections = _Pool(world.path, world, process)
        self._thread_lock: Any = _ThreadLock(world.scheduler)
        self._file_lock: Any = world.file_lock
        self._lock_file.touch()
        self._process = process
        process.databases.append(self)

    def drop(self) -> None:
        """What the kernel does for a process that has died."""
        for connection in self._connections.opened:
            connection.close()
        if self._file_lock.holder in self._process.threads:
            self._file_lock.release()
