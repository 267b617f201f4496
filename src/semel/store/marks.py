"""Telling that an older copy of the ledger has been put back.

Each worker has a counter in the ledger, which its heartbeats and its claims raise. It remembers
the last value, and leaves it in a file for the next worker on this machine. A ledger whose counter
is lower has lost commits.
"""

from __future__ import annotations

import contextlib
import json
import math
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, NamedTuple

from semel.store.database import Tx

_FILE_BYTES = 512
# A transaction whose connection was cut may hold the row for seconds, and must not hold us up.
RAISE_IF_AT_LEAST = (
    "UPDATE semel_marks SET mark = mark + 1 WHERE mark >= ? AND worker ="
    " (SELECT worker FROM semel_marks WHERE worker = ? FOR UPDATE SKIP LOCKED) RETURNING mark"
)


class Mark(NamedTuple):
    worker: str
    value: int
    at: float  # by the ledger's clock


def left_in(path: Path, ledger_id: str) -> Mark | None:
    """The latest mark of any worker on this machine."""
    with contextlib.suppress(OSError, ValueError, TypeError), path.open("rb") as file:
        its_ledger, worker, value, at = json.loads(file.read(_FILE_BYTES))
        if its_ledger == ledger_id:
            return Mark(str(worker), int(value), float(at))
    return None


async def is_ahead(tx: Tx, mark: Mark) -> bool:
    """Whether the ledger has lost the commit that set this mark, and nobody has dealt with it."""
    value, void_until = (
        await tx.rows(
            "SELECT (SELECT mark FROM semel_marks WHERE worker = ?), marks_void_until"
            " FROM semel_meta",
            mark.worker,
        )
    )[0]
    return bool((value or 0) < mark.value and mark.at > void_until)


async def void_until(tx: Tx, moment: float) -> None:
    """Marks set until then prove nothing more: their loss is known, or their rows were dropped."""
    await tx.run(
        "UPDATE semel_meta SET marks_void_until = ? WHERE marks_void_until < ?", moment, moment
    )


async def catch_up(tx: Tx, mark: Mark) -> None:
    """Raise the counter to this mark, which `void_until` misses if the clock was set back."""
    await tx.run(
        "INSERT INTO semel_marks VALUES (?, ?) ON CONFLICT (worker) DO UPDATE"
        " SET mark = excluded.mark WHERE semel_marks.mark < excluded.mark",
        *(mark.worker, mark.value),
    )


async def _advance(tx: Tx, last: Mark, now: float) -> Mark | None:
    """The mark as it will be once this transaction commits, or None if `last` is ahead."""
    if raised := await tx.rows(RAISE_IF_AT_LEAST, last.value, last.worker):
        return Mark(last.worker, raised[0][0], now)
    if await is_ahead(tx, last):
        return None
    if await tx.value("SELECT mark FROM semel_marks WHERE worker = ?", last.worker) is None:
        sql = "INSERT INTO semel_marks VALUES (?, 1) ON CONFLICT DO NOTHING"
        return Mark(last.worker, 1, now) if await tx.run(sql, last.worker) else last
    raised = await tx.rows(RAISE_IF_AT_LEAST, 0, last.worker)
    return Mark(last.worker, raised[0][0], now) if raised else last


class OwnMark:
    """One worker's mark. Its file is never synced: an old or lost mark raises no false alarm."""

    def __init__(self, worker: str) -> None:
        self.last = Mark(worker, 0, -math.inf)
        self._ledger_id = ""
        self._file: BinaryIO | None = None
        self._lock = threading.Lock()

    def open(self, path: Path, ledger_id: str) -> Mark | None:
        """Returns the mark that the last worker on this machine left there."""
        self._ledger_id = ledger_id
        self._file = os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b", 0)
        return left_in(path, ledger_id)

    async def raise_in(self, tx: Tx, now: float, after_commit: list[Callable[[], object]]) -> bool:
        """False if the ledger has lost commits. Nothing that it shows as due may then be begun."""
        mark = await _advance(tx, self.last, now)
        if mark is not None:
            after_commit.append(lambda: self.keep(mark))
        return mark is not None

    def keep(self, mark: Mark) -> None:
        """From any thread, once it is committed."""
        self.last = mark
        # Always the same length, so that one write replaces the last whole.
        text = json.dumps([self._ledger_id, *mark]).ljust(_FILE_BYTES)
        with self._lock, contextlib.suppress(OSError):
            if self._file is not None:
                self._file.seek(0)
                self._file.write(text.encode())

    def close(self) -> None:
        with self._lock:
            if self._file is not None:
                self._file.close()
                self._file = None
