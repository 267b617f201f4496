"""Sleeps, signals and remembered values give every pass the same answer."""

import asyncio
import itertools
import threading
import time
from datetime import timedelta

import pytest
from pydantic import BaseModel

import semel
from semel.testing import context, sandbox
from tests.support.waiting import eventually
from tests.workflows.support import sandboxed


class Payment(BaseModel):
    cents: int


def collecting(app, count, **options):
    @app.workflow
    async def collect(ctx) -> list:
        return [await ctx.receive("n", **options) for _ in range(count)]

    return collect


@sandboxed
async def test_a_sleeping_workflow_is_a_row_and_its_timer_outlasts_a_restart(app, bank):
    @app.workflow(max_attempts=1)
    async def slow(ctx) -> None:
        await bank.step(ctx, "before")
        await ctx.sleep("cool-off", "1h")
        await bank.step(ctx, "after")

    async with sandbox(app) as clock:
        await slow.once("k").submit()
        await clock.advance("30m")
        asleep = await app.get(slow, "k")
        end = (clock.now + timedelta(minutes=30)).strftime("%Y-%m-%d %H:%M:%S")
        assert (asleep.state, asleep.reason) == (
            "pending",
            f"Sleeping in 'cool-off' until {end} UTC.",
        )
        await app.retry(asleep.id)  # which makes a pass, but does not cut the sleep short
        await clock.advance("29m59s")
        assert bank.done == ["before"]
        await clock.advance(1)
        assert (await app.get(slow, "k")).state == "succeeded"
    assert bank.done == ["before", "after"]


@sandboxed
async def test_a_sleep_until_a_date_keeps_the_date_of_its_first_pass(app):
    woke = []

    async with sandbox(app) as clock:
        start = clock.now

        @app.workflow
        async def daily(ctx) -> None:
            for _ in range(3):
                await ctx.sleep("day", clock.now + timedelta(days=1))
            woke.append(clock.now)

        await daily.once("k").run()
    assert woke == [start + timedelta(days=3)]


async def test_signals_come_in_order_and_before_the_workflow_and_an_id_counts_once(app):
    collect = collecting(app, 3)
    async with app:
        assert await collect.signal("k", "n", 1, id="a") is True
        assert await collect.signal("k", "n", 1, id="a") is False
        await collect.signal("k", "other", "not this")
        await collect.signal("another key", "n", "nor this")
        command = await collect.once("k").submit()
        await app.drain()
        assert (await app.command(command.id)).reason == "Waiting for the signal 'n'."
        assert await collect.signal("k", "n", 1, id="a") is False  # also once it was received
        with pytest.raises(semel.KeyConflict, match="different value"):
            await collect.signal("k", "n", 9, id="a")
        await asyncio.gather(collect.signal("k", "n", 2), collect.signal("k", "n", 2))
        assert (await app.wait(command.id)).result == [1, 2, 2]


@sandboxed
async def test_a_timeout_is_an_answer_and_a_late_signal_goes_to_the_next_receive(app):
    collect = collecting(app, 3, timeout="1d")
    async with sandbox(app) as clock:
        command = await collect.once("k").submit()
        await clock.advance(0)
        await app.pause(collect)  # so that no pass sees the timeout before the signal comes
        await clock.advance("25h")
        await collect.signal("k", "n", "late")
        await app.resume(collect)
        await clock.advance("1h")
        await app.pause(collect)
        await collect.signal("k", "n", "in time")
        await clock.advance("9d")
        await app.resume(collect)
        assert (await app.wait(command.id)).result == [None, "late", "in time"]


async def test_a_signal_that_does_not_fit_is_passed_over_and_says_why(app):
    @app.workflow
    async def pay(ctx) -> int:
        return (await ctx.receive("paid", Payment)).cents

    async with app:
        command = await pay.once("k").submit()
        await pay.signal("k", "paid", {"cents": "many"}, id="bad")
        await app.drain()
        reason = (await app.command(command.id)).reason
        assert "'bad' was passed over" in reason and "cents" in reason
        await pay.signal("k", "paid", {"cents": 5})
        assert (await app.wait(command.id)).result == 5


@sandboxed
async def test_a_remembered_value_is_made_once(app, bank):
    numbers = itertools.count()

    async def later():
        return next(numbers)

    @app.workflow
    async def label(ctx) -> list[int]:
        made = [await ctx.remember("n", lambda: next(numbers)), await ctx.remember("n", later)]
        await bank.step(ctx, str(made), "print")
        await ctx.sleep("dry", 60)
        return made

    async with sandbox(app):
        assert await label.once("k").run() == [0, 1]
    assert (bank.done, next(numbers)) == (["[0, 1]"], 2)


