"""1, 4 and 16 worker processes on one PostgreSQL, with 2 ms added to each round trip."""

import asyncio
import contextlib
import logging
import statistics
import time
import timeit
from collections.abc import Iterator

import psutil
import psycopg

import semel
from bench import load, report
from bench.processes import Figures, beside
from tests.support.scripted import sql
from tests.support.servers import Postgres, find_program, free_port

_ROUND_TRIP_SECONDS = 0.002
_HANDLER_SECONDS = (0.1, 0.0)
_MOST_A_SECOND = 20_000  # more than can be worked off, so that the backlog lasts
_COLUMNS = {
    "rate": "commands/s",
    "server": "server's CPU, µs a command",
    "workers": "workers' CPU, µs a command",
    "busy": "cores in use",
    "connections": "connections",
}

logging.getLogger("semel").setLevel(logging.ERROR)
app = semel.App("bench")


@app.action
async def call(ctx: semel.Context, seconds: float) -> None:
    if seconds:
        await asyncio.sleep(seconds)


@contextlib.contextmanager
def worker(url: str) -> Iterator[None]:
    with app.open(url=url):
        yield


def _cpu_seconds(processes: list[psutil.Process]) -> float:
    total = 0.0
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:2])
    return total


def _round_trip_ms(port: int) -> float:
    with psycopg.connect(f"postgresql://postgres@127.0.0.1:{port}", autocommit=True) as connection:
        return 1000 * statistics.median(
            timeit.repeat(lambda: connection.execute("SELECT 1"), number=1, repeat=101)
        )


def _measure(server: Postgres, port: int, count: int, seconds: float, window: float) -> Figures:
    url, others = server.new_database(), set(psutil.Process().children())
    database = url.rpartition("/")[2]
    most = min(_MOST_A_SECOND, count * load.CALLERS / (seconds or 1e-9))
    backlog = range(int(most * window * 2))
    postmaster = psutil.Process(int((server.folder / "data/postmaster.pid").read_text().split()[0]))
    with app.open(url=url, work=False), contextlib.ExitStack() as stack:
        app.sync.pause(call)
        for part in (backlog[start : start + 20_000] for start in backlog[::20_000]):
            app.sync.submit_many(call, [(load.key(n), {"seconds": seconds}) for n in part])
        for _ in range(count):
            far = url.replace(f":{server.port}/", f":{port}/")
            stack.enter_context(beside(f"{__name__}:worker", far))
        workers = [each for each in psutil.Process().children() if each not in others]
        app.sync.resume(call)
        time.sleep(window / 2)
        groups = postmaster.children(), workers
        before, began = [_cpu_seconds(group) for group in groups], time.time()
        busy = psutil.cpu_percent(window) / 100 * psutil.cpu_count()
        ended = time.time()
        spent = [_cpu_seconds(group) - was for group, was in zip(groups, before, strict=True)]
        connections = server.execute(
            f"SELECT count(*) FROM pg_stat_activity WHERE datname = '{database}'"
        )[0][0]
        app.sync.pause(call)
    ((done, again, left),) = sql(
        url,
        f"SELECT count(*) FILTER (WHERE finished_at BETWEEN {began} AND {ended}),"
        " count(*) FILTER (WHERE attempt > 1), count(*) FILTER (WHERE state = 'pending')"
        " FROM semel_commands",
    )
    assert left and not again, "the backlog must last, and each command be begun once"
    return {
        "rate": done / (ended - began),
        "server": spent[0] / done * 1e6,
        "workers": spent[1] / done * 1e6,
        "busy": busy,
        "connections": connections,
    }


def run(quick: bool) -> None:
    if not find_program("initdb"):
        print("Skipped: PostgreSQL is not installed.")
        return
    counts, window, port = (1, 2) if quick else (1, 4, 16), 0.6 if quick else 3.0, free_port()
    with (
        Postgres() as server,
        beside("bench.distance:proxy", port, server.port, _ROUND_TRIP_SECONDS),
    ):
        near, far = (_round_trip_ms(each) for each in (server.port, port))
        print(f"A round trip takes {far:.1f} ms, and {near:.2f} ms without the proxy.")
        for seconds in _HANDLER_SECONDS:
            print(f"\nHandlers that take {seconds} s", flush=True)
            results = {f"{n}": _measure(server, port, n, seconds, window) for n in counts}
            comparison = report.Comparison(_COLUMNS, results)
            comparison.show()
            report.targets(*(comparison.of("rate", name, "1") for name in list(results)[1:]))
