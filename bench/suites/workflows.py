"""Workflows of ten steps on both stores: beside DBOS, sleepers and limits, and in great numbers."""

import itertools
import tempfile
from collections.abc import Callable
from functools import partial

from bench import filling, report
from bench.processes import Figures, fresh, medians
from tests.support.servers import Postgres, find_program

_SEMEL = "bench.contenders.with_semel_workflows"
_WITH_LIMITS = "bench.contenders.with_semel_limits"
_NUMBERS_A_ROUND = 1_000_000  # more than a round can use, so that no key is a repeat
_SLOW_STEP_SECONDS = 0.1
_WINDOW_SECONDS = 3.0
_BACKLOG = {
    "wall": "µs a step",
    "cpu": "CPU µs a step",
    "asks": "asks a step",
    "memory": "MiB at the end",
}
NewUrl = Callable[[], str]


def _steps_a_second(new_url: NewUrl, times_dbos: float, quick: bool) -> list[report.Target]:
    seconds, count = (0.4, 2_000) if quick else (1.6, 100_000)
    crowded, firsts = new_url(), itertools.count(0, _NUMBERS_A_ROUND)
    filling.fill_with_sleepers(crowded, count)
    beside_sleepers = f"semel, {count:,} asleep"
    contenders = {
        "semel": lambda: fresh(f"{_SEMEL}:direct", new_url(), seconds),
        beside_sleepers: lambda: fresh(f"{_SEMEL}:direct", crowded, seconds, next(firsts)),
        "DBOS": lambda: fresh("bench.contenders.with_dbos:workflows", new_url(), seconds),
    }
    comparison = report.Comparison({"steps": "steps/s"}, medians(contenders, quick))
    comparison.show()
    return [
        comparison.of("steps", "semel", "DBOS", at_least=times_dbos),
        comparison.of("steps", beside_sleepers, "semel", at_least=0.8),
    ]


def _beside_limits(new_url: NewUrl, quick: bool) -> list[report.Target]:
    """Workflows, and other values of the same limit, beside many values that are at their limit."""
    seconds, count = (0.4, 2_000) if quick else (1.6, 100_000)
    crowded, firsts = new_url(), itertools.count(0, _NUMBERS_A_ROUND)
    fresh(f"{_WITH_LIMITS}:fill", crowded, count)

    def measured(url: str) -> Figures:
        steps = fresh(f"{_WITH_LIMITS}:direct", url, seconds, next(firsts))
        return steps | fresh(f"{_WITH_LIMITS}:new_sellers", url, seconds, next(firsts))

    beside = f"{count:,} values at their limit"
    contenders = {"no values": lambda: measured(new_url()), beside: lambda: measured(crowded)}
    columns = {"steps": "steps/s", "sellers": "new values/s"}
    comparison = report.Comparison(columns, medians(contenders, quick))
    comparison.show()
    return [comparison.of(what, beside, "no values", at_least=0.8) for what in columns]


def _backlogs(new_url: NewUrl, quick: bool) -> list[report.Target]:
    """The smallest is run to its end. The others would take minutes, so a window is timed."""
    few, *many = (200, 2_000) if quick else (500, 5_000, 50_000)
    window = 0.4 if quick else _WINDOW_SECONDS

    def backlog(count: int, *timing: float) -> Figures:
        return fresh(f"{_SEMEL}:backlog", new_url(), count, *timing)

    contenders = {f"{few:,}": partial(backlog, few)}
    contenders |= {f"{n:,}": partial(backlog, n, 0.0, window) for n in many}
    contenders |= {
        f"{n:,}, slow": partial(backlog, n, _SLOW_STEP_SECONDS, window) for n in (few, *many)
    }
    results = medians(contenders, quick)
    comparison = report.Comparison(_BACKLOG, results)
    comparison.show()
    return [
        comparison.of(cost, f"{count:,}{kind}", f"{few:,}{kind}", at_most=1.3)
        for count in many
        for cost, kind in (("wall", ""), ("wall", ", slow"), ("cpu", ", slow"))
    ]


def _measure(store: str, new_url: NewUrl, times_dbos: float, quick: bool) -> None:
    print(f"\n{store}", flush=True)
    report.targets(
        *_steps_a_second(new_url, times_dbos, quick),
        *_beside_limits(new_url, quick),
        *_backlogs(new_url, quick),
    )


def run(quick: bool) -> None:
    report.versions("semel", "dbos")
    with tempfile.TemporaryDirectory(prefix="semel-bench-") as folder:
        files = (f"sqlite:///{folder}/{number}.db" for number in itertools.count())
        _measure("SQLite", lambda: next(files), 50, quick)
    if find_program("initdb"):
        with Postgres() as server:
            _measure("PostgreSQL", server.new_database, 20, quick)
