"""Where a command's time goes, and what no tuning of semel's own code could pass."""

import itertools
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench import load, report
from bench.contenders import with_floor
from bench.filling import fill
from bench.processes import Figures, fresh, medians
from tests.support.servers import Postgres, find_program

NewUrl = Callable[[], str]
_FLOOR = "the floor"
_LEVELS = {
    "the statements": with_floor.STATEMENTS,
    "and asyncio's tasks": with_floor.TASKS,
    _FLOOR: with_floor.VALUES,  # those, and pydantic
    "and two spans": with_floor.SPANS,
}


def _measured(what: str, function: str, url: str, *args: object) -> Figures:
    rate = fresh(f"bench.contenders.with_{function}", url, *args)[what]
    return {"rate": rate, "time": 1e6 / rate}


def _compare(
    title: str, contenders: dict[str, Callable[[], Figures]], peer: str, quick: bool
) -> None:
    """The ratio of the floor to the peer is the most that tuning could bring semel's to."""
    print(f"\n{title}")
    comparison = report.Comparison(
        {"rate": "a second", "time": "µs each"}, medians(contenders, quick)
    )
    comparison.show()
    pairs = ("semel", _FLOOR), ("semel", peer), (_FLOOR, peer)
    report.targets(*(comparison.of("rate", ours, theirs) for ours, theirs in pairs))


def _commands(store: str, new_url: NewUrl, seconds: float, quick: bool, full: str = "") -> None:
    def floor(level: int) -> Figures:
        return _measured("rate", "floor:rate", new_url(), seconds, level)

    contenders = {name: partial(floor, level) for name, level in _LEVELS.items()} | {
        "semel": lambda: _measured("rate", "semel:rates", new_url(), seconds, 0, False),
        "DBOS": lambda: _measured("rate", "dbos:direct", new_url(), seconds, True),
    }
    if full:
        contenders["the statements, random keys, full ledger"] = partial(
            _measured, "rate", "floor:rate", full, seconds, with_floor.STATEMENTS, True
        )
    _compare(f"{store}, commands", contenders, "DBOS", quick)


def _steps(store: str, new_url: NewUrl, seconds: float, quick: bool) -> None:
    as_steps = seconds, with_floor.VALUES, False, True
    contenders = {
        _FLOOR: lambda: _measured("rate", "floor:rate", new_url(), *as_steps),
        "semel": lambda: _measured("steps", "semel_workflows:direct", new_url(), seconds),
        "DBOS": lambda: _measured("steps", "dbos:workflows", new_url(), seconds),
    }
    _compare(f"{store}, steps", contenders, "DBOS", quick)


def _batches(new_url: NewUrl, quick: bool) -> None:
    seconds, count = (0.1, 1_000) if quick else (0.4, 10_000)  # about as many commands
    contenders = {
        _FLOOR: lambda: _measured("rate", "floor:batched", new_url(), seconds),
        "semel": lambda: _measured("batched", "semel:batched", new_url(), count, load.CALLERS),
        "PgQueuer": lambda: _measured("batched", "pgqueuer:queued", new_url(), load.BATCH, count),
    }
    _compare("PostgreSQL, batches", contenders, "PgQueuer", quick)


def run(quick: bool) -> None:
    seconds = 0.3 if quick else 1.2
    with tempfile.TemporaryDirectory(prefix="semel-bench-") as folder:
        files = (f"sqlite:///{folder}/{number}.db" for number in itertools.count())
        fill(full := Path(folder, "full.db"), 20_000 if quick else 1_000_000)
        _commands("SQLite", lambda: next(files), seconds, quick, f"sqlite:///{full}")
        _steps("SQLite", lambda: next(files), seconds, quick)
    if find_program("initdb"):
        with Postgres() as server:
            _commands("PostgreSQL", server.new_database, seconds, quick)
            _steps("PostgreSQL", server.new_database, seconds, quick)
            _batches(server.new_database, quick)
