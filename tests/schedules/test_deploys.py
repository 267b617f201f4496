"""Fleets, and deploys that change, rename or remove a schedule."""

import asyncio
import contextlib

import pytest

from semel.app import binding_of
from tests.schedules.support import WEDNESDAY, Payroll, on_both_stores
from tests.support.scripted import sql


async def settle(*fleet):
    """Let each worker compare the ledger with its code, as it does after a heartbeat."""
    for payroll in fleet:
        engine = binding_of(payroll.app).engine
        await engine._schedules.look()
        engine.worker.look_for_work()
    await asyncio.gather(*(payroll.app.drain() for payroll in fleet))
    return await fleet[0].app.schedules()


@on_both_stores
async def test_a_fleet_fires_each_tick_once(url, clock):
    paid = []
    fleet = [Payroll(url, paid=paid) for _ in range(3)]
    clock.set(WEDNESDAY)
    async with contextlib.AsyncExitStack() as stack:
        await asyncio.gather(*(stack.enter_async_context(payroll.app) for payroll in fleet))
        for day in "123":
            clock.set(f"2020-01-0{day}T09:00:01")
            await settle(*fleet)
    assert paid == ["01-01T09:00", "01-02T09:00", "01-03T09:00"]


@pytest.mark.parametrize(
    ("change", "after"),
    [
        ({"cron": "0 10 * * *"}, ["01-02T10:00"]),
        ({"args": {"month": " new"}}, ["01-02T09:00 new"]),
        ({"name": "salary"}, ["01-02T09:00"]),
        ({"action": "wage", "options": {"renamed_from": "pay"}}, ["01-02T09:00"]),
        ({"cron": None}, []),
    ],
    ids=["times", "arguments", "name", "action", "removed"],
)
async def test_in_a_rolling_deploy_the_old_one_fires_and_then_the_new(url, clock, change, after):
    old = Payroll(url)
    new = Payroll(url, paid=old.paid, **change)
    clock.set(WEDNESDAY)
    async with contextlib.AsyncExitStack() as old_worker:
        await old_worker.enter_async_context(old.app)
        async with new.app:
            for moment in ("01T09:00:01", "01T10:00:01"):
                clock.set(f"2020-01-{moment}")
                await settle(new, old)
            await old_worker.aclose()
            for moment in ("01T10:01", "02T09:00:01", "02T10:00:01"):
                clock.set(f"2020-01-{moment}")
                shown = await settle(new)
            assert len(await new.app.list(state="pending")) == len(shown) == len(after)
    assert old.paid == ["01-01T09:00", *after] and not old.heard + new.heard


@on_both_stores
async def test_a_renamed_schedule_stays_held_and_keeps_its_record(url, clock):
    old = Payroll(url)
    await old.work_at(clock, WEDNESDAY)
    await old.work_at(clock, "2020-01-01T12:00")
    async with old.app.open(work=False):
        await old.app.hold_schedule("pay")
    (shown,) = await Payroll(url, name="salary").work_at(clock, "2020-01-02T09:00:01")
    assert (shown["name"], shown["state"], len(shown["missedTicks"])) == ("salary", "held", 1)


@pytest.mark.parametrize(("cron", "paid"), [("0 9 * * *", ["01-01T09:00"]), ("0 7 * * *", [])])
async def test_a_tick_that_falls_in_a_deploy_is_started_or_on_record(url, clock, cron, paid):
    await Payroll(url).work_at(clock, WEDNESDAY)
    new = Payroll(url, cron=cron)
    await new.work_at(clock, "2020-01-01T09:00:30")
    assert (new.paid, len(new.heard)) == (paid, 1 - len(paid))


@on_both_stores
async def test_a_tick_that_a_crash_interrupted_ends_with_its_version(url, clock):
    await Payroll(url).work_at(clock, WEDNESDAY)
    sql(url, "UPDATE semel_schedules SET tick = NULL")  # as if it had fired, and not reported
    new = Payroll(url, cron=None)
    await new.work_at(clock, WEDNESDAY)
    async with new.app.open(work=False):
        assert await new.app.list(state="pending") == []


async def test_one_that_comes_back_records_what_it_missed_and_makes_nothing_up(url, clock):
    payroll = Payroll(url, missed="run_once")
    await payroll.work_at(clock, WEDNESDAY)
    assert await Payroll(url, cron=None).work_at(clock, "2020-01-01T08:30") == []
    (shown,) = await payroll.work_at(clock, "2020-01-03T12:00")
    assert payroll.paid == [] and shown["missedTicks"][0]["ticks"] == 3


async def test_a_worker_without_the_action_leaves_its_schedule_alone(url, clock):
    payroll = Payroll(url, missed="run_once")
    await payroll.work_at(clock, WEDNESDAY)
    (shown,) = await Payroll(url, action="mail", cron=None).work_at(clock, "2020-01-01T08:30")
    assert (shown["state"], shown["workerAvailable"]) == ("active", False)
    await payroll.work_at(clock, "2020-01-01T13:00")
    assert payroll.paid == ["01-01T09:00"]
