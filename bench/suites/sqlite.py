"""semel beside DBOS and huey on SQLite, and beside itself with a full ledger."""

import itertools
import tempfile
from pathlib import Path

from bench import report
from bench.filling import fill
from bench.processes import Figures, fresh, medians

_NUMBERS_A_ROUND = 1_000_000  # more than a round can use, so that no key is a repeat
_COLUMNS = {"rate": "commands/s", "lone": "lone command, ms", "replays": "replays/s"}


def _measure(folder: Path, finished: int, quick: bool) -> dict[str, Figures]:
    seconds = 0.4 if quick else 1.6
    files = (f"sqlite:///{folder}/{number}.db" for number in itertools.count())
    fill(folder / "full.db", finished)
    full = f"sqlite:///{folder}/full.db"
    firsts = itertools.count(finished + 1, _NUMBERS_A_ROUND)

    def direct(library: str, *options: object) -> Figures:
        return fresh(f"bench.contenders.with_{library}:direct", next(files), seconds, *options)

    def rate(url: str, *, random_keys: bool) -> Figures:
        return fresh("bench.contenders.with_semel:rates", url, seconds, next(firsts), random_keys)

    contenders = {
        "semel": lambda: direct("semel"),
        "semel, full ledger": lambda: rate(full, random_keys=False),
        "semel, random keys": lambda: rate(next(files), random_keys=True),
        "semel, random keys, full ledger": lambda: rate(full, random_keys=True),
        "semel, encrypted": lambda: fresh(
            "bench.contenders.with_semel:encrypted", next(files), seconds
        ),
        "DBOS": lambda: direct("dbos", True),
        "DBOS, no step": lambda: direct("dbos", False),
        "huey": lambda: direct("huey"),
    }
    return medians(contenders, quick)


def run(quick: bool) -> None:
    finished = 20_000 if quick else 1_000_000
    report.versions("semel", "dbos", "huey")
    print(f"A full ledger has {finished:,} finished commands.", flush=True)
    with tempfile.TemporaryDirectory(prefix="semel-bench-") as folder:
        results = _measure(Path(folder), finished, quick)
    comparison = report.Comparison(_COLUMNS, results)
    comparison.show()
    report.targets(
        comparison.of("rate", "semel", "DBOS", at_least=120),
        comparison.of("lone", "semel", "DBOS", at_most=0.25),
        comparison.of("replays", "semel", "DBOS", at_least=50),
        comparison.of("rate", "semel, full ledger", "semel", at_least=0.8),
        comparison.of("rate", "semel, random keys, full ledger", "semel", at_least=0.8),
        comparison.of("rate", "semel, encrypted", "semel", at_least=0.8),
        comparison.of("rate", "semel", "DBOS, no step"),
        comparison.of("rate", "semel", "huey"),
    )
