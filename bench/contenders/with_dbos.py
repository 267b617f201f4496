"""DBOS, with a workflow id for a key."""

import contextlib
import itertools
import sqlite3
from collections.abc import Iterator

from dbos import DBOS, DBOSClient, SetWorkflowID

from bench import load
from bench.processes import Figures, beside


@DBOS.step()
def effect(number: int) -> int:
    return number


@DBOS.workflow(name="with_step")
def with_step(number: int) -> int:
    return effect(number)


@DBOS.workflow(name="bare")
def bare(number: int) -> int:
    return number


_steps_done = 0


@DBOS.step()
def counted_effect(number: int) -> int:
    global _steps_done
    _steps_done += 1
    return number


@DBOS.workflow(name="with_steps")
def with_steps(number: int) -> int:
    for _ in range(load.STEPS):
        number = counted_effect(number)
    return number


@contextlib.contextmanager
def _launched(url: str) -> Iterator[None]:
    if url.startswith("sqlite:"):
        with contextlib.closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
            connection.execute("PRAGMA journal_mode=WAL")  # the file remembers it
    DBOS(config={"name": "bench", "system_database_url": url, "log_level": "ERROR"})
    DBOS.launch()
    try:
        yield
    finally:
        DBOS.destroy()


def direct(url: str, seconds: float, step: bool) -> Figures:
    def call(number: int) -> int:
        with SetWorkflowID(load.key(number)):
            return (with_step if step else bare)(number)

    numbers = itertools.count()
    with _launched(url):
        load.median_ms_blocking(call, numbers, load.WARM_UP_SECONDS)
        return {
            "rate": load.per_second_in_threads(call, numbers, seconds),
            "lone": load.median_ms_blocking(call, numbers, seconds / 4),
            "replays": load.per_second_in_threads(call, load.repeats(numbers), seconds / 2),
        }


def workflows(url: str, seconds: float) -> Figures:
    """Steps are counted, and not workflows, as few of those end within the time."""

    def call(number: int) -> int:
        with SetWorkflowID(load.key(number)):
            return with_steps(number)

    numbers = itertools.count()
    with _launched(url):
        load.median_ms_blocking(call, numbers, load.WARM_UP_SECONDS)
        return {"steps": load.counted_in_threads(call, numbers, seconds, lambda: _steps_done)}


@contextlib.contextmanager
def worker(url: str) -> Iterator[None]:
    with _launched(url):
        DBOS.register_queue("bench", polling_interval_sec=load.POLL_SECONDS)
        yield


def across_processes(url: str, seconds: float) -> Figures:
    def call(number: int) -> object:
        handle = client.enqueue(
            {"queue_name": "bench", "workflow_name": "bare", "workflow_id": load.key(number)},
            number,
        )
        return handle.get_result(polling_interval_sec=load.POLL_SECONDS)

    numbers = itertools.count()
    with beside(f"{__name__}:worker", url):
        client = DBOSClient(system_database_url=url)
        try:
            load.median_ms_blocking(call, numbers, load.WARM_UP_SECONDS)
            return {"across": load.median_ms_blocking(call, numbers, seconds, load.POLL_SECONDS)}
        finally:
            client.destroy()
