import asyncio
import json
import threading
from datetime import UTC, datetime, timedelta

import pytest

import semel
from semel.inbox.source import Poller
from semel.testing import sandbox

MONDAY = datetime(2024, 1, 1, tzinfo=UTC)


def always_busy(app, **options):
    @app.action(**options)
    def payout(ctx):
        raise semel.Retry("busy")

    return payout


async def test_a_days_retries_each_come_at_their_own_moment(app):
    payout = always_busy(app, max_attempts=100)
    async with sandbox(app) as clock:
        start = clock.now
        await payout.once("a").submit()
        await clock.advance("1d")
        attempts = (await app.get(payout, "a")).attempts
    moments = [(attempt.began_at - start).total_seconds() for attempt in attempts]
    assert moments == [2**n - 1 for n in range(13)] + list(range(7695, 86_400, 3600))
    assert clock.now - start == timedelta(days=1)


def test_time_stands_still_until_a_sync_test_moves_it(app, bank):
    @app.action
    async def payout(ctx):
        await ctx.deps.send(ctx.token)

    with sandbox(app, deps=bank) as clock:
        payout.once("a", delay="1h").submit_sync()
        payout.once("b", delay="1h", start_within="1m").submit_sync()
        app.sync.pause(payout)
        clock.advance_sync("2h")
        app.sync.resume(payout)
        payout.once("c", delay=1).submit_sync()
        clock.advance_sync(0.999)
        assert [c.state for c in app.sync.list()] == ["succeeded", "cancelled", "pending"]
        clock.advance_sync(0.001)
        assert bank.count() == 2


async def test_a_wait_skips_time_but_no_more_than_it_would_have_waited(app):
    payout = always_busy(app, backoff="1h", max_attempts=3)
    async with sandbox(app) as clock:
        start = clock.now
        with pytest.raises(semel.StillRunning):
            await payout.once("a", wait=0.05).run()
        assert clock.now == start
        with pytest.raises(semel.Failed):
            await asyncio.to_thread(payout.once("a").run_sync)
        assert clock.now - start == timedelta(hours=2)


async def test_a_wait_for_a_workflow_skips_its_childs_retries(app):
    payout = always_busy(app, backoff="29s", max_attempts=3)  # too short for the pass to park

    @app.workflow
    async def refund(ctx):
        await payout.once(ctx.child_key("pay")).run()

    async with sandbox(app) as clock:
        start = clock.now
        with pytest.raises(semel.Failed, match="busy"):
            await refund.once("a").run()
        assert clock.now - start == timedelta(seconds=29 + 58)
        assert len((await app.get(refund, "a")).attempts) == 1


async def test_rates_lanes_and_workflows_keep_their_times(app):
    times = []

    @app.action(rate="2/10m", concurrency=1)
    async def send(ctx):
        times.append((clock.now - MONDAY) / timedelta(minutes=1))

    @app.workflow
    async def branch(ctx):
        await send.once(ctx.child_key("first"), lane="one").run()
        await send.once(ctx.child_key("second"), delay="1h").run()

    @app.workflow
    async def campaign(ctx):
        await asyncio.gather(*(branch.once(ctx.child_key(name)).run() for name in "abc"))

    async with sandbox(app) as clock:
        clock.jump(MONDAY)
        await campaign.once("a").submit()
        await clock.advance("70m")
        assert times == [0, 0, 10, 60, 60, 70]
        assert (await app.get(campaign, "a")).state == "succeeded"


async def test_a_handler_that_waits_for_another_command_lets_time_pass(app):
    inner = app.action(name="inner")(lambda ctx: "done")

    @app.action(timeout="1m")
    async def outer(ctx, delay: int):
        return await inner.once(ctx.key, delay=delay).run()

    async with sandbox(app):
        assert await outer.once("in time").run(59) == "done"
        with pytest.raises(semel.InDoubt, match="timeout"):
            await outer.once("too late").run(61)


