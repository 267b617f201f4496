"""semel. Its settings: `default`, `check`, and `short check`, which trusts a "no" after 2 s."""

import contextlib
import logging
import sys
import threading
from collections.abc import Callable, Iterator

import semel
from bench.crashing import AT_ONCE, Holding, target

logging.getLogger("semel").setLevel(logging.ERROR)  # it would warn of every interrupted command
_CHECKS = {"check": {}, "short check": {"trust_absence_after": 2}}


def _build(port: int, setting: str) -> tuple[semel.App, semel.Action]:
    app = semel.App("bench", concurrency=AT_ONCE)

    @app.action
    def act(ctx: semel.Context, number: int) -> int:
        return target.act(port, number)

    if setting in _CHECKS:

        @act.check(**_CHECKS[setting])
        def find(ctx: semel.Context, number: int) -> object:
            found = target.has_acted(port, number)
            return semel.Happened(number) if found else semel.DidNotHappen()

    return app, act


def submit(url: str, count: int) -> None:
    app, act = _build(0, "default")
    with app.open(url=url, work=False):
        for number in range(count):
            act.once(str(number)).submit_sync(number=number)


@contextlib.contextmanager
def watching(url: str, setting: str) -> Iterator[Callable[[], Holding]]:
    def holding() -> Holding:
        found = Holding(set(), set())
        for command in app.sync.list(limit=10_000):
            stuck = command.state == "in_doubt" and setting not in _CHECKS
            if stuck or command.state in ("failed", "cancelled"):
                found.for_a_person.add(int(command.key))
            elif command.state != "succeeded":
                found.working.add(int(command.key))
        return found

    with semel.App("bench").open(url=url, work=False) as app:
        yield holding


def work(url: str, port: int, setting: str) -> None:
    with _build(port, setting)[0].open(url=url):
        threading.Event().wait()


if __name__ == "__main__":
    work(sys.argv[1], int(sys.argv[2]), sys.argv[3])
