"""What every store driver must do, asked through the interface in `store/database.py` alone.

A new driver is run through all of this once it is in the registry. It needs a `NAME_url` fixture
for an empty database, an entry in `CALLERS`, and a second database in `elsewhere`.
"""

import asyncio
import contextlib
import itertools
import sqlite3
import time

import psycopg
import pytest

from semel.core.errors import InvalidInput
from semel.host import Host
from semel.store import layout, schema
from semel.store.database import FORMAT, Batch, Blocked, Busy, Column
from semel.store.drivers.registry import DRIVERS, database_at, ledger_file, transaction_of
from tests.support.waiting import eventually

# How a program opens a connection of its own, on which a transaction begins by itself.
CALLERS = {
    "sqlite": lambda url: sqlite3.connect(ledger_file(url)),
    "postgres": psycopg.connect,
}
THINGS = (
    'CREATE TABLE things (n bigint, name text COLLATE "C", at double precision,'
    " PRIMARY KEY (name, n), CHECK (at IS NULL OR at <> -13))"
)
COLUMNS = "n int8, name text, at float8"


@pytest.fixture(params=[*DRIVERS, "postgres behind pgbouncer"])
def kind(request):
    return request.param.split()


@pytest.fixture
def url(kind, request):
    return request.getfixturevalue(f"{kind[-1]}_url")


@pytest.fixture
async def connect():
    opened = []

    async def connect(url):
        opened.append(database := database_at(url, Host()))
        await database.connect(create=True)
        await database.prepare_to_write()
        return database

    yield connect
    for database in opened:
        await database.close()


async def migrate(database):
    return await database.write(lambda tx: schema.migrate(tx, "the-ledger", lambda worker: True))


@pytest.fixture
async def database(connect, url):
    database = await connect(url)
    await migrate(database)
    await database.write(lambda tx: tx.define(THINGS))
    return database


@pytest.fixture
def caller(kind, url):
    with contextlib.ExitStack() as stack:
        yield lambda url: stack.enter_context(contextlib.closing(CALLERS[kind[0]](url)))


@pytest.fixture
def elsewhere(url, request):
    """Another database of the same kind."""
    if ledger_file(url):
        return f"{url}-other"
    return request.getfixturevalue("postgres_url").rpartition("/")[0] + "/postgres"


def insert(tx, *things):
    sql = "INSERT INTO things SELECT * FROM batch WHERE true ON CONFLICT DO NOTHING"
    return tx.run(sql, batch=Batch(COLUMNS, things))


async def select(database, sql="SELECT * FROM things ORDER BY n", *params, **options):
    return [tuple(row) for row in await database.read(lambda tx: tx.rows(sql, *params, **options))]


async def test_migrations_make_every_table_and_index_once(connect, url):
    database = await connect(url)
    assert await database.read(schema.read_meta) is None
    assert await migrate(database) == await migrate(database) == ("the-ledger", FORMAT)
    assert await database.read(layout.missing) == []
    await database.write(lambda tx: tx.define("DROP INDEX semel_due"))
    assert await database.read(layout.missing) == ["semel_due"]


async def test_the_catalogue_describes_a_table(database):
    assert await database.read(lambda tx: tx.existing(["things", "nothing"])) == {"things"}
    assert await database.read(lambda tx: tx.columns("things")) == [
        Column("n", "int8", 2),
        Column("name", "text", 1),
        Column("at", "float8", 0),
    ]


async def test_values_come_back_unchanged_on_another_connection(database, connect, url):
    things = [
        (-(2**63), "", None),
        (0, "it's ? $1 %s (?*) \\ żółć 🙂", 1_798_372_052.123456),
        (2**63 - 1, "x" * 100, 5e-324),
    ]
    assert await database.write(lambda tx: insert(tx, *things)) == 3
    assert await select(await connect(url)) == things


async def test_text_is_ordered_by_code_point(database):
    names = ["B", "Z", "_", "a", "a b", "ab", "é", "🙂"]
    await database.write(lambda tx: insert(tx, *[(0, name, None) for name in reversed(names)]))
    assert await select(database, "SELECT name FROM things ORDER BY name") == [(n,) for n in names]


