"""huey on SQLite. It deletes a task as it takes it, so its one setting is at most once."""

import contextlib
import sys
from collections.abc import Callable, Iterator

from huey import SqliteHuey

from bench.crashing import AT_ONCE, Holding, target


def _build(url: str, port: int) -> tuple[SqliteHuey, Callable[[int], object]]:
    huey = SqliteHuey(filename=url.removeprefix("sqlite:///"))

    def act(number: int) -> int:
        return target.act(port, number)

    act.__module__ = "bench"  # part of the task's name, and `__main__` in the worker
    return huey, huey.task()(act)


def submit(url: str, count: int) -> None:
    _, act = _build(url, 0)
    for number in range(count):
        act(number)


@contextlib.contextmanager
def watching(url: str, setting: str) -> Iterator[Callable[[], Holding]]:
    huey, _ = _build(url, 0)
    try:
        yield lambda: Holding({task.args[0] for task in huey.pending()}, set())
    finally:
        huey.storage.close()


def work(url: str, port: int, setting: str) -> None:
    _build(url, port)[0].create_consumer(workers=AT_ONCE).run()


if __name__ == "__main__":
    work(sys.argv[1], int(sys.argv[2]), sys.argv[3])
