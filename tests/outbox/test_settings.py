"""The caller's connection is set up for the caller: row types, adapters, isolation, durability."""

import asyncio
import contextlib
import json
import sqlite3
from decimal import Decimal

import asyncpg
import django.db
import psycopg
import psycopg.adapt
import psycopg.rows
import pytest
import sqlalchemy.exc

import semel
from tests.outbox import callers
from tests.support.waiting import eventually


async def submit_twice(shop, tx):
    first = await shop.send.once("a", tx=tx, delay=0).submit(text="a")
    again = await shop.send.once("a", tx=tx).submit(text="a")
    assert (again.id, again.args, again.created_at) == (first.id, first.args, first.created_at)


async def test_sqlite_factories_and_converters(make_shop, sqlite_url, monkeypatch):
    monkeypatch.setitem(sqlite3.converters, "TEXT", lambda value: ("converted", value))
    shop = make_shop(sqlite_url)
    connection = callers.connect_sqlite(sqlite_url, detect_types=sqlite3.PARSE_DECLTYPES)
    connection.row_factory = lambda cursor, row: {"row": row}
    connection.text_factory = bytes
    with contextlib.closing(connection), connection:
        await submit_twice(shop, connection)
        assert connection.execute("SELECT 'x'").fetchone() == {"row": (b"x",)}
    assert await shop.work() == ["a"]


async def test_psycopg_factories_and_adapters_through_pgbouncer(make_shop, pgbouncer_url):
    class AsDecimal(psycopg.adapt.Loader):
        def load(self, data):
            return Decimal(bytes(data).decode())

    class Shouted(psycopg.adapt.Dumper):
        def dump(self, text):
            return text.upper().encode()

    shop = make_shop(pgbouncer_url)
    options = {"row_factory": psycopg.rows.dict_row, "cursor_factory": psycopg.ClientCursor}
    with psycopg.connect(pgbouncer_url, prepare_threshold=0, **options) as connection:
        connection.adapters.register_loader("float8", AsDecimal)
        connection.adapters.register_dumper(str, Shouted)
        await submit_twice(shop, connection)
        found = connection.execute("SELECT 0.1::float8 AS n, %s AS t", ["x"]).fetchone()
        assert found == {"n": Decimal("0.1"), "t": "X"}
    assert await shop.work() == ["a"]


async def test_asyncpg_record_classes_and_codecs(make_shop, postgres_url):
    class ByName(asyncpg.Record):
        def __iter__(self):
            return iter(self.keys())

    shop = make_shop(postgres_url)
    connection = await asyncpg.connect(postgres_url, record_class=ByName)
    for kind in ("json", "jsonb"):
        await connection.set_type_codec(
            kind, schema="pg_catalog", encoder=json.dumps, decoder=json.loads
        )
    async with connection.transaction():
        await submit_twice(shop, connection)
    await connection.close()
    assert await shop.work() == ["a"]


async def test_the_commit_is_made_synchronous_and_no_later_one(make_shop, postgres_url):
    with psycopg.connect(postgres_url, options="-c synchronous_commit=off") as connection:
        make_shop(postgres_url).send.once("a", tx=connection).submit_sync(text="a")
        assert connection.execute("SHOW synchronous_commit").fetchone() == ("on",)
        connection.commit()
        assert connection.execute("SHOW synchronous_commit").fetchone() == ("off",)


@pytest.mark.parametrize("level", ["REPEATABLE READ", "SERIALIZABLE"])
async def test_a_snapshot_older_than_the_ledger_the_key_and_a_rename(
    make_shop, postgres_url, level
):
    old, new = make_shop(postgres_url, name="post"), make_shop(postgres_url, renamed_from="post")
    async with callers.with_psycopg(postgres_url) as caller:
        await caller.execute(f"SET TRANSACTION ISOLATION LEVEL {level}; SELECT 1")
        async with old.app:
            await old.send.once("a").run(text="a")
        assert (await caller.submit(new.send, "a", text="a")).result == "A"
        with pytest.raises(semel.KeyConflict):
            await caller.submit(new.send, "a", text="other")
        await caller.submit(new.send, "b", text="b")
        assert (await caller.submit(new.send, "b", text="b")).replayed
    assert await new.work() == ["b"]
    assert (await old.app.get("post", "b")).state == "succeeded"