@sandboxed
async def test_a_plain_def_workflow_has_the_sync_forms(app, bank):
    threads = set()

    @app.workflow
    def order(ctx) -> list:
        own = threading.get_ident()
        threads.add(own)
        here = ctx.remember_sync("here", lambda: threading.get_ident() == own)
        bank.act.once(ctx.child_key("a")).run_sync(what="a")
        ctx.sleep_sync("nap", "1h")
        bank.act.once(ctx.child_key("b")).submit_sync(what="b")
        app.sync.submit_many(bank.act, {ctx.child_key("c"): {"what": "c"}})
        try:
            return [here, ctx.receive_sync("paid", Payment).cents]
        except Exception:  # parking is not one
            return ["caught"]

    async with sandbox(app) as clock:
        command = await order.once("k").submit()
        await clock.advance("2h")
        await asyncio.to_thread(order.signal_sync, "k", "paid", Payment(cents=7))
        assert (await app.wait(command.id)).result == [True, 7]
        assert len(await app.list(parent=command.id)) == 3
    assert sorted(bank.done) == ["a", "b", "c"]
    assert threading.get_ident() not in threads


async def test_a_plain_def_workflow_that_waits_for_a_child_is_cancelled_and_stops(app, bank):
    ended = []

    @app.workflow
    def waits(ctx) -> None:
        try:
            bank.act.once(ctx.child_key("a"), delay=30).run_sync(what="a")
        finally:
            ended.append(True)

    async with app:
        command = await waits.once("k").submit()
        await eventually(lambda: app.list(parent=command.id))
        await app.cancel(command.id)
        assert (await app.wait(command.id)).state == "cancelled"
    assert (ended, bank.done) == ([True], [])


@sandboxed
async def test_a_branch_that_waits_holds_up_no_other(app, bank):
    @app.workflow
    async def both(ctx) -> None:
        async def steps():
            for what in "abc":
                await bank.step(ctx, what)
                await ctx.sleep("between", "1m")

        async def remind():
            await ctx.sleep("reminder", "90s")
            await bank.step(ctx, "remind")

        await asyncio.gather(ctx.receive("go"), remind(), steps())

    async with sandbox(app) as clock:
        command = await both.once("k").submit()
        await clock.advance("1h")
        assert bank.done == ["a", "b", "remind", "c"]
        await both.signal("k", "go")
        assert (await app.wait(command.id)).state == "succeeded"


async def test_a_signal_reaches_a_pass_that_is_busy_in_another_branch(app, bank):
    gate = bank.gates["slow"] = asyncio.Event()

    @app.workflow
    async def both(ctx) -> None:
        async def listen():
            await ctx.receive("go")
            gate.set()

        await asyncio.gather(bank.step(ctx, "slow"), listen())

    async with app:
        command = await both.once("k").submit()
        await eventually(lambda: app.list(parent=command.id))
        await both.signal("k", "go")
        assert (await app.wait(command.id)).state == "succeeded"


@pytest.mark.parametrize("cancels", [True, False])
@sandboxed
async def test_a_race_has_the_same_winner_in_every_pass(app, cancels):
    winners = []

    @app.workflow
    async def decide(ctx) -> None:
        tasks = {asyncio.create_task(ctx.receive(name)): name for name in ("yes", "no")}
        done, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        winners.append([tasks[task] for task in done])
        for task in pending if cancels else ():
            task.cancel()
        for _ in range(2):
            await ctx.sleep("on", "1h")

    async with sandbox(app) as clock:
        command = await decide.once("k").submit()
        await decide.signal("k", "no")
        await clock.advance("1m")
        await decide.signal("k", "yes")
        await app.wait(command.id)
    assert len(winners) >= 3 and all(names == ["no"] for names in winners)


@sandboxed
async def test_a_retry_keeps_every_answer_and_a_correction_restarts_an_open_timer(app, bank):
    bank.errors["ship"] = semel.Refused("closed")
    seen = []

    @app.workflow
    async def order(ctx, hours: int) -> None:
        seen.append(await ctx.receive("paid", timeout="1m"))
        await bank.step(ctx, "ship")
        await ctx.sleep("cool-off", hours * 3600)

    async with sandbox(app) as clock:
        command = await order.once("k").submit(hours=100)
        assert (await app.wait(command.id)).state == "failed"
        await order.signal("k", "paid", "too late")
        bank.errors.clear()
        await app.retry(command.id)
        await clock.advance("1m")
        await app.retry(command.id, args={"hours": 1})
        await clock.advance("1h")
        assert (await app.command(command.id)).state == "succeeded"
    assert set(seen) == {None} and bank.done == ["ship"]


@sandboxed
async def test_a_cancelled_workflow_never_wakes(app, bank):
    @app.workflow
    async def order(ctx) -> None:
        await ctx.receive("paid", timeout="1h")
        await bank.step(ctx, "ship")

    async with sandbox(app) as clock:
        command = await order.once("k").submit()
        await clock.advance("1m")
        await app.cancel(command.id)
        await order.signal("k", "paid")
        await clock.advance("1d")
        assert (await app.command(command.id)).state == "cancelled"
    assert bank.done == []


