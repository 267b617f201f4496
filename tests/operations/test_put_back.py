"""An older copy of the ledger is put back, and nobody runs `semel restored`."""

import contextlib
import sqlite3

import psycopg
import pytest

import semel
from tests.support.scripted import connect, scripted, sql
from tests.support.waiting import eventually, reaches

SAID = "has lost commits"


def back_up(url):
    """Returns how to put the copy back, under any connections that are open."""
    if url.startswith("sqlite"):
        copy = sqlite3.connect(":memory:")
        with connect(url) as ledger:
            ledger.backup(copy)

        def put_back():
            with connect(url) as ledger, contextlib.closing(copy):
                copy.backup(ledger)

        return put_back

    tables = [name for (name,) in sql(url, "SELECT tablename FROM pg_tables") if "semel_" in name]
    with psycopg.connect(url) as ledger:
        ledger.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        for name in tables:
            ledger.execute(f"CREATE TABLE copy{name[5:]} AS TABLE {name}")

    def put_back():
        while True:
            with contextlib.suppress(psycopg.errors.DeadlockDetected), psycopg.connect(url) as tx:
                tx.execute(f"TRUNCATE {', '.join(tables)}")
                for name in tables:
                    tx.execute(f"INSERT INTO {name} TABLE copy{name[5:]}")
                return

    return put_back


async def ends(app, key="k"):
    await app.drain()
    return (await app.get("pay", key)).state


@pytest.mark.parametrize("count", [1, 40])
async def test_under_a_worker_that_started_after_the_copy(app, url, caplog, count):
    pay, _ = scripted(app)
    async with app.open(work=False):
        await app.submit_many(pay, {f"k{n}": {} for n in range(count)})
    put_back = back_up(url)
    async with app:
        await app.drain()
        put_back()
        assert await ends(app, "k0") == "in_doubt"
        assert await pay.once("new").run() == f"receipt-{count + 1}"
    assert caplog.text.count(SAID) == 1


async def test_under_a_worker_that_is_in_the_copy(app, url):
    pay, target = scripted(app)
    async with app:
        await pay.once("k", delay=1).submit()
        put_back = back_up(url)
        await reaches(app, "pay", "k", "succeeded")
        put_back()
        await app.drain()
    assert len(target.effects) == 1


async def test_while_no_worker_runs(app, url, caplog):
    pay, target = scripted(app)
    async with app.open(work=False):
        await pay.once("k").submit()
    put_back = back_up(url)
    async with app:
        await app.drain()
    put_back()
    for _ in range(2):
        async with app:
            assert await ends(app) == "in_doubt"
    assert (len(target.effects), caplog.text.count(SAID)) == (1, 1)


async def test_two_workers_mark_it_once(app, url, caplog):
    pay, _ = scripted(app)
    async with app.open(work=False):
        await pay.once("k", delay="1h").submit()
    put_back = back_up(url)
    async with app, semel.App("shop", url=url):
        put_back()
        await eventually(lambda: len(sql(url, "SELECT id FROM semel_workers")) == 2)
        story = [line.event for line in (await app.get("pay", "k")).history]
    assert story.count("restored") == caplog.text.count(SAID) == 1


async def test_it_is_not_marked_again_after_semel_restored(app, url, cli, caplog):
    pay, _ = scripted(app)
    async with app.open(work=False):
        await pay.once("old").submit()
    put_back = back_up(url)
    async with app:
        await app.drain()
    put_back()
    await cli("restored", url=url)
    async with app.open(work=False):
        await pay.once("k").submit()
    async with app:
        assert await ends(app) == "succeeded"
    assert SAID not in caplog.text


async def test_a_worker_forgotten_after_a_day_is_no_sign_of_a_restore(
    app, url, caplog, monkeypatch
):
    pay, _ = scripted(app)
    async with app:
        await pay.once("k", delay="1h").submit()
    monkeypatch.setattr("semel.store.workers._KEEP_DEPARTED_SECONDS", 0.0)
    async with app:
        assert len(sql(url, "SELECT id FROM semel_workers")) == 1
        assert await ends(app) == "pending"
    assert SAID not in caplog.text


async def lose_retries(app, url, cli, pay, retries):
    async with app.open(work=False):
        command = await pay.once("k").submit()
    put_back = back_up(url)
    async with app:
        for _ in range(retries):
            await app.drain()
            await app.retry(command.id)
        await app.drain()
    put_back()
    await cli("restored", url=url)
    # As if the restore were long past.
    field = '"absent_from":'
    sql(url, f"UPDATE semel_commands SET facts_text = replace(facts_text, '{field}', '{field}-')")


@pytest.mark.parametrize(("retries", "trust"), [(1, 0), (10, 0), (2, None)])
async def test_the_check_is_asked_about_the_tokens_of_lost_retries(app, url, cli, retries, trust):
    pay, target = scripted(app, *[semel.Refused("no funds")] * retries)

    @pay.check(trust_absence_after=trust)
    async def was_paid(ctx, cents: int = 1):
        paid = ctx.token in target.calls[retries:]
        return semel.Happened("found") if paid else semel.DidNotHappen()

    await lose_retries(app, url, cli, pay, retries)
    async with app:
        await app.drain()
        found = await app.get("pay", "k")
    assert len(target.effects) == 1
    assert (found.result, found.token) == ("found", target.calls[-1])


@pytest.mark.parametrize("by_token", [True, False])
async def test_a_command_runs_once_no_token_is_found(app, url, cli, by_token):
    pay, target = scripted(app, semel.Refused("no funds"))
    asked = []

    @pay.check(trust_absence_after=0)
    async def was_paid(ctx, cents: int = 1):
        asked.append(ctx.token if by_token else ctx.key)
        return semel.DidNotHappen()

    await lose_retries(app, url, cli, pay, 0)
    async with app:
        assert await ends(app) == "succeeded"
    assert len(asked) == len(set(asked)) == (11 if by_token else 1)
    assert len(target.effects) == 1


async def test_a_token_that_the_check_cannot_tell_of_keeps_the_doubt(app, url, cli):
    pay, target = scripted(app)
    asked = []

    @pay.check(trust_absence_after=0)
    async def was_paid(ctx, cents: int = 1):
        asked.append(ctx.token)
        return None if ctx.token in target.calls else semel.DidNotHappen()

    def has_gone_round():
        sql(url, "UPDATE semel_commands SET check_at = 0 WHERE check_at > 0 AND asked > 0")
        return len(asked) > 12

    await lose_retries(app, url, cli, pay, 0)
    async with app:
        await eventually(has_gone_round, 20)
    assert len(target.effects) == 1
