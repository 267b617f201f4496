"""Budgets and limits through pruning, snapshots, a restore, a deploy and a step of the clock."""

import asyncio
from datetime import UTC, datetime

from click.testing import CliRunner

import semel
from semel.cli import main
from semel.testing import sandbox
from tests.crashes.test_clock_steps import clock as clock
from tests.support.scripted import sql
from tests.support.waiting import eventually


async def cli(url, *words):
    result = await asyncio.to_thread(CliRunner().invoke, main, [*map(str, words), "--url", url])
    assert result.exit_code == 0, result.output
    return result.output


def shop_at(url, bank, **budget):
    app = semel.App("shop", url=url)
    app.budget("cents", **{"cap": 100, **budget})
    return app, bank.declare(app)


async def used(app):
    return (await app.budgets())[0]["used"]


async def test_spending_outlasts_pruning_and_is_imported_once(url, tmp_path, bank):
    other = f"sqlite:///{tmp_path}/other.db"
    (here, pay_here), (there, pay_there) = shop_at(url, bank), shop_at(other, bank)
    bank.script = {"lost": ["hang up"]}
    async with there:
        await pay_there.once("forgotten").run(cents=5)
        await cli(other, "prune", "--older-than=0", "--forget-keys")
        await pay_there.once("paid").run(cents=20)
        lost = await there.wait((await pay_there.once("lost").submit(cents=30)).id)
        await cli(other, "export", tmp_path / "early")
        await there.resolve(lost.id, semel.DidNotHappen())
        await cli(other, "export", tmp_path / "late")
        assert await used(there) == 25
    async with here:
        seen = []
        for name in ("early", "early", "late", "early"):
            await cli(url, "import", tmp_path / name)
            await pay_here.once("own").run(cents=1)
            seen.append(await used(here))
    assert seen == [56, 56, 26, 26]


async def test_what_a_restore_puts_in_doubt_is_charged(url, bank):
    app, payout = shop_at(url, bank)
    async with app:
        command = await payout.once("a", delay="1h").submit(cents=70)
        assert await used(app) == 0
    assert "Budgets do not count" in await cli(url, "restored")
    async with app:
        assert await used(app) == 70
        await app.resolve(command.id, semel.DidNotHappen())
        assert await used(app) == 0


async def test_a_new_period_or_time_zone_does_not_renew_the_cap(sqlite_url, bank):
    async def used_after(day, cents, **budget):
        app, payout = shop_at(sqlite_url, bank, **budget)
        async with sandbox(app, url=sqlite_url) as time:
            time.jump(datetime(2025, 5, day, 12, tzinfo=UTC))
            await payout.once(f"{day}/{cents}").run(cents=cents)
            return await used(app)

    assert await used_after(6, 1, every="day") == 1
    assert await used_after(7, 2, every="day") == 2
    assert await used_after(7, 4, every="day", timezone="Asia/Tokyo") == 6
    assert await used_after(7, 8, every="month") == 15
    assert await used_after(8, 16, every="day") == 16
    await cli(sqlite_url, "prune", "--older-than=0")
    assert sql(sqlite_url, "SELECT * FROM semel_spending") == []


async def test_a_clock_step_moves_a_values_rate_and_not_a_renewal(sqlite_url, bank, clock):
    clock.step(3600 - clock.date().timestamp() % 86_400)  # to one in the morning
    app = semel.App("shop", url=sqlite_url)
    app.budget("cents", cap=100, every="day")
    payout = bank.declare(app, limits=[app.limit("seller", rate="1/h", per="seller")])

    async def paid_after_another(key):
        await payout.once(key).run(cents=0, seller=key)
        return [key for key, cents in bank.paid if cents]

    async with app:
        await payout.once("first").run(cents=50)
        await payout.once("limited").submit(cents=1)
        await payout.once("capped").submit(cents=60, seller="s2")
        assert await paid_after_another("a") == ["first"]
        clock.step(2 * 3600)
        assert await paid_after_another("b") == ["first"]
        clock.let_pass(3600)
        await eventually(lambda: ("limited", 1) in bank.paid)
        assert await paid_after_another("c") == ["first", "limited"]
        clock.let_pass(20 * 3600 + 60)
        await eventually(lambda: ("capped", 60) in bank.paid)
