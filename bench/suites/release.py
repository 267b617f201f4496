"""This checkout beside the last release, on both stores."""

import contextlib
import itertools
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from bench import report
from bench.processes import Figures, fresh
from tests.release import released
from tests.support.servers import Postgres, find_program

_ROUNDS = 9  # more than elsewhere, as a difference of a few percent is to be told from noise
_COLUMNS = {"rate": "commands/s", "lone": "lone command, ms", "replays": "replays/s"}


@contextlib.contextmanager
def _importing_from(folder: Path | None) -> Iterator[None]:
    """A new process is given this one's search path."""
    former = list(sys.path)
    sys.path[:0] = [str(folder)] if folder else []
    try:
        yield
    finally:
        sys.path[:] = former


def _compare(store: str, new_url: Callable[[], str], old: Path, quick: bool) -> None:
    sources = {"this checkout": None, "the release": old}
    rounds: dict[str, list[Figures]] = {name: [] for name in sources}
    for _ in range(1 if quick else _ROUNDS):
        for name, source in sources.items():
            with _importing_from(source):
                assert fresh("bench.suites.release:is_from", old) == (source is not None)
                figures = fresh(
                    "bench.contenders.with_semel:direct", new_url(), 0.4 if quick else 1
                )
            rounds[name].append(figures)
    results = {
        name: {what: statistics.median(one[what] for one in found) for what in _COLUMNS}
        for name, found in rounds.items()
    }
    print(f"\n{store}")
    comparison = report.Comparison(_COLUMNS, results)
    comparison.show()
    report.targets(
        comparison.of("rate", *sources, at_least=0.95),
        comparison.of("lone", *sources),
        comparison.of("replays", *sources),
    )


def is_from(folder: Path) -> bool:
    import semel

    return Path(semel.__file__).is_relative_to(folder)


def run(quick: bool) -> None:
    print(f"The release is the commit {released.COMMIT}.")
    with tempfile.TemporaryDirectory(prefix="semel-bench-") as folder:
        old = Path(released.check_out(Path(folder))["PYTHONPATH"])
        files = (f"sqlite:///{folder}/{number}.db" for number in itertools.count())
        _compare("SQLite", lambda: next(files), old, quick)
        if find_program("initdb"):
            with Postgres() as server:
                _compare("PostgreSQL", server.new_database, old, quick)
