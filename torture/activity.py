"""How many of a worker's handlers are talking to the target, kept where it outlives the worker.

So the run knows of each kill whether it came in the middle of an effect.
"""

import contextlib
import mmap
import threading
from collections.abc import Iterator
from pathlib import Path

_lock = threading.Lock()
_counts: mmap.mmap | bytearray = bytearray(1)
_place = 0


def create(folder: Path, places: int) -> mmap.mmap:
    """A byte for each place."""
    (folder / "activity").write_bytes(bytes(places))
    return _opened(folder)


def _opened(folder: Path) -> mmap.mmap:
    with (folder / "activity").open("r+b") as file:
        return mmap.mmap(file.fileno(), 0)


def report_as(folder: Path, place: int) -> None:
    global _counts, _place
    _counts, _place = _opened(folder), place


@contextlib.contextmanager
def acting() -> Iterator[None]:
    with _lock:
        _counts[_place] += 1
    try:
        yield
    finally:
        with _lock:
            _counts[_place] -= 1
