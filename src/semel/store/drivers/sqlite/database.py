"""The ledger in one file, shared by any number of processes on one machine."""

from __future__ import annotations

import asyncio
import contextlib
import errno
import functools
import os
import sqlite3
import threading
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any

from semel.core.errors import InvalidInput, NotFound
from semel.host import FileLock, Host
from semel.loops import in_thread, run_inline
from semel.store.database import (
    Assessment,
    Batch,
    BorrowedTx,
    Busy,
    Database,
    Row,
    StoreDown,
    T,
    Tx,
    Work,
)
from semel.store.drivers.sqlite import clock, health
from semel.store.drivers.sqlite.connections import Connections
from semel.store.drivers.sqlite.dialect import SqliteDialect, sqlite_statements

_OLDEST_SQLITE = (3, 35)
_BAD_PATH = {errno.ENOENT, errno.EACCES, errno.EPERM, errno.ENOTDIR, errno.ENAMETOOLONG}
_BUSY = {sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL}
_LASTING = {sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_READONLY}
_DOWN = {sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_NOMEM}
_QUICK_TO_REWRITE_BYTES = 64 * 1024 * 1024
_SLOW_READS_AT_ONCE = 4
_LOCK_WAIT_SECONDS = 1.0
_QUICK_COMMIT_SECONDS = 0.003
# A long transaction touches the lock file as a sign of progress, and other writers wait longer for
# as long as they see such signs. A frozen process gives none, and neither does another program.
_SIGN_SECONDS = 0.25
_WAIT_AFTER_A_SIGN_SECONDS = 15.0
_LONGEST_LOCK_WAIT_SECONDS = 60.0