async def test_a_batch_or_a_list_of_any_size_arrives_whole(database):
    listed = "SELECT * FROM things WHERE n IN (?*) AND name = ? ORDER BY n"
    for size in (0, 1, 65, 1_000):
        name = f"one of {size}"
        things = [(n, name, n / 4) for n in range(size)]
        assert await database.write(lambda tx, new=things: insert(tx, *new)) == size
        assert await database.write(lambda tx, again=things: insert(tx, *again)) == 0
        assert await select(database, listed, list(range(size)), name) == things
        found = await select(database, "SELECT n + ? FROM batch", 1, batch=Batch(COLUMNS, things))
        assert found == [(n + 1,) for n in range(size)]


async def test_a_batch_arrives_whole_whichever_columns_are_the_same_in_every_row(database):
    columns = {
        "n": [[7] * 70, list(range(70))],
        "name": [[None] * 70, ["a"] * 70, [*["a"] * 69, None], [None, *["a"] * 69]],
        "at": [[None] * 70, [0.5] * 70, [n / 4 for n in range(70)]],
    }
    for chosen in itertools.product(*columns.values()):
        things = list(zip(*chosen, strict=True))
        batch = Batch(COLUMNS, things)
        assert await select(database, "SELECT * FROM batch WHERE 1 = ?", 1, batch=batch) == things


async def test_the_other_forms_of_our_sql_are_understood(database):
    async def work(tx):
        await tx.define("CREATE INDEX things_by_n ON things (n)")
        await insert(tx, (1, "a", None), (2, "a", 2.0))
        await tx.keep_to_indexes()
        where = "FROM things /*by things_by_n*/ WHERE n > 0 AND at IS NOT DISTINCT FROM ?"
        return [
            await tx.value(f"SELECT n {where} FOR UPDATE", None),
            await tx.value(f"SELECT n {where} FOR UPDATE SKIP LOCKED", 2.0),
            await tx.value(f"SELECT n {where}", 3.0),
        ]

    assert await database.write(work) == [1, 2, None]


async def test_work_that_raises_leaves_nothing_behind(database):
    async def work(tx):
        await insert(tx, (1, "a", None))
        await tx.define("CREATE TABLE more_things (n bigint)")
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        await database.write(work)
    assert await select(database) == []
    assert await database.read(lambda tx: tx.existing(["more_things"])) == set()


@pytest.mark.parametrize(
    ("sql", "refused"),
    [("INSERT INTO things VALUES (1, 'a', -13)", True), ("INSERT INTO nothing VALUES (1)", False)],
)
async def test_a_refused_value_is_told_from_other_errors(database, sql, refused):
    async def work(tx):
        try:
            await tx.run(sql)
        except Exception as error:
            raise LookupError(tx.is_refusal_of_values(error)) from error

    with pytest.raises(LookupError, match=str(refused)):
        await database.write(work)


async def test_a_read_sees_one_snapshot(database, url, kind):
    async def work(tx):
        before = await tx.value("SELECT count(*) FROM things")
        with contextlib.closing(CALLERS[kind[0]](url)) as connection:
            connection.execute("INSERT INTO things VALUES (1, 'a', NULL)")
            connection.commit()
        return before, await tx.value("SELECT count(*) FROM things")

    assert await database.read(work) == (0, 0)
    assert await select(database) == [(1, "a", None)]


@pytest.mark.parametrize("by", ["name", "row"])
async def test_a_lock_keeps_other_writers_out(database, connect, url, by):
    async def add_one(tx):
        if by == "name":
            await tx.lock(["counter", "another"])
        n = await tx.value("SELECT n FROM things" + (" FOR UPDATE" if by == "row" else ""))
        await tx.run("UPDATE things SET n = ?", n + 1)

    await database.write(lambda tx: insert(tx, (0, "counter", None)))
    both = [database, await connect(url)]
    await asyncio.gather(*(each.write(add_one, lock_wait=60) for each in both * 10))
    assert await select(database) == [(20, "counter", None)]


