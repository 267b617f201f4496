"""A ledger in a file, and what an administrator does to it with SQLite's own tools."""

from __future__ import annotations

import contextlib
import sqlite3
from pathlib import Path
from typing import Any

import semel


class SqliteLedger:
    def __init__(self, folder: Path, name: str) -> None:
        self._path = folder / f"{name}.db"
        self.url = f"sqlite:///{self._path}"

    def back_up(self) -> bytes:
        copy = self._path.with_suffix(".copy")
        with (
            contextlib.closing(sqlite3.connect(self._path)) as source,
            contextlib.closing(sqlite3.connect(copy)) as destination,
        ):
            source.backup(destination)
        return copy.read_bytes()

    def put_back(self, backup: bytes) -> None:
        for suffix in ("-wal", "-shm"):
            Path(f"{self._path}{suffix}").unlink(missing_ok=True)
        self._path.write_bytes(backup)

    async def submit_in_transaction(
        self, action: semel.Action[..., Any], key: str, args: tuple[Any, ...], *, commit: bool
    ) -> None:
        with contextlib.closing(sqlite3.connect(self._path, isolation_level=None)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            await action.once(key, tx=connection).submit(*args)
            connection.execute("COMMIT" if commit else "ROLLBACK")
