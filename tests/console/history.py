"""Fills a ledger with a made-up past for the shop, in one statement on either store."""

import time

from tests.support.scripted import connect

_ID = {
    "sqlite": "printf('%012x%020x', CAST(at * 1000 AS integer), n)",
    "postgres": "lpad(to_hex((at * 1000)::bigint), 12, '0') || lpad(to_hex(n), 20, '0')",
}
# One in a hundred fails. `dice` and `luck` are numbers below 1,000 that look random.
_STATEMENT = """
INSERT INTO semel_commands (id, app, action, key, created_at, actor, lane, terms_text, changed_at,
    state, version, attempt, attempt_id, worker, began_at, live, finished_at, reason, facts_text,
    args, result)
WITH RECURSIVE numbers(n) AS (
    SELECT CAST(1 AS bigint) UNION ALL SELECT n + 1 FROM numbers WHERE n < {count}
), rolled AS (
    SELECT n, n * n % 1000003 * 7919 % 1000 AS dice, n * n % 999983 * 104729 % 1000 AS luck,
        CAST(n AS double precision) / {count} AS way FROM numbers
), timed AS (
    SELECT n, dice, luck < 10 AS fails,
        {start} + {seconds} * (way + sin(way * 6.283) * 0.07 + sin(way * 37.7) * 0.002) AS at,
        (0.05 + dice / 5000.0) * (1 + luck * luck * luck / 5e8) * (1.3 + sin(way * 9) / 4) AS took
    FROM rolled
)
SELECT {id}, 'shop',
    CASE WHEN dice < 520 THEN 'send_receipt' WHEN dice < 760 THEN 'book_courier'
        WHEN dice < 970 THEN 'payout' ELSE 'refund' END,
    CASE WHEN dice < 760 THEN 'order-' ELSE 'invoice-' END || (100000 + n), at,
    CASE WHEN dice < 760 THEN 'checkout' ELSE 'billing' END,
    CASE WHEN dice BETWEEN 760 AND 969 THEN 'seller/A-' || (n % 20) END, '{{}}', at + took,
    CASE WHEN fails THEN 'failed' ELSE 'succeeded' END, 3, 1, {id}, 'web-1', at, 0, at + took,
    CASE WHEN fails THEN '422 Unprocessable: no such address' END,
    CASE WHEN fails THEN '{{"stop":"refused"}}' END, '{{}}', CASE WHEN NOT fails THEN 'null' END
FROM timed
"""
# Of each ten, three are due, one is due later, three are queued, one is held and two are in doubt.
# The first doubt of each hundred heads a lane. No worker serves the action.
_WAITING = """
INSERT INTO semel_commands (id, app, action, key, created_at, changed_at, terms_text, state,
    version, attempt, worker, unknowns, live, due_at, lane, lane_role, facts_text, args)
WITH RECURSIVE numbers(n) AS (
    SELECT CAST(0 AS bigint) UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < {count}
), timed AS (
    SELECT n, n % 10 AS sort, CASE WHEN n % 10 < 2 THEN 1 ELSE 0 END AS doubts,
        {start} + {seconds} * CAST(n AS double precision) / {count} AS at FROM numbers
)
SELECT {id}, 'shop', 'export', 'export-' || n, at, at, '{{}}',
    CASE WHEN sort < 2 THEN 'in_doubt' WHEN sort = 2 THEN 'held' ELSE 'pending' END,
    1, doubts, CASE WHEN sort < 2 THEN 'web-1' END, doubts, 0,
    CASE WHEN sort = 3 THEN at + 1e8 WHEN sort > 6 THEN at END,
    CASE WHEN n % 100 = 0 OR sort IN (4, 5, 6) THEN 'file/' || (n / 100) END,
    CASE WHEN n % 100 = 0 THEN 'head' WHEN sort IN (4, 5, 6) THEN 'queued' END,
    CASE WHEN sort < 2 THEN '{{"doubts":[1]}}' WHEN sort = 2 THEN '{{"needs_approval":true}}' END,
    '{{}}'
FROM timed
"""


def add_history(url, count, seconds):
    """`count` finished commands, over the last so many seconds."""
    _insert(url, _STATEMENT, count, seconds, time.time() - 2)


def add_waiting(url, count):
    """`count` commands that wait for a worker or a person, over the last second or so."""
    _insert(url, _WAITING, count, 1, time.time() - 0.5)


def _insert(url, statement, count, seconds, end):
    id = _ID["sqlite" if url.startswith("sqlite") else "postgres"]
    with connect(url) as connection:
        if url.startswith("sqlite"):
            connection.execute("PRAGMA cache_size=-200000")
            connection.execute("PRAGMA synchronous=OFF")
        connection.execute(
            statement.format(count=count, start=end - seconds, seconds=seconds, id=id)
        )
