"""Connections on which the command could not share the caller's fate."""

import contextlib
import sqlite3

import asyncpg
import psycopg
import pytest

import semel
from tests.outbox import callers


def refused(words):
    return pytest.raises(semel.InvalidInput, match=words)


async def test_a_connection_that_would_autocommit(shop, url):
    with contextlib.ExitStack() as stack:
        engine = callers.sqlalchemy_engine(url, isolation_level="AUTOCOMMIT")
        plain = (
            callers.connect_sqlite(url, isolation_level=None)
            if callers.is_sqlite(url)
            else psycopg.connect(url, autocommit=True)
        )
        for manager in (contextlib.closing(plain), engine.begin(), callers.django_connection(url)):
            with refused("not in a transaction"):
                shop.send.once("a", tx=stack.enter_context(manager)).submit_sync(text="a")
    assert await shop.work() == []


async def test_asyncpg_outside_a_transaction_or_as_a_pool_or_from_sync_code(
    make_shop, postgres_url
):
    send = make_shop(postgres_url).send
    async with asyncpg.create_pool(postgres_url, min_size=1) as pool, pool.acquire() as connection:
        with refused("not in a transaction"):
            await send.once("a", tx=connection).submit(text="a")
        with refused(r"takes a connection of .* not asyncpg\.pool\.Pool"):
            await send.once("a", tx=pool).submit(text="a")
        with refused("async connection"):
            send.once("a", tx=connection).submit_sync(text="a")


async def test_an_async_session_from_sync_code(make_shop, sqlite_url):
    async with callers.with_sqlalchemy_async_session(sqlite_url) as caller:
        with refused("async connection"):
            make_shop(sqlite_url).send.once("a", tx=caller.tx).submit_sync(text="a")


async def test_the_other_kind_of_database(make_shop, sqlite_url, postgres_url):
    async with callers.with_sqlite3(sqlite_url) as caller:
        with refused("on SQLite, but the ledger is at postgresql://"):
            await caller.submit(make_shop(postgres_url).send, "a", text="a")
    async with callers.with_psycopg(postgres_url) as caller:
        with refused(r"on PostgreSQL, but the ledger is at .*ledger\.db"):
            await caller.submit(make_shop(sqlite_url).send, "a", text="a")


@pytest.mark.parametrize(("name", "words"), [("other.db", "other.db"), (":memory:", "in memory")])
def test_another_file(make_shop, sqlite_url, tmp_path, monkeypatch, name, words):
    monkeypatch.chdir(tmp_path)
    with contextlib.closing(sqlite3.connect(name)) as connection:
        with refused(words):
            make_shop(sqlite_url).send.once("a", tx=connection).submit_sync(text="a")
        assert not connection.in_transaction
        assert connection.execute("SELECT * FROM sqlite_master").fetchall() == []


async def test_the_same_file_by_another_name_is_taken(make_shop, sqlite_url, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path)
    shop = make_shop(sqlite_url)
    async with callers.with_sqlite3(f"sqlite:///{tmp_path}/link/ledger.db") as caller:
        await caller.submit(shop.send, "a", text="a")
    assert await shop.work() == ["a"]


async def test_another_database_even_a_copy_of_the_ledger(make_shop, postgres, postgres_url):
    await make_shop(postgres_url).work()
    name = postgres_url.rpartition("/")[2]
    postgres.execute(f"CREATE DATABASE {name}_copy TEMPLATE {name}")
    shop = make_shop(postgres_url)
    for other in (f"{name}_copy", "postgres"):
        async with callers.with_psycopg(postgres.url(other)) as caller:
            with refused(f"on the database '{other}'"):
                await caller.submit(shop.send, "a", text="a")
            await caller.execute("SELECT 1")


async def test_a_search_path_that_misses_the_ledger(make_shop, postgres_url):
    async with callers.with_psycopg(postgres_url) as caller:
        await caller.execute("SET LOCAL search_path = tenant")
        with refused("search_path"):
            await caller.submit(make_shop(postgres_url).send, "a", text="a")


@pytest.mark.parametrize("setting", ["synchronous=OFF", "journal_mode=OFF", "journal_mode=MEMORY"])
async def test_sqlite_settings_that_can_corrupt_the_ledger(make_shop, sqlite_url, setting):
    async with callers.with_sqlite3(sqlite_url) as caller:
        await caller.execute(f"PRAGMA {setting}")
        with refused(setting):
            await caller.submit(make_shop(sqlite_url).send, "a", text="a")
