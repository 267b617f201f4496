"""What a worker reads follows the size of its batch, whatever else the ledger holds.

A real worker runs, and every statement that it sends is measured: on PostgreSQL by the server's own
EXPLAIN ANALYZE of it (auto_explain), on SQLite by its plan and the virtual machine's steps.
"""

import contextlib
import json
import re
import sqlite3
from collections import Counter

import pytest

import semel
from tests.support.servers import Postgres
from tests.support.waiting import reaches

pytestmark = pytest.mark.timeout(600)

BATCH = 8
ROUNDS = 12  # PostgreSQL may turn to a generic plan from a statement's sixth run
FINISHED, DELAYED, QUEUED, DUE = 200_000, 50_000, 50_000, 20_000
# The statements that this test is about, each by words that only it has.
HOT = {"claim": "ORDER BY due_at, seq", "agenda": "min(due_at)", "promotion": "semel_lane_queue"}


def fill(execute, numbers):
    """A tenth of the finished commands went through the same lane. The queue lies behind them."""
    kinds = [
        (FINISHED, "send", "'succeeded', NULL, 1, CASE WHEN n <= 20000 THEN 'deep' END, NULL"),
        (DELAYED, "send", "'pending', 4e9 + n, NULL, NULL, NULL"),
        (1, "send", "'pending', 1, NULL, 'deep', 'head'"),
        (QUEUED, "send", "'pending', NULL, NULL, 'deep', 'queued'"),
        (DUE, "backlog", "'pending', n, NULL, NULL, NULL"),
    ]
    for kind, (count, action, values) in enumerate(kinds):
        name = f"'{kind}-' || (10000000 + n)"
        execute(
            "INSERT INTO semel_commands (id, key, app, action, args, terms_text, created_at,"
            " changed_at, version, attempt, live, state, due_at, finished_at, lane, lane_role)"
            f" SELECT {name}, {name}, 'shop', '{action}', '{{}}', '{{}}', n, n, 1, 0, 0, {values}"
            f" FROM {numbers.format(count)}"
        )


async def create(url):
    async with semel.App("shop", url=url).open(work=False):
        pass


async def work_for_a_while(url, name):
    app = semel.App("shop", url=url, concurrency=BATCH)
    in_lane = []

    @app.action
    async def send(ctx) -> None:
        in_lane.append(ctx.key)
        if len(in_lane) == ROUNDS:
            await app.pause(send)
            await enough.once(name).submit()

    @app.action
    async def backlog(ctx) -> None: ...

    @app.action
    async def enough(ctx) -> None: ...

    async with app:
        await app.resume(send)
        await send.once(name, lane="deep").submit()
        await reaches(app, enough, name, "succeeded")
    assert in_lane == sorted(in_lane)


def rows_read(node):
    own = 0
    if node.get("Relation Name") == "semel_commands":
        dropped = sum(count for name, count in node.items() if name.startswith("Rows Removed"))
        own = (node["Actual Rows"] + dropped) * node["Actual Loops"]
    return own + sum(map(rows_read, node.get("Plans", ())))


def explained(log):
    plans = (json.JSONDecoder().raw_decode(log, m.end())[0] for m in re.finditer(r"plan:\s+", log))
    return [plan for plan in plans if "semel_commands" in plan["Query Text"]]


async def test_on_postgres():
    with Postgres(fsync="off", autovacuum="off", wal_level="minimal", max_wal_senders=0) as server:
        await create(url := server.url())
        fill(server.execute, "generate_series(1, {}) AS n")
        for setting in (
            "session_preload_libraries = auto_explain",
            "auto_explain.log_min_duration = 0",
            "auto_explain.log_analyze = on",
            "auto_explain.log_buffers = on",
            "auto_explain.log_timing = off",
            "auto_explain.log_format = json",
        ):
            server.execute(f"ALTER DATABASE postgres SET {setting}")
        for statistics in ("none", "fresh"):
            if statistics == "fresh":
                server.execute("ANALYZE")
            with (server.folder / "log").open() as log:
                log.read()
                await work_for_a_while(url, statistics)
                plans = explained(log.read())
            for words in HOT.values():
                assert sum(words in plan["Query Text"] for plan in plans) >= ROUNDS
            assert any(rows_read(plan["Plan"]) for plan in plans)
            for plan in plans:
                top, shown = plan["Plan"], f"statistics: {statistics}\n{json.dumps(plan, indent=1)}"
                assert rows_read(top) <= 4 * BATCH, shown
                # Pages too: entries that an index's own condition rejects are not counted as rows.
                # A write is left out, as its first on a connection also reads the catalogue.
                if '"ModifyTable"' not in shown:
                    assert top["Shared Hit Blocks"] + top["Shared Read Blocks"] <= 50 * BATCH, shown


async def test_on_sqlite(sqlite_url, tmp_path, monkeypatch):
    await create(sqlite_url)
    path, connect, steps = tmp_path / "ledger.db", sqlite3.connect, Counter()
    with contextlib.closing(connect(path, isolation_level=None)) as connection:
        connection.executescript("PRAGMA synchronous=OFF; PRAGMA cache_size=-200000")
        fill(
            connection.execute,
            "(WITH RECURSIVE up(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < {})"
            " SELECT n FROM up)",
        )

    class Measured(sqlite3.Connection):
        def execute(self, sql, params=()):
            run = (sql, tuple(params), object())
            steps[run] = 0
            self.set_progress_handler(lambda: steps.update([run]), 100)
            return super().execute(sql, params)

    monkeypatch.setattr(sqlite3, "connect", lambda *a, **k: connect(*a, **k, factory=Measured))
    await work_for_a_while(sqlite_url, "only")

    runs = [(sql, params, 100 * n) for (sql, params, _), n in steps.items() if "_commands" in sql]
    for words in HOT.values():
        assert sum(words in sql for sql, _, _ in runs) >= ROUNDS
    assert any(count for _, _, count in runs)
    with contextlib.closing(connect(path)) as connection:
        for sql, params, count in runs:
            assert count <= 1_000 * BATCH, sql
            plan = [row[3] for row in connection.execute(f"EXPLAIN QUERY PLAN {sql}", params)]
            assert not [step for step in plan if re.match(r"SCAN (c|h|semel_commands)\b", step)], (
                sql
            )
    path.unlink()  # a third of a gigabyte
