"""huey on SQLite with `fsync=True`. It keeps no keys, so it has no replays.

Its rate is that of one producer that does not wait, as callers that poll for results would keep
its one connection from its worker.
"""

import itertools
import time

from huey import SqliteHuey

from bench import load
from bench.processes import Figures

_IDLE_POLL_SECONDS = 0.001


def direct(url: str, seconds: float) -> Figures:
    huey = SqliteHuey(filename=url.removeprefix("sqlite:///"), fsync=True, timeout=60)

    @huey.task()
    def noop(number: int) -> int:
        return number

    def call(number: int) -> object:
        return noop(number).get(blocking=True, max_delay=load.POLL_SECONDS)

    def per_second() -> float:
        began, count = time.perf_counter(), 0
        while time.perf_counter() < began + seconds / 2:  # working off the backlog takes the rest
            noop(count := count + 1)
        while huey.result_count() < count:
            time.sleep(load.POLL_SECONDS)
        return count / (time.perf_counter() - began)

    consumer = huey.create_consumer(
        periodic=False, initial_delay=_IDLE_POLL_SECONDS, max_delay=load.POLL_SECONDS
    )
    consumer.start()
    try:
        lone = load.median_ms_blocking(call, itertools.count(), seconds / 4)
        return {"rate": per_second(), "lone": lone}
    finally:
        consumer.stop(graceful=True)
