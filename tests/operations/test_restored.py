import asyncio

import pytest

import semel
from semel.operations.restoring import mark_restored
from semel.runtime.engine import open_existing
from tests.operations.shop import contents, shop_at
from tests.support.waiting import eventually, reaches


async def test_what_ran_after_the_backup_does_not_run_again(cli, shop, url, tmp_path):
    lost_url, backup = f"sqlite:///{tmp_path}/lost.db", tmp_path / "backup.jsonl"
    lost = shop_at(lost_url, shop.effects)
    async with lost.app:
        await lost.pay.once("done").run(cents=1)
    async with lost.app.open(work=False):
        await lost.app.submit_many(lost.pay, [(f"k{n}", {"cents": n}) for n in range(150)])
        for key in ("head", "behind"):
            await lost.pay.once(key, lane="one").submit(cents=1)
        await lost.order.once("o").submit(then="well")
    await cli("export", backup, url=lost_url)
    async with lost.app:
        await lost.app.drain()

    await cli("import", backup, url=url)
    result = await cli("restored", "--json", url=url)
    (report,) = result.lines
    assert "Signals that were sent since the copy are lost" in report["notes"].pop()
    assert report == {"inDoubt": 152, "workflows": 1, "liveWorkers": [], "notes": []}
    async with shop.app:
        assert await shop.pay.once("done").run(cents=1) == "paid 1"
        for child in ("order/o/first", "order/o/second"):
            command = await reaches(shop.app, "pay", child, "in_doubt")
            await shop.app.resolve(command.id, semel.Happened("found"))
        assert await shop.order.once("o").run(then="well") == "found"
        await shop.app.drain()
        assert len(await shop.app.list(state="in_doubt", limit=1000)) == 152
    assert len(shop.effects) == len(set(shop.effects)) == 155


async def test_a_live_worker_is_named_and_its_late_result_is_kept(cli, shop, url):
    async with shop.app:
        command = await shop.pay.once("k").submit(cents=1, how="slowly")
        await shop.entered.wait()
        assert "These workers hold leases" in (await cli("restored", url=url)).stderr
        assert (await shop.app.command(command.id)).state == "in_doubt"
        shop.release.set()
        assert (await reaches(shop.app, "pay", "k", "succeeded")).result == "paid 1"
    assert shop.effects == ["k"]


async def test_hooks_hear_of_the_new_doubts(cli, shop, url):
    heard = asyncio.Queue()

    @shop.app.on("in_doubt")
    async def alert(ctx, command):
        heard.put_nowait(command.key)

    await shop.pay.once("k").submit(cents=1)
    await cli("restored", url=url)
    async with shop.app:
        assert await heard.get() == "k"


async def test_a_marking_that_fails_halfway_changes_nothing(shop, url, monkeypatch):
    async def fails(self, session, actor):
        raise semel.InvalidInput("no")

    monkeypatch.setattr("semel.plans.extension.PlansExtension.on_restore", fails)
    await shop.pay.once("k").submit(cents=1)
    before = await contents(url)
    async with open_existing(url) as engine:
        with pytest.raises(semel.InvalidInput):
            await mark_restored(engine, "ops")
    assert await contents(url) == before


async def test_a_check_that_clears_the_doubt_keeps_the_delay(cli, app, url):
    sent = []

    @app.action(timeout=0.5)
    async def remind(ctx):
        sent.append(ctx.key)

    @remind.check(trust_absence_after=0)
    async def find(ctx):
        return semel.DidNotHappen()

    async def no_doubt_is_left():
        return not await app.list(state="in_doubt")

    await remind.once("tomorrow", delay="1d").submit()
    await cli("restored", url=url)
    async with app:
        await eventually(no_doubt_is_left)
        await app.drain()
        assert (await app.get(remind, "tomorrow")).state == "pending"
    assert sent == []


async def test_schedules_are_held(cli, shop, url):
    await shop.app.plans.publish(
        "name: nightly\nschedule: {cron: '0 3 * * *'}\n"
        "phases: [{name: all, steps: [{action: pay, args: {cents: 1}}]}]"
    )
    assert "nightly" in (await cli("restored", url=url)).stdout
    assert (await shop.app.plans.plan("nightly"))["held"]
