"""Where a command's time goes, and what no tuning of semel's own code could pass."""

import itertools
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench import report
from bench.contenders import with_floor
from bench.filling import fill
from bench.processes import Figures, fresh, medians
from tests.support.servers import Postgres, find_program

_LEVELS = {
    "the two statements": with_floor.STATEMENTS,
    "and asyncio's tasks": with_floor.TASKS,
    "and pydantic": with_floor.VALUES,
    "and two spans": with_floor.SPANS,
}


def _compare(store: str, new_url: Callable[[], str], quick: bool, full: str = "") -> None:
    def measured(function: str, *args: object, url: str = "") -> Figures:
        seconds = 0.3 if quick else 1.2
        found = fresh(f"bench.contenders.with_{function}", url or new_url(), seconds, *args)
        return found | {"time": 1e6 / found["rate"]}

    contenders = {name: partial(measured, "floor:rate", level) for name, level in _LEVELS.items()}
    contenders["semel"] = partial(measured, "semel:rates", 0, False)
    if full:
        contenders["the two statements, random keys, full ledger"] = partial(
            measured, "floor:rate", with_floor.STATEMENTS, True, url=full
        )
    print(f"\n{store}")
    columns = {"rate": "commands/s", "time": "µs a command"}
    comparison = report.Comparison(columns, medians(contenders, quick))
    comparison.show()
    report.targets(comparison.of("rate", "semel", "and pydantic"))


def run(quick: bool) -> None:
    with tempfile.TemporaryDirectory(prefix="semel-bench-") as folder:
        files = (f"sqlite:///{folder}/{number}.db" for number in itertools.count())
        fill(full := Path(folder, "full.db"), 20_000 if quick else 1_000_000)
        _compare("SQLite", lambda: next(files), quick, f"sqlite:///{full}")
    if find_program("initdb"):
        with Postgres() as server:
            _compare("PostgreSQL", server.new_database, quick)
