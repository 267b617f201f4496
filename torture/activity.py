"""What the workers are doing, in memory that they share with the run and that outlives them.

So the run knows of each kill whether it came in the middle of an effect.
"""

import contextlib
import mmap
import threading
from collections.abc import Iterator
from pathlib import Path

PLACES = 3
_BACKLOG = PLACES


class Activity:
    """For each place, the handlers that are talking to the target; and the pending commands."""

    def __init__(self, folder: Path) -> None:
        with (folder / "activity").open("a+b") as file:
            file.truncate(4 * (PLACES + 1))
            self._counts = memoryview(mmap.mmap(file.fileno(), 0)).cast("I")
        self._lock = threading.Lock()

    def is_acting(self, place: int) -> bool:
        return self._counts[place] > 0

    def vacate(self, place: int) -> None:
        self._counts[place] = 0

    def add(self, place: int, handlers: int) -> None:
        with self._lock:
            self._counts[place] += handlers

    def backlog(self) -> int:
        return self._counts[_BACKLOG]

    def set_backlog(self, commands: int) -> None:
        self._counts[_BACKLOG] = commands

    @contextlib.contextmanager
    def acting(self, place: int) -> Iterator[None]:
        self.add(place, 1)
        try:
            yield
        finally:
            self.add(place, -1)
