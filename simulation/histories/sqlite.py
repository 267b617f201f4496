"""A ledger in a file, and what an administrator does to it with SQLite's own tools."""

from __future__ import annotations

import contextlib
import sqlite3
from pathlib import Path
from typing import Any

import semel


def _copy(source: Path, destination: Path) -> None:
    with (
        contextlib.closing(sqlite3.connect(source)) as reading,
        contextlib.closing(sqlite3.connect(destination)) as writing,
    ):
        reading.backup(writing)


class SqliteLedger:
    is_file = True

    def __init__(self, folder: Path, name: str) -> None:
        self._path = folder / f"{name}.db"
        self.url = f"sqlite:///{self._path}"

    def back_up(self) -> bytes:
        _copy(self._path, copy := self._path.with_suffix(".copy"))
        return copy.read_bytes()

    def put_back(self, backup: bytes, *, in_use: bool) -> None:
        if in_use:  # as the shell's `.restore` does
            (copy := self._path.with_suffix(".copy")).write_bytes(backup)
            return _copy(copy, self._path)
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