async def test_a_write_that_cannot_have_its_row_gives_up_and_can_be_repeated(database, url, caller):
    def update(tx):
        return tx.run("UPDATE things SET at = 1")

    await database.write(lambda tx: insert(tx, (1, "a", None)))
    (holder := caller(url)).execute("UPDATE things SET at = 2")
    with pytest.raises(Busy if database.has_one_writer else Blocked):
        await database.write(update, lock_wait=0)
    assert await select(database) == [(1, "a", None)]  # readers are not kept waiting
    holder.rollback()
    assert await database.write(update) == 1


async def test_the_stamp_has_the_time_and_the_version_of_the_policy(database):
    await database.write(lambda tx: tx.run("UPDATE semel_meta SET policy_version = 7"))
    before = time.time()
    now, version = await database.write(lambda tx: tx.stamp())
    in_sql = await database.read(lambda tx: tx.value(f"SELECT {tx.clock_sql}"))
    assert before - 1 <= now <= (in_sql or now) <= time.time() + 1
    assert version == 7
    await database.write(lambda tx: tx.run("UPDATE semel_meta SET format = format + 1"))
    assert (await database.write(lambda tx: tx.stamp()))[1] < 0


async def test_no_write_is_stamped_before_a_time_that_was_called_settled(database):
    settled = await database.settled_until()
    assert time.time() - 3_600 < settled <= await database.write(lambda tx: tx.now())


async def test_autocommit_commits_each_statement(connect, postgres_url):
    database = await connect(postgres_url)
    assert database.has_autocommit
    await database.write(lambda tx: tx.define(THINGS))

    async def work(tx):
        written = "INSERT INTO things VALUES (1, 'a', NULL) RETURNING n"
        assert await tx.value(f"WITH new AS ({written}) SELECT {tx.clock_sql} FROM new") > 0
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        await database.autocommit(work)
    assert await select(database) == [(1, "a", None)]


async def test_hints_are_heard_or_else_harmless(database, connect, url):
    other, heard = await connect(url), []
    for each in (database, other):
        each.pass_hints_here()
    other.listen(heard.append)
    database.announce("due")
    if other.hears_hints:
        await eventually(lambda: database.announce("due") or heard)
    assert await select(database) == []
    assert set(heard) == ({"due"} if other.hears_hints else set())


@pytest.mark.parametrize("ending", ["commit", "rollback"])
async def test_a_borrowed_transaction_is_ended_by_its_caller_alone(database, url, caller, ending):
    tx = transaction_of(connection := caller(url), Host())
    assert (tx.product, tx.would_autocommit()) == (database.product, False)
    await database.require_reached_by(tx, database.read)
    await tx.prepare_to_write()
    assert await tx.stamp() == pytest.approx(await database.read(lambda tx: tx.stamp()), abs=60)
    assert await insert(tx, (1, "a", 0.5)) == 1
    with contextlib.suppress(ZeroDivisionError):
        async with tx.all_or_nothing():
            await insert(tx, (2, "a", None))
            raise ZeroDivisionError
    assert await select(database) == []
    getattr(connection, ending)()
    assert await select(database) == ([(1, "a", 0.5)] if ending == "commit" else [])


async def test_a_transaction_on_another_database_is_refused(database, caller, elsewhere):
    tx = transaction_of(caller(elsewhere), Host())
    with pytest.raises(InvalidInput, match="must be the same database"):
        await database.require_reached_by(tx, database.read)
    assert await tx.value("SELECT 1") == 1


async def test_the_doctor_gets_answers(database):
    tables = layout.declared("TABLE")
    questions = [lambda tx: database.assess_durability(tx, tables)]
    for question in [*questions, *database.further_assessments().values()]:
        answers = await database.read(question)
        assert answers and all(answer.text for answer in answers)
        assert all(answer.remedy for answer in answers if answer.status != "ok")


async def test_every_process_finds_the_same_files(database, connect, url, tmp_path):
    other = await connect(url)
    assert database.life_lock_folder() == other.life_lock_folder()
    assert database.mark_file("the-ledger") == other.mark_file("the-ledger")
    assert database.file == ledger_file(url)
    if database.file is not None:
        await database.write(lambda tx: insert(tx, (1, "a", None)))
        database.copy_file(copy := tmp_path / "copy")
        copied = await connect(url.replace(str(database.file), str(copy)))
        assert await select(copied) == [(1, "a", None)]
