import asyncio
import contextlib

import pytest
from click.testing import CliRunner

from semel.cli import main
from tests.plans.support import UNTIL_SOLD_OUT, Shop, log_of, phase, plan, step
from tests.support.waiting import eventually

FRIDAYS = {"cron": "0 20 * * FRI"}
MAIL = phase(step("mail", text="on"))


async def published(url, clock, *phases, schedule=FRIDAYS, **more):
    """On Wednesday 1 January 2020."""
    shop = Shop(url)
    clock.set("2020-01-01T12:00")
    async with shop.app.open(work=False):
        await shop.plans.publish(plan(*phases, schedule=schedule, **more))
    return shop


async def restart_at(shop, clock, moment):
    clock.set(moment)
    async with shop.app:
        await shop.app.drain()
        return await shop.plans.runs(), log_of(await shop.plans.plan("sale"))


async def test_a_tick_two_seconds_late_runs_and_one_weeks_late_is_skipped(url, clock):
    shop = await published(url, clock, MAIL)
    runs, log = await restart_at(shop, clock, "2020-01-03T20:00:02")
    assert len(runs) == 1 and "Missed" not in log
    runs, log = await restart_at(shop, clock, "2020-01-29T09:00")
    assert len(runs) == 1 and "Missed 3 ticks from 2020-01-10T20:00:00Z" in log


async def test_run_once_makes_up_for_all_missed_ticks_with_one_run(url, clock):
    shop = await published(url, clock, MAIL, schedule={"cron": "* * * * *", "missed": "run_once"})
    runs, log = await restart_at(shop, clock, "2020-12-01T09:00:01")
    assert len(runs) == 1 and "at least 1,000 ticks" in log and "policy for missed" in log


async def test_a_weekly_schedule_with_a_restart_every_day_runs_once_a_week(url, clock):
    shop = await published(url, clock, MAIL)
    for day in range(2, 12):
        runs, _ = await restart_at(shop, clock, f"2020-01-{day:02}T20:00:30")
    assert [run["startedAt"][:10] for run in runs] == ["2020-01-10", "2020-01-03"]
    assert shop.sent == ["on", "on"]


async def test_a_fleet_fires_each_tick_once(url):
    fleet = [Shop(url) for _ in range(3)]
    plans = fleet[0].plans
    async with contextlib.AsyncExitStack() as stack:
        for shop in fleet:
            await stack.enter_async_context(shop.app)
        await plans.publish(plan(MAIL, schedule={"cron": "* * * * * *"}, overlap="allow"))
        await eventually(lambda: sum(len(shop.sent) for shop in fleet) >= 2)
        await plans.hold("sale")
        runs = [await fleet[0].done(run["id"]) for run in await plans.runs()]
    ticks = {run["log"][0]["text"] for run in runs}
    assert len(ticks) == len(runs) == sum(len(shop.sent) for shop in fleet)


@pytest.mark.parametrize(("overlap", "count"), [("skip", 1), ("allow", 2)])
async def test_overlap(url, clock, overlap, count):
    shop = await published(url, clock, phase(until=UNTIL_SOLD_OUT), overlap=overlap)
    await restart_at(shop, clock, "2020-01-03T20:00:02")
    runs, log = await restart_at(shop, clock, "2020-01-10T20:00:02")
    assert len(runs) == count and ("still under way" in log) == (overlap == "skip")


async def test_a_hook_hears_of_a_skipped_tick_and_a_retry_runs_it(url, clock):
    shop, heard = await published(url, clock, phase(*MAIL["steps"], until=UNTIL_SOLD_OUT)), []
    shop.app.on("cancelled", name="alert")(lambda ctx, command: heard.append(command))
    await restart_at(shop, clock, "2020-01-03T20:00:02")
    await restart_at(shop, clock, "2020-01-10T20:00:02")
    assert [command.code for command in heard] == ["overlap"] and shop.sent == ["on"]
    async with shop.app:
        await shop.app.retry(heard[0].id)
        await shop.app.drain()
        assert "Waiting" in (await shop.plans.run(heard[0].id))["reason"]
    assert shop.sent == ["on", "on"]


async def test_a_restore_holds_schedules_until_they_are_released(url, clock):
    shop = await published(url, clock, MAIL)
    restored = await asyncio.to_thread(CliRunner().invoke, main, ["restored", "--url", url])
    assert "Schedules held" in restored.output
    assert (await restart_at(shop, clock, "2020-01-03T20:00:02"))[0] == []
    async with shop.app:
        assert (await shop.plans.hold("sale", False))["nextFireTime"] == "2020-01-10T20:00:00Z"
    assert len((await restart_at(shop, clock, "2020-01-10T20:00:02"))[0]) == 1