async def race_for_a_key(shop, level):
    """The second transaction waits for the first, which then commits."""

    async def second():
        async with callers.with_asyncpg(shop.url) as caller:
            await caller.execute(f"SET TRANSACTION ISOLATION LEVEL {level}")
            return await caller.submit(shop.send, "a", text="a")

    waiting = (
        "SELECT 1 FROM pg_stat_activity"
        " WHERE wait_event = 'transactionid' AND datname = current_database()"
    )
    async with callers.with_asyncpg(shop.url) as caller:
        await caller.submit(shop.send, "a", text="a")
        racing = asyncio.create_task(second())
        await eventually(lambda: callers.query(shop.url, waiting))
    return await racing


async def test_of_two_transactions_with_one_key_the_later_replays(make_shop, postgres_url):
    shop = make_shop(postgres_url)
    assert (await race_for_a_key(shop, "READ COMMITTED")).replayed
    assert await shop.work() == ["a"]


async def test_with_a_fixed_snapshot_the_later_gets_its_drivers_error(make_shop, postgres_url):
    shop = make_shop(postgres_url)
    with pytest.raises(asyncpg.SerializationError):
        await race_for_a_key(shop, "SERIALIZABLE")
    assert await shop.work() == ["a"]


@pytest.mark.parametrize(
    ("opener", "error"),
    [
        (callers.with_sqlalchemy_session, sqlalchemy.exc.InternalError),
        (callers.with_sqlalchemy_async_session, sqlalchemy.exc.DBAPIError),
        (callers.with_django, django.db.InternalError),
    ],
)
async def test_a_database_error_is_the_frameworks_own(make_shop, postgres_url, opener, error):
    with pytest.raises(error, match="read-only"):
        async with opener(postgres_url) as caller:
            await caller.execute("SET TRANSACTION READ ONLY")
            await caller.submit(make_shop(postgres_url).send, "a", text="a")


async def test_a_deferred_transaction_writes_before_it_reads(make_shop, sqlite_url):
    """Had it read first, another's commit in between would fail it with 'database is locked'."""
    shop = make_shop(sqlite_url)
    await shop.send.once("first").submit(text="first")
    commits = []

    def commit_elsewhere(statement):
        with contextlib.suppress(sqlite3.OperationalError):
            commits.append(other.execute("INSERT INTO noise VALUES (1)"))

    with contextlib.closing(callers.connect_sqlite(sqlite_url, isolation_level=None)) as other:
        other.executescript("CREATE TABLE noise (n); PRAGMA busy_timeout=0")
        async with callers.with_sqlite3(sqlite_url) as caller:
            await caller.execute("BEGIN DEFERRED")
            caller.tx.set_trace_callback(commit_elsewhere)
            await caller.submit(shop.send, "second", text="second")
    assert commits
    assert sorted(await shop.work()) == ["first", "second"]


async def test_a_write_that_fails_midway_leaves_nothing_to_commit(make_shop, sqlite_url):
    shop = make_shop(sqlite_url, approval=True)
    assert await shop.app.list() == []
    async with callers.with_sqlite3(sqlite_url) as caller:
        await caller.execute(
            "CREATE TEMP TRIGGER fault BEFORE INSERT ON semel_history"
            " BEGIN SELECT raise(ABORT, 'no room'); END"
        )
        with pytest.raises(sqlite3.IntegrityError, match="no room"):
            await caller.submit(shop.send, "a", text="a")
    assert await shop.app.list() == []


async def test_the_privileges_that_the_docs_name_are_enough(make_shop, postgres_url):
    shop = make_shop(postgres_url, approval=True)
    assert await shop.app.list() == []
    role = postgres_url.rpartition("/")[2]
    async with callers.with_psycopg(postgres_url) as caller:
        await caller.execute(
            f"CREATE ROLE {role}; GRANT SELECT, INSERT ON semel_commands, semel_history TO {role};"
            f"GRANT SELECT ON semel_meta TO {role}; SET ROLE {role}"
        )
        await submit_twice(shop, caller.tx)
    assert (await shop.app.get("send", "a")).state == "held"
