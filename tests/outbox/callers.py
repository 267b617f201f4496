"""Every kind of connection that `tx=` takes, each used as its library's own manual has it.

Each opener is a context manager around one transaction, which commits unless the block raises.
"""

import contextlib
import inspect
import sqlite3
import uuid
from urllib.parse import urlsplit

import aiosqlite
import asyncpg
import django.conf
import django.db
import psycopg
import sqlalchemy
import sqlalchemy.ext.asyncio
import sqlalchemy.orm

from tests.support.waiting import PATIENCE_SECONDS


class RollBack(Exception):
    pass


class Caller:
    def __init__(self, tx, execute, *, blocking):
        self.tx = tx
        self._execute = execute
        self._blocking = blocking

    async def execute(self, sql):
        if inspect.isawaitable(result := self._execute(sql)):
            await result

    async def submit(self, action, key, options=None, **arguments):
        call = action.once(key, tx=self.tx, **(options or {}))
        return call.submit_sync(**arguments) if self._blocking else await call.submit(**arguments)


def is_sqlite(url):
    return url.startswith("sqlite:")


def connect_sqlite(url, **options):
    return sqlite3.connect(url.removeprefix("sqlite:///"), timeout=PATIENCE_SECONDS, **options)


def query(url, sql):
    """In a transaction of its own."""
    connection = connect_sqlite(url) if is_sqlite(url) else psycopg.connect(url)
    with contextlib.closing(connection):
        cursor = connection.execute(sql)
        found = cursor.fetchall() if cursor.description else None
        connection.commit()
        return found


@contextlib.asynccontextmanager
async def with_sqlite3(url):
    with contextlib.closing(connect_sqlite(url)) as connection, connection:
        yield Caller(connection, connection.execute, blocking=True)


@contextlib.asynccontextmanager
async def with_aiosqlite(url):
    async with aiosqlite.connect(url.removeprefix("sqlite:///"), timeout=60) as connection:
        yield Caller(connection, connection.execute, blocking=False)
        await connection.commit()


@contextlib.asynccontextmanager
async def with_asyncpg(url):
    connection = await asyncpg.connect(url)
    try:
        async with connection.transaction():
            yield Caller(connection, connection.execute, blocking=False)
    finally:
        await connection.close()


@contextlib.asynccontextmanager
async def with_asyncpg_pool(url):
    async with (
        asyncpg.create_pool(url, min_size=1, max_size=1) as pool,
        pool.acquire() as connection,
        connection.transaction(),
    ):
        yield Caller(connection, connection.execute, blocking=False)


@contextlib.asynccontextmanager
async def with_psycopg(url):
    with psycopg.connect(url) as connection:
        yield Caller(connection, connection.execute, blocking=True)


@contextlib.asynccontextmanager
async def with_psycopg_async(url):
    connection = await psycopg.AsyncConnection.connect(url, autocommit=True)
    async with connection, connection.transaction():
        yield Caller(connection, connection.execute, blocking=False)


def sqlalchemy_engine(url, driver=None, **options):
    asynchronous = driver in ("aiosqlite", "asyncpg", "psycopg_async")
    create = (
        sqlalchemy.ext.asyncio.create_async_engine if asynchronous else sqlalchemy.create_engine
    )
    driver = driver or ("pysqlite" if is_sqlite(url) else "psycopg")
    return create(url.replace(":", f"+{driver}:", 1), poolclass=sqlalchemy.NullPool, **options)


def _through_sqlalchemy(tx, *, blocking):
    return Caller(tx, lambda sql: tx.execute(sqlalchemy.text(sql)), blocking=blocking)


@contextlib.asynccontextmanager
async def with_sqlalchemy_connection(url):
    with sqlalchemy_engine(url).connect() as connection:
        yield _through_sqlalchemy(connection, blocking=True)
        connection.commit()


@contextlib.asynccontextmanager
async def with_sqlalchemy_session(url):
    with sqlalchemy.orm.Session(sqlalchemy_engine(url)) as session, session.begin():
        yield _through_sqlalchemy(session, blocking=True)


@contextlib.asynccontextmanager
async def with_sqlalchemy_scoped_session(url):
    session = sqlalchemy.orm.scoped_session(sqlalchemy.orm.sessionmaker(sqlalchemy_engine(url)))
    try:
        yield _through_sqlalchemy(session, blocking=True)
        session.commit()
    finally:
        session.remove()


@contextlib.asynccontextmanager
async def with_sqlalchemy_async_connection(url):
    engine = sqlalchemy_engine(url, "aiosqlite" if is_sqlite(url) else "psycopg_async")
    async with engine.begin() as connection:
        yield _through_sqlalchemy(connection, blocking=False)


@contextlib.asynccontextmanager
async def with_sqlalchemy_async_session(url):
    engine = sqlalchemy_engine(url, "aiosqlite" if is_sqlite(url) else "asyncpg")
    async with sqlalchemy.ext.asyncio.AsyncSession(engine) as session:
        yield _through_sqlalchemy(session, blocking=False)
        await session.commit()


@contextlib.contextmanager
def django_connection(url, **options):
    """Under a new alias, since Django's settings are the whole process's."""
    if not django.conf.settings.configured:
        django.conf.settings.configure()
        django.setup()
    if is_sqlite(url):
        database = {"ENGINE": "django.db.backends.sqlite3", "NAME": url.removeprefix("sqlite:///")}
    else:
        parts = urlsplit(url)
        database = {"ENGINE": "django.db.backends.postgresql", "NAME": parts.path[1:]}
        database |= {"HOST": parts.hostname, "PORT": parts.port, "USER": parts.username}
    connection = django.db.ConnectionHandler({"default": {**database, "OPTIONS": options}})[
        "default"
    ]
    alias = connection.alias = uuid.uuid4().hex
    django.db.connections[alias] = connection
    try:
        yield connection
    finally:
        connection.close()
        del django.db.connections[alias]


@contextlib.asynccontextmanager
async def with_django(url):
    from django.db import transaction
    from django.utils.connection import ConnectionProxy

    with django_connection(url) as connection, transaction.atomic(using=connection.alias):
        proxy = ConnectionProxy(django.db.connections, connection.alias)  # as django.db.connection
        yield Caller(proxy, lambda sql: connection.cursor().execute(sql), blocking=True)


_ON_BOTH = [
    with_sqlalchemy_connection,
    with_sqlalchemy_session,
    with_sqlalchemy_scoped_session,
    with_sqlalchemy_async_connection,
    with_sqlalchemy_async_session,
    with_django,
]
OPENERS = {
    "sqlite": [with_sqlite3, with_aiosqlite, *_ON_BOTH],
    "postgres": [with_asyncpg, with_asyncpg_pool, with_psycopg, with_psycopg_async, *_ON_BOTH],
}
