"""semel beside DBOS and PgQueuer, on one throwaway PostgreSQL server with default settings."""

from bench import report
from bench.processes import Figures, fresh, medians
from tests.support.servers import Postgres, find_program

# PgQueuer runs any number of jobs at once. So semel is also shown with more than its default.
_DEFAULT_CONCURRENCY, _BULK_CONCURRENCY = 64, 500
_COLUMNS = {
    "rate": "commands/s",
    "batched": "in batches/s",
    "lone": "lone command, ms",
    "across": "across processes, ms",
    "replays": "replays/s",
}


def _measure(server: Postgres, quick: bool) -> dict[str, Figures]:
    seconds, singly, batched = (0.4, 300, 1_000) if quick else (1.6, 3_000, 10_000)

    def measured(function: str, *args: object) -> Figures:
        return fresh(f"bench.contenders.with_{function}", server.new_database(), *args)

    contenders = {
        "semel": lambda: (
            measured("semel:direct", seconds)
            | measured("semel:batched", batched, _DEFAULT_CONCURRENCY)
            | measured("semel:across_processes", seconds / 2)
        ),
        "semel, 500 slots": lambda: measured("semel:batched", batched, _BULK_CONCURRENCY),
        "DBOS": lambda: measured("dbos:direct", seconds, True),
        "DBOS, no step": lambda: (
            measured("dbos:direct", seconds, False) | measured("dbos:across_processes", seconds / 2)
        ),
        "PgQueuer": lambda: measured("pgqueuer:queued", singly, batched),
    }
    return medians(contenders, quick)


def run(quick: bool) -> None:
    if not find_program("initdb"):
        print("Skipped: PostgreSQL is not installed.")
        return
    report.versions("semel", "dbos", "pgqueuer")
    with Postgres() as server:
        print("PostgreSQL", server.execute("SHOW server_version")[0][0], flush=True)
        results = _measure(server, quick)
    comparison = report.Comparison(_COLUMNS, results)
    comparison.show()
    report.targets(
        comparison.of("rate", "semel", "DBOS", at_least=50),
        comparison.of("rate", "semel", "PgQueuer", at_least=4),
        comparison.of("batched", "semel", "PgQueuer", at_least=1.5),
        comparison.of("across", "semel", "DBOS, no step", at_most=0.25),
        comparison.of("rate", "semel", "DBOS, no step"),
    )
