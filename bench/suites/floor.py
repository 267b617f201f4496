"""Where a command's time goes, and what no tuning of semel's own code could pass."""

import itertools
import tempfile
from collections.abc import Callable
from functools import partial

from bench import report
from bench.contenders import with_floor
from bench.processes import Figures, fresh, medians
from tests.support.servers import Postgres, find_program

_LEVELS = {
    "the two statements": with_floor.STATEMENTS,
    "and asyncio's tasks": with_floor.TASKS,
    "and pydantic": with_floor.VALUES,
    "and two spans": with_floor.SPANS,
}


def _compare(store: str, new_url: Callable[[], str], quick: bool) -> None:
    def measured(function: str, *args: object) -> Figures:
        found = fresh(f"bench.contenders.with_{function}", new_url(), 0.3 if quick else 1.2, *args)
        return found | {"time": 1e6 / found["rate"]}

    contenders = {name: partial(measured, "floor:rate", level) for name, level in _LEVELS.items()}
    contenders["semel"] = partial(measured, "semel:rates", 0, False)
    print(f"\n{store}")
    columns = {"rate": "commands/s", "time": "µs a command"}
    comparison = report.Comparison(columns, medians(contenders, quick))
    comparison.show()
    report.targets(
        comparison.of("rate", "semel", "and pydantic"),
        comparison.of("rate", "and two spans", "and pydantic"),
    )


def run(quick: bool) -> None:
    with tempfile.TemporaryDirectory(prefix="semel-bench-") as folder:
        files = (f"sqlite:///{folder}/{number}.db" for number in itertools.count())
        _compare("SQLite", lambda: next(files), quick)
    if find_program("initdb"):
        with Postgres() as server:
            _compare("PostgreSQL", server.new_database, quick)
