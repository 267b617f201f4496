"""A limit holds across the actions that name it and across workers, and holds back nothing else."""

import asyncio
import contextlib
from collections import Counter

import pytest

import semel
from semel.testing import sandbox
from tests.support.waiting import eventually, reaches


def sellers(*names, each=1):
    return {f"{name}{n}": {"seller": name} for name in names for n in range(each)}


async def starts(app, since):
    """When each command's attempts began, in seconds."""
    commands = await app.list(limit=1000)
    return {c.key: (a.began_at - since).total_seconds() for c in commands for a in c.attempts}


async def test_workers_that_serve_different_actions_share_a_limit_and_each_values(url):
    inside, peaks, gate = Counter(), Counter(), asyncio.Event()

    async def call(ctx, seller: str) -> None:
        for name in (seller, "all"):
            inside[name] += 1
            peaks[name] = max(peaks[name], inside[name])
        await gate.wait()
        await asyncio.sleep(0.002)
        inside.subtract([seller, "all"])

    actions = []
    async with contextlib.AsyncExitStack() as stack:
        for name in ("pay", "refund"):
            app = semel.App("shop", url=url)
            limits = [
                app.limit("bank", concurrency=5),
                app.limit("one", concurrency=2, per="seller"),
            ]
            actions.append(app.action(name=name, limits=limits)(call))
            await stack.enter_async_context(app)
        keys = sellers(*"abcd", each=5).items()
        calls = asyncio.gather(*(a.once(k).run(**args) for k, args in keys for a in actions))
        await eventually(lambda: inside["all"] == 5)
        gate.set()
        await calls
    assert (peaks.pop("all"), max(peaks.values())) == (5, 2)


async def test_actions_take_turns_at_a_shared_rate(shop):
    bank, order = shop.limit("bank", rate="1/s"), []
    for name in ("pay", "refund"):
        shop.action(name=name, limits=[bank])(lambda ctx, seller: order.append(seller))
    async with sandbox(shop) as clock:
        start = clock.now
        await shop.pause("pay")
        await shop.submit_many("pay", sellers("p", each=4))
        await shop.submit_many("refund", sellers("r", each=4))
        await shop.resume("pay")
        await clock.advance(10)
        assert sorted((await starts(shop, start)).values()) == list(range(8))
    assert "".join(order) in ("prprprpr", "rprprprp")


async def test_each_value_has_its_own_rate_and_keeps_its_order(shop):
    seller = shop.limit("seller", rate="2/10s", per="seller")
    pay = shop.action(name="pay", limits=[seller])(lambda ctx, seller: None)
    async with sandbox(shop) as clock:
        start = clock.now
        await shop.submit_many(pay, sellers("a", each=5) | sellers("b", each=3))
        await clock.advance(5)
        await shop.submit_many(pay, {"late": {"seller": "a"}, "c0": {"seller": "c"}})
        await clock.advance(60)
        assert await starts(shop, start) == {
            "a0": 0,
            "a1": 0,
            "a2": 10,
            "a3": 10,
            "a4": 20,
            "late": 20,
            "b0": 0,
            "b1": 0,
            "b2": 10,
            "c0": 5,
        }


@pytest.mark.parametrize("numbers", [{"rate": "1/h"}, {"concurrency": 1}])
async def test_a_busy_value_does_not_block_the_others(app, numbers):
    gate, paid = asyncio.Event(), []

    @app.action(limits=[app.limit("seller", per="seller", **numbers)])
    async def pay(ctx, seller: str) -> None:
        paid.append(ctx.key)
        if seller == "busy":
            await gate.wait()

    async with app:
        await app.submit_many(pay, sellers("busy", each=2_100))
        await pay.once("quiet").run(seller="quiet")
        assert paid == ["busy0", "quiet"]
        await app.pause(pay)
        gate.set()


async def test_a_held_back_command_can_be_cancelled_or_corrected_and_outlives_its_limit(url):
    paid = []

    def version(**numbers):
        app = semel.App("shop", url=url)
        limits = [app.limit("seller", per="seller", **numbers)] if numbers else []
        app.action(name="pay", limits=limits)(lambda ctx, seller: paid.append(ctx.key))
        return app

    async with version(rate="1/d") as app:
        _, cancelled, corrected, _ = await app.submit_many("pay", sellers("a", each=4))
        await app.wait((await app.submit_many("pay", sellers("b")))[0].id)
        await app.cancel(cancelled.id)
        await app.retry(corrected.id, args={"seller": "c"})
        await app.wait(corrected.id)
    assert sorted(paid) == ["a0", "a2", "b0"]
    async with version() as app:
        await app.drain()
    assert paid[3:] == ["a3"]


async def test_checks_count_against_a_shared_limit_of_their_value(shop):
    seller, calls = shop.limit("seller", rate="1/m", per="seller"), []

    @shop.action(limits=[seller])
    async def pay(ctx, seller: str) -> None:
        calls.append((seller, (clock.now - start).total_seconds()))
        raise ConnectionError

    @pay.check
    async def paid(ctx, seller: str):
        calls.append((seller, (clock.now - start).total_seconds()))
        return semel.Happened()

    async with sandbox(shop) as clock:
        start = clock.now
        await shop.submit_many(pay, sellers("a", each=2) | sellers("b"))
        await clock.advance("1h")
    assert sorted(calls) == [("a", 0), ("a", 60), ("a", 120), ("a", 180), ("b", 0), ("b", 60)]


async def test_a_rate_outlives_a_rename(url):
    async def post(ctx) -> None: ...

    for options in ({"name": "post"}, {"name": "send", "renamed_from": "post"}):
        app = semel.App("shop", url=url)
        action, other = app.action(rate="1/h", **options)(post), app.action(name="other")(post)
        async with app:
            await action.once(options["name"]).submit()
            await reaches(app, action, "post", "succeeded")
            await app.wait((await other.once(options["name"]).submit()).id)
            states = [command.state for command in await app.list(action=action)]
    assert states == ["succeeded", "pending"]


def test_a_limit_that_cannot_work_is_refused(shop):
    seller = shop.limit("seller", rate="1/s", per="seller")
    with pytest.raises(semel.InvalidInput, match="needs a rate, a concurrency or both"):
        shop.limit("bank")
    with pytest.raises(semel.InvalidInput, match="'seller' is already declared"):
        shop.limit("seller", rate="2/s")
    with pytest.raises(semel.InvalidInput, match="no argument 'seller'; did you mean 'sellers'"):
        shop.action(name="pay", limits=[seller])(lambda ctx, sellers: None)
    with pytest.raises(semel.InvalidInput, match="pay: limits must"):
        shop.action(name="pay", limits=["seller"])(lambda ctx, seller: None)
