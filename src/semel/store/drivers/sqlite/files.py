"""Notices when a ledger's files are deleted or replaced under a process that has them open.

SQLite does not: it goes on committing to files that no longer have a name, and all of that is gone
once they are closed.
"""

from __future__ import annotations

import logging
import os
from pathlib import Path

from semel.store.database import StoreDown

log = logging.getLogger("semel")


def _identity(name: str) -> tuple[int, int] | None:
    try:
        found = os.stat(name)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return found.st_dev, found.st_ino


class Files:
    def __init__(self, path: Path) -> None:
        self._main, self._log, _ = self._names = (str(path), f"{path}-wal", f"{path}-shm")
        self._opened: dict[str, tuple[int, int]] = {}
        self.lost: str | None = None

    def require_unchanged(self, *, held: bool) -> None:
        """`held`: a connection is in a transaction, so the files that are there are its own."""
        for name in () if self.lost else self._names:
            # In this order: another thread may make the file and remember it between the two reads,
            # and a file that was not there yet would then look deleted.
            opened = self._opened.get(name)
            found = _identity(name)
            if opened is None and found is not None and held:
                self._opened[name] = found
            elif opened not in (None, found):
                what = "replaced" if found else "deleted"
                self.lost = f"{name} was {what} while it was open; restart this process"
                log.error("nothing more will be begun or answered, because %s", self.lost)
                break
        if self.lost:
            raise StoreDown(self.lost, lasting=True)

    def forget_the_log(self) -> None:
        """SQLite itself deletes the other two files when the last connection closes."""
        for name in self._names[1:]:
            self._opened.pop(name, None)

    def only_we_have_the_log(self) -> bool:
        """Whether the main file is in its place, and nobody has begun another log for it."""
        ours = self._opened.get(self._main)
        return ours is not None and ours == _identity(self._main) and not _identity(self._log)
