"""What torture has found, kept where it can be brought about on purpose."""

import asyncio
import socket
from datetime import UTC, datetime, timedelta

import pytest

import semel
from semel.store.database import StoreDown
from semel.store.drivers.postgres.database import PostgresDatabase
from tests.support.scripted import in_doubt, lost_reply, scripted, sql
from tests.support.waiting import eventually


async def test_a_connection_ended_while_idle_is_reported_in_plain_words(postgres, postgres_url):
    database = PostgresDatabase(postgres_url)
    await database.connect(create=True)
    backend = await database.read(lambda tx: tx.value("SELECT pg_backend_pid()"))
    (connection,) = database._idle
    postgres.execute(f"SELECT pg_terminate_backend({backend}, 60000)")
    # The server's last words have been read, and the end of the stream behind them not yet.
    with connection._transport.get_extra_info("socket").dup() as stream:
        connection._protocol.data_received(stream.recv(4096, socket.MSG_DONTWAIT))
    with pytest.raises(StoreDown, match="the server ended the connection"):
        await database.read(lambda tx: tx.value("SELECT 1"))
    assert await database.read(lambda tx: tx.value("SELECT 1")) == 1
    await database.close()


@pytest.mark.parametrize(("backoff", "seconds"), [("1h", 3600), (lambda spent: 77 * spent, 77)])
async def test_an_attempt_whose_worker_is_gone_waits_out_its_actions_own_backoff(
    sqlite_url, backoff, seconds
):
    app, entered, done = semel.App("shop", url=sqlite_url), asyncio.Event(), asyncio.Event()

    @app.action(idempotent=True, backoff=backoff)
    async def pay(ctx) -> None:
        entered.set()
        await done.wait()

    async with app:
        await pay.once("k").submit()
        await entered.wait()
        sql(sqlite_url, "UPDATE semel_commands SET worker = 'gone'")
        app._binding.engine.worker.lease.beat_soon()
        waits = "SELECT round(due_at - changed_at) FROM semel_commands WHERE due_at IS NOT NULL"
        await eventually(lambda: sql(sqlite_url, waits))
        found = sql(sqlite_url, waits)
        done.set()
    assert found == [(seconds,)]


async def test_the_due_checks_of_many_actions_hold_attempts_up_for_one_commit(app, url):
    names, asked, done = ["a", "b", "c", "d"], asyncio.Queue(), asyncio.Event()
    earlier = semel.App("shop", url=url)
    actions = [scripted(earlier, lost_reply(), name=name)[0] for name in names]
    async with earlier:
        await asyncio.gather(*map(in_doubt, actions))

    async def find(ctx, cents):
        asked.put_nowait(ctx.key)
        await done.wait()

    for name in names:
        scripted(app, name=name)[0].check(find)
    async with app:
        await asyncio.gather(*(asked.get() for _ in names))
        taken_at = sql(url, "SELECT DISTINCT check_deadline FROM semel_commands")
        done.set()
    assert len(taken_at) == 1


async def test_the_line_of_a_retry_that_is_still_running_is_no_contradiction(sqlite_url):
    app, lines, done = semel.App("shop", url=sqlite_url), asyncio.Queue(), asyncio.Event()

    @app.action
    async def pay(ctx) -> str:
        if ctx.attempt == 1:
            raise ConnectionResetError
        lines.put_nowait(semel.Line(ctx.token))
        await done.wait()
        return "paid"

    async with app:
        doubt = await in_doubt(pay)
        before = doubt.created_at - timedelta(hours=1), doubt.created_at
        await app.resolve(doubt.id, semel.DidNotHappen(), retry=True)
        listed = [await lines.get()]
        earlier = await pay.settle(listed, covers=before)
        report = await pay.settle(listed, covers=(before[0], datetime.now(UTC)), apply=True)
        done.set()
        assert (len(earlier.contradicted), len(report.contradicted)) == (1, 0)
        assert await pay.once("k").run() == "paid"
        assert not (await app.get(pay, "k")).conflict