class _ClassifiedErrors:
    """Every transaction enters it, and a class costs a fifth of what `contextmanager` does."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            _raise_classified(error)


def _raise_classified(error: BaseException, *, committing: bool = False) -> None:
    if isinstance(error, sqlite3.Error):
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in _BUSY:
            raise Busy("the file is locked by another program") from error
        if code in _DOWN | _LASTING:
            raise StoreDown(str(error), unsure=committing, lasting=code in _LASTING) from error
    elif isinstance(error, OSError):
        raise StoreDown(error.strerror or str(error), lasting=error.errno in _BAD_PATH) from error


def _commit(connection: sqlite3.Connection) -> None:
    try:
        connection.execute("COMMIT")
    except sqlite3.Error as error:
        _raise_classified(error, committing=True)
        raise


class SqliteTx(SqliteDialect):
    def __init__(
        self, connection: sqlite3.Connection, host: Host, lock_file: Path | None = None
    ) -> None:
        """With a `lock_file`, it writes."""
        self._connection = connection
        self._lock_file = lock_file
        self._moves_timers = lock_file is not None
        self._next_sign_at = host.monotonic() + _SIGN_SECONDS
        self._host = host

    async def rows(self, sql: str, *params: Any, batch: Batch | None = None) -> Sequence[Row]:
        found: list[Row] = []
        for statement in sqlite_statements(sql, params, batch):
            found += self._connection.execute(*statement).fetchall()
        self._show_progress()
        return found

    async def run(self, sql: str, *params: Any, batch: Batch | None = None) -> int:
        before = self._connection.total_changes
        for statement in sqlite_statements(sql, params, batch):
            self._connection.execute(*statement)
        self._show_progress()
        return self._connection.total_changes - before

    def _show_progress(self) -> None:
        if self._lock_file is not None and (now := self._host.monotonic()) >= self._next_sign_at:
            self._next_sign_at = now + _SIGN_SECONDS
            with contextlib.suppress(OSError):
                os.utime(self._lock_file, (self._host.time(),) * 2)

    async def stamp(self) -> tuple[float, int]:
        # Only the first call may move timers, as rows that were read before it would be stale.
        first, self._moves_timers = self._moves_timers, False
        return await clock.stamp(self, self._host, moves_timers=first)


class SqliteDatabase(Database):
    product = "SQLite"
    has_one_writer = True
    uses_host_clock = True
    file: Path

    def __init__(self, path: Path, host: Host) -> None:
        self.file = path
        self.label = str(path)
        self._host = host
        self._connections = Connections(path, flushes=host.flushes_to_disk)
        self._lock_file = Path(f"{path}-lock")
        self._file_lock: FileLock | None = None
        self._thread_lock = threading.Lock()  # the file lock does not keep our own threads apart
        self._commit_seconds = 0.0  # a moving average
        self._log_saved = False
        self._slow_reads = asyncio.Semaphore(_SLOW_READS_AT_ONCE)

    async def connect(self, *, create: bool) -> None:
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise InvalidInput(f"semel needs SQLite 3.35 or later, not {sqlite3.sqlite_version}")
        with _ClassifiedErrors():
            if self.file.is_dir():
                raise InvalidInput(f"{self.file} is a folder; the ledger's URL must name a file")
            if self.file.exists():
                return
        if not create:
            raise NotFound(f"there is no ledger at {self.file}")
        with _ClassifiedErrors(), contextlib.suppress(FileExistsError):
            os.close(os.open(self.file, os.O_CREAT | os.O_EXCL, 0o600))

    async def prepare_to_write(self) -> None:
        with _ClassifiedErrors():
            self._file_lock = self._file_lock or FileLock(self._lock_file)

        def switch_to_wal(connection: sqlite3.Connection) -> str:
            return str(connection.execute("PRAGMA journal_mode=WAL").fetchone()[0])

        if await self._when_free(lambda: self._holding_the_file(switch_to_wal)) != "wal":
            raise StoreDown("its file system cannot hold a write-ahead log", lasting=True)

    def _with_a_connection(self, use: Callable[[sqlite3.Connection], T]) -> T:
        with _ClassifiedErrors():
            connection = self._connections.borrow()
            try:
                return use(connection)
            finally:
                self._connections.give_back(connection)

    def _holding_the_file(
        self, use: Callable[[sqlite3.Connection], T], thread_wait: float = 0.05
    ) -> T:
        # Older SQLite can corrupt a file when one connection checkpoints as another writes.
        # Checkpoints happen inside COMMIT, so this lock keeps our writers clear of that.
        lock = self._file_lock
        assert lock is not None
        if not self._thread_lock.acquire(timeout=thread_wait):
            raise Busy("the file is locked by another thread")
        try:
            if not lock.try_acquire():
                raise Busy("the file is locked by another semel process")
            try:
                return self._with_a_connection(use)
            finally:
                lock.release()
        finally:
            self._thread_lock.release()

    async def _when_free(self, attempt: Any) -> Any:
        began = self._host.monotonic()
        give_up_at, pause, sign = began + _LOCK_WAIT_SECONDS, 0.0005, None
        while True:
            try:
                return attempt()
            except Busy:
                now, before = self._host.monotonic(), sign
                with contextlib.suppress(OSError):
                    sign = self._lock_file.stat().st_mtime_ns
                if before not in (None, sign):
                    latest = began + _LONGEST_LOCK_WAIT_SECONDS
                    give_up_at = min(now + _WAIT_AFTER_A_SIGN_SECONDS, latest)
                if now >= give_up_at:
                    raise
            await asyncio.sleep(pause)
            pause = min(pause * 1.2, 0.01)

    async def write(self, work: Work[T], *, lock_wait: float = 2.0, urgent: bool = False) -> T:
        if not lock_wait:
            return self._write_now(work, 0.0)
        result: T = await self._when_free(lambda: self._write_now(work, 0.05))
        return result

    def commits_quickly(self) -> bool:
        return self._commit_seconds < _QUICK_COMMIT_SECONDS

    def _write_now(self, work: Work[T], thread_wait: float) -> T:
        def transaction(connection: sqlite3.Connection) -> T:
            connection.execute("BEGIN IMMEDIATE")
            result = run_inline(work(SqliteTx(connection, self._host, self._lock_file)))
            try:
                self._connections.files.require_unchanged(held=True)
            except StoreDown:
                self._save_the_log(connection)
                raise
            began = self._host.monotonic()
            _commit(connection)
            self._commit_seconds += (self._host.monotonic() - began - self._commit_seconds) / 16
            return result

        return self._holding_the_file(transaction, thread_wait)

    def _save_the_log(self, connection: sqlite3.Connection) -> None:
        """The commits in a deleted log can still be copied to the main file, while we have it."""
        if not self._log_saved and self._connections.files.only_we_have_the_log():
            with contextlib.suppress(sqlite3.Error):
                connection.rollback()
                busy, pages, copied = connection.execute("PRAGMA wal_checkpoint").fetchone()
                self._log_saved = not busy and pages == copied

    async def read(self, work: Work[T], *, quick: bool = False) -> T:
        if quick:
            result: T = await self._when_free(lambda: self._read_now(work))
            return result
        async with self._slow_reads:
            return await in_thread(self._host, lambda: self._read_now(work))

    def _read_now(self, work: Work[T]) -> T:
        def transaction(connection: sqlite3.Connection) -> T:
            connection.execute("BEGIN")
            result = run_inline(work(SqliteTx(connection, self._host)))
            self._connections.files.require_unchanged(held=True)
            return result

        return self._with_a_connection(transaction)

    async def settled_until(self) -> float:
        return await self.read(lambda tx: tx.now(), quick=True)

    async def require_reached_by(
        self, tx: BorrowedTx, read: Callable[[Work[Any]], Awaitable[Any]]
    ) -> None:
        name = (await tx.rows("PRAGMA database_list"))[0][2]
        if not (name and os.path.exists(name) and self.file.exists() and self.file.samefile(name)):
            raise self.refusal_of_tx_on(name or "a database in memory")

    async def assess_durability(self, tx: Tx, tables: Sequence[str]) -> list[Assessment]:
        return await health.durability(tx, self.file)

    def copy_file(self, target: Path) -> None:
        with (
            contextlib.closing(sqlite3.connect(self.file)) as source,
            contextlib.closing(sqlite3.connect(target)) as copy,
        ):
            source.backup(copy)

    async def drop_old_copies(self, *, at_any_cost: bool) -> bool:
        if not at_any_cost and self.file.stat().st_size > _QUICK_TO_REWRITE_BYTES:
            return False

        def run(sql: str, connection: sqlite3.Connection) -> None:
            connection.execute("PRAGMA temp_store=FILE")  # it makes a copy of the whole ledger
            try:
                if any(row[0] for row in connection.execute(sql).fetchall()):
                    raise Busy("a reader still uses the log")
            finally:
                connection.execute("PRAGMA temp_store=MEMORY")

        try:
            for sql in ("VACUUM", "PRAGMA wal_checkpoint(TRUNCATE)"):
                use = functools.partial(run, sql)
                await self._when_free(functools.partial(self._holding_the_file, use))
        except Busy:
            return False
        return True

    def mark_file(self, ledger_id: str) -> Path:
        return Path(f"{self.file}-mark")

    def life_lock_folder(self) -> Path:
        return Path(f"{self.file}-workers")

    async def close(self) -> None:
        self._connections.closed = True
        self._connections.close_idle()
        if self._file_lock is not None:
            with self._thread_lock:
                self._file_lock.close()