async def test_a_checks_no_counts_once_its_time_has_passed(app, bank):
    @app.action
    async def payout(ctx):
        if ctx.attempt == 1:
            raise TimeoutError
        await bank.send(ctx.token)

    payout.check(trust_absence_after="10m")(lambda ctx: bank.find(ctx.token))
    async with sandbox(app) as clock:
        await payout.once("a").submit()
        await clock.advance("9m59s")
        assert bank.count() == 0
        await clock.advance("1s")
        assert bank.count() == 1


@pytest.mark.parametrize("sync", [False, True])
async def test_a_jump_passes_the_deadline_of_a_hung_handler(app, sync):
    began, released = threading.Event(), threading.Event()

    async def hang(ctx):
        began.set()
        await asyncio.Event().wait()

    def hang_sync(ctx):
        began.set()
        released.wait()

    payout = app.action(timeout="1h")(hang_sync if sync else hang)
    async with sandbox(app) as clock:
        await payout.once("a").submit()
        await asyncio.to_thread(began.wait)
        clock.jump("1h")
        await clock.advance(0)
        command = await app.get(payout, "a")
        released.set()
    assert command.state == "in_doubt" and "timeout" in command.reason


async def test_a_weeks_plan_and_a_missed_tick(app):
    said = []

    @app.action
    async def announce(ctx, text: str):
        said.append(f"{clock.now:%a %H:%M} {text}")

    def phase(text, **more):
        return {"name": text, "steps": [{"action": "announce", "args": {"text": text}}], **more}

    phases = [phase("open", until={"after": "2h"}), phase("close")]
    plan = {"name": "sale", "schedule": {"cron": "0 20 * * *"}, "phases": phases}
    async with sandbox(app) as clock:
        clock.jump(MONDAY)
        await app.plans.publish(json.dumps(plan))
        await clock.advance(MONDAY + timedelta(weeks=1))
        days = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
        assert said == [f"{day} {what}" for day in days for what in ("20:00 open", "22:00 close")]
        clock.jump("1d")
        await clock.advance("21h")
        assert said[14:] == ["Tue 20:00 open"]


async def test_each_sandbox_is_empty_and_the_real_ledger_is_left_alone(tmp_path):
    app = semel.App("shop", url=f"sqlite:///{tmp_path}/own.db")
    payout = app.action(name="payout")(lambda ctx: ctx.key)
    await payout.once("real").submit()
    for _ in range(2):
        async with sandbox(app), app:  # as a web app's lifespan would open it
            assert await app.list() == []
            assert await payout.once("a").run() == "a"
    async with app:
        assert [command.key for command in await app.list()] == ["real"]
        with pytest.raises(semel.InvalidInput, match="open on its own ledger"), sandbox(app):
            pass


async def test_the_lifespan_runs_but_no_poller_does(tmp_path):
    def lifespan():
        yield "deps"

    app, polls = semel.App("shop", lifespan=lifespan), []

    class Source(Poller):
        async def poll(self, store):
            polls.append(store)

    @app.inbox("bot", source=Source())
    async def hear(ctx, message): ...

    payout = app.action(name="payout")(lambda ctx: ctx.deps)
    async with sandbox(app, url=f"sqlite:///{tmp_path}/kept.db") as clock:
        assert await payout.once("a").run() == "deps"
        await clock.advance("1m")
    assert not polls and (tmp_path / "kept.db").exists()


async def test_misuse_is_refused_instead_of_hanging(app):
    @app.action
    async def payout(ctx):
        await clock.advance(1)

    with pytest.raises(semel.InvalidInput, match="PostgreSQL keeps its own time"):
        sandbox(app, url="postgresql://db/shop")
    with pytest.raises(semel.InvalidInput, match=r"semel\.App"):
        sandbox("shop")
    async with sandbox(app) as clock:
        for time, said in [("soon", "must be seconds"), (datetime.now(), "zone"), (MONDAY, "back")]:
            with pytest.raises(semel.InvalidInput, match=said):
                await clock.advance(time)
        with pytest.raises(semel.InvalidInput, match="await the async form"):
            clock.advance_sync(1)
        with pytest.raises(semel.InDoubt, match="a handler cannot call it"):
            await payout.once("a").run()
    with pytest.raises(semel.InvalidInput, match="not at work"):
        await clock.advance(1)
