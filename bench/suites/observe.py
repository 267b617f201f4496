"""What a scrape costs as the ledger grows, and what traces cost each command."""

import contextlib
import logging
import sqlite3
import statistics
import tempfile
import time
from collections.abc import Iterator

import psycopg
from prometheus_client import generate_latest

import semel
from bench import report
from bench.processes import Figures, fresh, medians
from semel.observe import Collector
from tests.support.servers import Postgres, find_program

_NUMBERS = (
    "(WITH RECURSIVE up(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < {})"
    " SELECT n FROM up) AS numbers"
)
# The state, and when it was due, began and finished.
_KINDS = {
    "finished": "'succeeded', 0, NULL, {at}, {at}",
    "doubtful": "'in_doubt', 1, NULL, {at}, NULL",
    "due": "'pending', 0, {at}, NULL, NULL",
}


def _add(url: str, kind: str, count: int, at: str = "n") -> None:
    """By default long ago, and spread over ten actions."""
    name = f"'{time.time_ns()}-' || (10000000 + n)"
    sql = (
        "INSERT INTO semel_commands (id, key, app, action, args, terms_text, created_at,"
        " changed_at, version, attempt, live, state, unknowns, due_at, began_at, finished_at)"
        f" SELECT {name}, {name}, 'bench', 'pay' || (n % 10), '{{}}', '{{}}', {at}, {at}, 1, 0, 0,"
        f" {_KINDS[kind].format(at=at)} FROM {_NUMBERS.format(count)}"
    )
    if url.startswith("sqlite"):
        with contextlib.closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as file, file:
            file.execute("PRAGMA cache_size=-200000")
            file.execute(sql)
    else:
        with psycopg.connect(url, autocommit=True) as server:
            server.execute(sql)
            server.execute("VACUUM ANALYZE")


@contextlib.contextmanager
def _ledger(url: str, finished: int) -> Iterator[semel.App]:
    with semel.App("bench", url=url).open(work=False) as app:
        _add(url, "finished", finished)
        _add(url, "due", 1_000)
        _add(url, "doubtful", 100)
        yield app


def _scrape_ms(*collectors: Collector, rounds: int) -> list[float]:
    times: list[list[float]] = [[] for _ in collectors]
    for _ in range(rounds):
        for collector, taken in zip(collectors, times, strict=True):
            began = time.perf_counter()
            generate_latest(collector)
            taken.append((time.perf_counter() - began) * 1000)
    return [statistics.median(taken) for taken in times]


def _scrapes(small_url: str, url: str, many: int) -> Figures:
    with _ledger(small_url, 10_000) as small, _ledger(url, many) as large:
        few, lots = _scrape_ms(Collector(small), Collector(large), rounds=31)
        collectors = [Collector(large) for _ in range(3)]
        _add(url, "finished", many // 10, at=str(time.time()))
        busy = statistics.median(_scrape_ms(*collectors, rounds=1))
        _add(url, "due", many)
        (behind,) = _scrape_ms(Collector(large), rounds=5)
    return {"few": few, "lots": lots, "busy": busy, "behind": behind}


def traced_rates(url: str, seconds: float, provider: str) -> Figures:
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider

    from bench.contenders.with_semel import rates

    if provider == "set":
        trace.set_tracer_provider(TracerProvider())
    return rates(url, seconds, 0, False)


def _traces(quick: bool) -> dict[str, Figures]:
    seconds = 0.3 if quick else 1.6

    def measured(function: str, *args: object) -> Figures:
        with tempfile.TemporaryDirectory() as folder:
            return fresh(function, f"sqlite:///{folder}/ledger.db", seconds, *args)

    contenders = {
        "no SDK": lambda: measured("bench.contenders.with_semel:rates", 0, False),
        "SDK, no provider": lambda: measured(f"{__name__}:traced_rates", "not set"),
        "every command traced": lambda: measured(f"{__name__}:traced_rates", "set"),
    }
    return medians(contenders, quick)


def run(quick: bool) -> None:
    logging.getLogger("semel").setLevel(logging.ERROR)
    many = 50_000 if quick else 1_000_000
    with tempfile.TemporaryDirectory() as folder:
        scrapes = {"SQLite": _scrapes(*(f"sqlite:///{folder}/{n}.db" for n in "ab"), many)}
    if find_program("initdb"):
        with Postgres() as server:
            scrapes["PostgreSQL"] = _scrapes(server.new_database(), server.new_database(), many)
    columns = {
        "few": "scrape, ms: 10,000 finished",
        "lots": f"{many:,} finished",
        "busy": f"{many // 10:,} since the last",
        "behind": f"backlog of {many:,}",
    }
    report.figures(columns, scrapes)
    traces = report.Comparison({"rate": "commands/s"}, _traces(quick))
    traces.show()
    report.targets(
        *(
            report.Target(f"{store} scrape, {many:,} to 10,000", ms["lots"] / ms["few"], at_most=2)
            for store, ms in scrapes.items()
        ),
        traces.of("rate", "SDK, no provider", "no SDK"),
        traces.of("rate", "every command traced", "no SDK", at_least=0.5),
    )
