"""Empty ledgers on PostgreSQL. Making one takes longer than most tests do, so they are reused."""

import asyncio
import concurrent.futures
import uuid

import psycopg

from semel.runtime.engine import open_existing

# It changes if a test alters anything but rows, or fills a table enough to sway the planner.
_SHAPE = """
SELECT count(*), max(xmin::text::bigint) FROM (
    SELECT xmin FROM pg_class WHERE relnamespace = 'public'::regnamespace
    UNION ALL SELECT xmin FROM pg_attribute WHERE attrelid > 16383
    UNION ALL SELECT xmin FROM pg_constraint UNION ALL SELECT xmin FROM pg_trigger
    UNION ALL SELECT xmin FROM pg_namespace
    UNION ALL SELECT xmin FROM pg_statistic WHERE starelid > 16383
    UNION ALL SELECT xmin FROM pg_class
        WHERE relname = 'semel_commands' AND pg_relation_size(oid) > 400000
) AS parts"""


class Ledgers:
    def __init__(self, server):
        self._server, self._free, self._as_made = server, [], {}

    def take(self):
        if self._free:
            return self._free.pop()
        url = self._server.new_database()

        async def create():
            async with open_existing(url, create=True):
                pass

        with concurrent.futures.ThreadPoolExecutor(1) as thread:  # this one may have a loop
            thread.submit(asyncio.run, create()).result()
        with psycopg.connect(url) as connection:
            tables = connection.execute(
                "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
            )
            emptying = "".join(f"DELETE FROM {t};" for (t,) in tables if t != "semel_meta")
            (meta,) = connection.execute("SELECT to_jsonb(m) FROM semel_meta AS m").fetchone()
            self._as_made[url] = connection.execute(_SHAPE).fetchone(), emptying, meta
        return url

    def give_back(self, url):
        shape, emptying, meta = as_made = self._as_made.pop(url)
        if (url := self._server.without_clients(url)) is None:
            return
        with psycopg.connect(url) as connection:
            if connection.execute(_SHAPE).fetchone() == shape:
                connection.execute(f"{emptying} DELETE FROM semel_meta")
                connection.execute(
                    "SELECT setval(pg_get_serial_sequence('semel_commands', 'seq'), 1, false)"
                )
                connection.execute(
                    "INSERT INTO semel_meta"
                    " SELECT * FROM jsonb_populate_record(NULL::semel_meta, %s)",
                    [psycopg.types.json.Jsonb(meta | {"ledger_id": uuid.uuid4().hex})],
                )
                self._as_made[url] = as_made
                self._free.append(url)
                return
        self._server.recycle(url)
