"""Waiting workflows meet transactions, pruning, snapshots, restores, renames and clock steps."""

import asyncio
import itertools
import time
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner

import semel
from semel.cli import main
from semel.host import Host
from semel.store import signals
from tests.outbox import callers
from tests.support.scripted import sql
from tests.support.waiting import reaches
from tests.workflows.support import Bank


class Shop:
    def __init__(self, url, labels=None, **options):
        self.app = app = semel.App("shop", url=url)
        self.bank, labels = Bank(app), labels or itertools.count()

        @app.workflow(**options)
        async def order(ctx) -> list:
            label = await ctx.remember("label", lambda: next(labels))
            paid = await ctx.receive("paid", timeout="3d")
            packed = await ctx.receive("paid")
            await self.bank.step(ctx, "ship")
            return [label, paid, packed]

        self.order = order

    async def half_done(self):
        async with self.app:
            await self.order.signal("k", "paid", "first", id="1")
            command = await self.order.once("k").submit()
            await self.app.drain()
        return command


async def semel_(*words, url):
    result = await asyncio.to_thread(CliRunner().invoke, main, [*map(str, words), "--url", url])
    assert result.exit_code == 0, result.output
    return result.output


def rows_kept(url):
    tables = ("answers", "timers", "signals")
    return [sql(url, f"SELECT count(*) FROM semel_{table}")[0][0] for table in tables]


@pytest.mark.parametrize("blocking", [True, False])
async def test_a_signal_stands_or_falls_with_its_callers_transaction(url, blocking):
    shop = Shop(url)
    openers = (
        callers.with_sqlite3,
        callers.with_aiosqlite,
        callers.with_psycopg,
        callers.with_asyncpg,
    )
    opener = openers[2 * (not callers.is_sqlite(url)) + (not blocking)]

    async def send(caller, value):
        if blocking:
            return shop.order.signal_sync("k", "paid", value, id="2", tx=caller.tx)
        return await shop.order.signal("k", "paid", value, id="2", tx=caller.tx)

    command = await shop.half_done()
    async with shop.app as app:
        with pytest.raises(callers.RollBack):
            async with opener(url) as caller:
                assert await send(caller, "rolled back")
                raise callers.RollBack
        async with opener(url) as caller:
            assert [await send(caller, "second") for _ in range(2)] == [True, False]
        assert (await app.wait(command.id)).result == [0, "first", "second"]


async def test_a_signal_that_commits_after_its_workflow_came_and_parked_wakes_it(postgres_url):
    shop = Shop(postgres_url)
    async with shop.app as app:
        await shop.order.signal("k", "paid", "first", id="1")
        async with callers.with_asyncpg(postgres_url) as caller:
            await caller.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            await shop.order.signal("k", "paid", "second", tx=caller.tx)
            await shop.order.signal("k", "other", id="unseen")
            assert not await shop.order.signal("k", "other", id="unseen", tx=caller.tx)
            command = await shop.order.once("k").submit()
            await app.drain()
        assert (await app.wait(command.id)).result == [0, "first", "second"]


async def test_pruning_spares_what_a_pass_may_need_and_takes_the_rest(url):
    shop = Shop(url)
    shop.bank.errors["ship"] = semel.Refused("closed")
    command = await shop.half_done()
    async with shop.app as app:
        await shop.order.signal("never", "paid")
        await semel_("prune", "--older-than", 0, url=url)
        await shop.order.signal("k", "paid", "second")
        await reaches(app, "order", "k", "failed")
        await semel_("prune", "--older-than", 0, url=url)
        shop.bank.errors.clear()
        await app.retry(command.id, args={})
        assert (await app.wait(command.id)).result == [0, "first", "second"]
        await semel_("prune", "--older-than", 0, url=url)
        assert rows_kept(url) == [0, 0, 1]
        await shop.order.signal("k", "paid", "after the end")
        await shop.order.signal("waits", "other")
        await shop.order.once("waits").submit()
        await app.drain()
    sql(url, "UPDATE semel_signals SET sent_at = sent_at - 31 * 86400")
    await semel_("prune", "--older-than", 0, url=url)
    assert sql(url, "SELECT key FROM semel_signals") == [("waits",)]


async def test_a_snapshot_carries_answers_and_signals_also_onto_an_older_copy(url, tmp_path):
    other, shop = f"sqlite:///{tmp_path}/other.db", Shop(url)
    async with shop.app:
        command = await shop.order.once("k").submit()
        await shop.app.drain()
    async with Shop(url).app.open(work=False) as app:
        await semel_("signal", "order", "k", "paid", "--value", "first", url=url)
    await semel_("export", tmp_path / "early.jsonl", url=url)
    async with shop.app:
        await shop.app.drain()
    await semel_("export", tmp_path / "late.jsonl", url=url)
    for name in ("early", "late"):
        await semel_("import", tmp_path / f"{name}.jsonl", url=other)
    moved = Shop(other, itertools.count(50))
    async with moved.app as app:
        await moved.order.signal("k", "paid", "second")
        assert (await app.wait(command.id)).result == [0, "first", "second"]


async def test_after_a_restore_it_waits_on_and_its_next_step_is_in_doubt(url):
    shop = Shop(url)
    await shop.half_done()
    assert "Send them again" in await semel_("restored", url=url)
    async with shop.app as app:
        await shop.order.signal("k", "paid", "second")
        await reaches(app, "act", "order/k/ship", "in_doubt")
    assert shop.bank.done == []


async def test_a_renamed_workflow_keeps_its_signals_and_answers(url):
    command = await Shop(url).half_done()
    shop = Shop(url, itertools.count(50), name="purchase", renamed_from="order")
    async with shop.app as app:
        assert not await shop.order.signal("k", "paid", "first", id="1")
        await semel_("signal", "purchase", "k", "paid", "--value-json", "[2]", url=url)
        assert (await app.wait(command.id)).result == [0, "first", [2]]


async def test_a_workflow_takes_only_so_many_signals(url, monkeypatch):
    monkeypatch.setattr(signals, "SIGNALS_FOR_A_WORKFLOW", 2)
    shop = Shop(url)
    async with shop.app:
        assert [await shop.order.signal("k", "paid", id=id) for id in "aba"] == [True, True, False]
        with pytest.raises(semel.InvalidInput, match="limit for one workflow"):
            await shop.order.signal("k", "paid", id="c")


@pytest.mark.parametrize("step", [-7_200, 7_200])
async def test_a_step_of_the_clock_moves_a_duration_and_not_a_date(sqlite_url, monkeypatch, step):
    stepped = passed = 0
    monkeypatch.setattr(Host, "time", lambda _: time.time() + stepped + passed)
    monkeypatch.setattr(Host, "uptime", lambda _: time.monotonic() + passed)
    app, date = semel.App("shop", url=sqlite_url), datetime.now(UTC) + timedelta(hours=5)

    @app.workflow
    async def nap(ctx) -> None:
        await ctx.sleep("nap", date if ctx.key == "date" else "5h")

    async def finished():
        async with app:
            await app.submit_many(nap, {"date": {}, "duration": {}})
            await app.drain()
            return {command.key for command in await app.list(state="succeeded")}

    assert await finished() == set()
    stepped, seen = step, []
    for hours in (0, 2.9, 3.1, 4.9, 5.1, 6.9, 7.1):
        passed = hours * 3_600
        seen += [(key, hours) for key in await finished() - {key for key, _ in seen}]
    assert dict(seen) == {"duration": 5.1, "date": 3.1 if step > 0 else 7.1}