@sandboxed
async def test_one_workflow_signals_another_once_however_many_passes_it_makes(app):
    collect = collecting(app, 2, timeout="1d")

    @app.workflow
    async def teller(ctx, with_id: bool) -> None:
        await collect.signal("k", "n", 1, id=ctx.child_key("tell") if with_id else None)
        await ctx.sleep("nap", 1)

    async with sandbox(app):
        await teller.once("a").run(with_id=True)
        with pytest.raises(semel.Failed, match="every pass"):
            await teller.once("b").run(with_id=False)
        assert await collect.once("k").run() == [1, None]


async def test_misuse_is_refused_by_name(sqlite_url):
    app = semel.App("shop", url=sqlite_url)

    @app.action(refuse_on=semel.InvalidInput)
    async def plain(ctx) -> None:
        await ctx.sleep("nap", 1)

    calls = {
        "no time zone": lambda ctx: ctx.sleep("a", ctx.deadline.replace(tzinfo=None)),
        "must be text": lambda ctx: ctx.sleep(5, 5),
        "timeout of the receive 'a'": lambda ctx: ctx.receive("a", timeout="soon"),
        "takes a function": lambda ctx: ctx.remember("a", 5),
        "remembered value 'a'.*lock": lambda ctx: ctx.remember("a", threading.Lock),
        "would block": lambda ctx: ctx.sleep_sync("a", 1),
    }

    @app.workflow
    async def misuse(ctx, case: str) -> None:
        await calls[case](ctx)

    async with app:
        with pytest.raises(semel.Failed, match=r"ctx\.sleep is for workflows"):
            await plain.once("k").run()
        with pytest.raises(semel.InvalidInput, match="not a workflow"):
            await plain.signal("k", "paid")
        for case in calls:
            with pytest.raises(semel.Failed, match=case):
                await misuse.once(case).run(case=case)


async def test_a_module_declares_workflows(app):
    module = semel.Module("billing")

    @module.action
    async def charge(ctx, cents: int) -> int:
        return cents

    @module.workflow
    async def invoice(ctx) -> int:
        return await charge.once(ctx.child_key("charge")).run(await ctx.receive("cents", int))

    app.include(module)
    async with app:
        await invoice.signal("k", "cents", 5)
        assert await invoice.once("k").run() == 5
        assert [c.action for c in await app.list()] == ["billing.invoice", "billing.charge"]


async def test_timers_and_remembered_values_by_the_real_clock(app, bank):
    numbers = itertools.count()

    @app.workflow
    async def brief(ctx) -> list:
        first = await ctx.remember("n", lambda: next(numbers))
        await asyncio.gather(ctx.sleep("a", 0.05), ctx.sleep("b", 0.01))
        missed = await ctx.receive("never", timeout=0.05)
        await bank.step(ctx, "after")
        await ctx.sleep("c", 0.05)
        return [first, missed]

    async with app:
        assert await brief.once("k").run() == [0, None]
        command = await app.get(brief, "k")
    assert command.finished_at - command.created_at >= timedelta(seconds=0.15)
    assert bank.done == ["after"]


def test_a_context_without_a_ledger_gives_a_workflow_its_signals_and_version():
    app = semel.App("shop")

    @app.workflow(version=2)
    def order(ctx) -> list:
        ctx.sleep_sync("nap", "1d")
        paid, late = ctx.receive_sync("paid", Payment), ctx.receive_sync("paid", timeout="1h")
        return [ctx.version, paid.cents, late, ctx.remember_sync("n", lambda: (1,))]

    paid = {"paid": [{"cents": "5"}]}
    assert order.handler(context(order, signals=paid)) == [2, 5, None, (1,)]
    assert order.handler(context(order, signals=paid, version=1))[0] == 1
    with pytest.raises(semel.InvalidInput, match="give it the signal 'paid'"):
        order.handler(context(order))


async def _by_gather(*branches):
    await asyncio.gather(*branches)


async def _by_wait(*branches):
    await asyncio.wait([asyncio.create_task(branch) for branch in branches])


async def _by_task_group(*branches):
    async with asyncio.TaskGroup() as group:
        for branch in branches:
            group.create_task(branch)


@sandboxed
@pytest.mark.parametrize("join", [_by_gather, _by_wait, _by_task_group])
async def test_a_branch_in_a_slow_read_is_not_cut_off_and_then_the_pass_is_parked(app, bank, join):
    @app.workflow
    async def both(ctx) -> None:
        turn = asyncio.Lock()

        async def slow():
            await asyncio.to_thread(time.sleep, 0.1)  # five times as long as a pass idles here
            await bank.step(ctx, "after the read")

        async def listen():
            async with turn:
                await ctx.receive("go")

        await join(listen(), join(slow(), listen()))

    async with app:
        command = await both.once("k").submit()
        await app.drain()
        assert (await app.command(command.id)).reason == "Waiting for the signal 'go'."
    assert bank.done == ["after the read"]
