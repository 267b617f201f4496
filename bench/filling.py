"""Fills a ledger by copying a real command in a single statement."""

import contextlib
import sqlite3
from pathlib import Path

from bench.processes import fresh
from semel.core.record import WRITTEN_COLUMNS
from tests.support.scripted import sql

# One command a second up to the real one. Ids begin with their time, as real ones do.
_AT = "(created_at - :count + n)"
_ID = f"printf('%012x', CAST({_AT} * 1000 AS integer)) || lower(hex(randomblob(10)))"
_VARIED = {
    "id": "new_id",
    "attempt_id": "new_id",
    "key": "CASE n % 2 WHEN 0 THEN 'invoice-' || n ELSE lower(hex(randomblob(16))) END",
    "args": "json_object('number', n)",
    "result": "CAST(n AS text)",
    **dict.fromkeys(("created_at", "began_at", "changed_at", "finished_at"), _AT),
}


def fill(path: Path, count: int) -> None:
    """Half of the keys are numbered, up to `count`, and half are random."""
    fresh("bench.contenders.with_semel:one_command", f"sqlite:///{path}")
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as connection:
        described = connection.execute("PRAGMA table_info(semel_commands)")
        columns = [column[1] for column in described if column[1] != "seq"]
        connection.execute("PRAGMA journal_mode=OFF")
        connection.execute("PRAGMA cache_size=-200000")
        connection.execute("CREATE TEMP TABLE model AS SELECT * FROM semel_commands")
        connection.execute(
            "WITH RECURSIVE numbers(n) AS"
            " (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < :count),"
            f" ids AS MATERIALIZED (SELECT n, {_ID} AS new_id FROM numbers CROSS JOIN model)"
            f" INSERT INTO semel_commands ({', '.join(columns)})"
            f" SELECT {', '.join(_VARIED.get(name, name) for name in columns)}"
            " FROM ids CROSS JOIN model",
            {"count": count},
        )
        connection.execute("PRAGMA journal_mode=WAL")


def fill_with_sleepers(url: str, count: int) -> None:
    """Copies of a sleeping workflow, each with its history and its timer, on either store."""
    fresh("bench.contenders.with_semel_workflows:one_sleeper", url)
    numbers = (
        "WITH RECURSIVE numbers(n) AS"
        f" (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count})"
    )
    tables = {
        "semel_commands": (WRITTEN_COLUMNS, ("id", "key")),
        "semel_history": (
            ("command", "line", "at", "event", "attempt", "actor", "words"),
            ("command",),
        ),
        "semel_timers": (("workflow", "question", "ends_at", "relative"), ("workflow",)),
    }
    for table, (columns, varied) in tables.items():
        values = [f"{name} || '-' || n" if name in varied else name for name in columns]
        sql(
            url,
            f"{numbers} INSERT INTO {table} ({', '.join(columns)})"
            f" SELECT {', '.join(values)} FROM numbers CROSS JOIN {table}",
        )
    if not url.startswith("sqlite:"):  # or the server would do these during the measurement
        sql(url, "VACUUM ANALYZE")
        sql(url, "CHECKPOINT")
