"""A person's retry of a step, which the workflows above it must agree with."""

import asyncio
import contextlib

import pytest

import semel
from tests.support.waiting import reaches
from tests.undo.shop import CHARGE, DONE, SHIP, Shop, on_sqlite, reason_of


@pytest.fixture
def shop(app):
    return Shop(app, undo=False)


@pytest.mark.parametrize("in_its_own_words", [False, True])
async def test_retrying_the_step_that_failed_retries_every_workflow_above(
    app, shop, in_its_own_words
):
    @app.workflow
    async def basket(ctx) -> str:
        try:
            return await shop.checkout.once("7").run("7")
        except semel.Failed:
            if in_its_own_words:
                raise semel.Refused("the basket is stuck") from None
            raise

    shop.script["charge"] = [semel.Refused("declined")]
    async with app:
        top = await app.wait((await basket.once("b").submit()).id)
        assert top.state == "failed"
        await app.retry((await app.get(shop.charge, CHARGE)).id, actor="ann")
        done = await app.wait(top.id)
        assert await app.retry(top.id) == done
    assert done.result == "ship-7" and shop.effects == [*DONE, "ship 7"]
    assert any("ann: its step charge" in (line.text or "") for line in done.history)


@on_sqlite
async def test_retrying_another_failed_child_leaves_the_workflow_alone(app, shop):
    @app.workflow
    async def order(ctx) -> None:
        await shop.ship.once("note").submit("note")
        await shop.charge.once("c").run("7")

    shop.script["ship"], shop.script["charge"] = [semel.Refused("no")], [semel.Refused("no")]
    async with app:
        await order.once("7").submit()
        await app.drain()
        await app.retry((await app.get(shop.ship, "note")).id)
        await app.drain()
        assert (await app.get(order, "7")).state == "failed"
    assert shop.effects == ["ship note"]


@pytest.mark.parametrize("then", ["a fallback", "a return"])
@pytest.mark.parametrize("depth", [1, 2])
@on_sqlite
async def test_a_step_that_its_workflow_went_on_without_needs_force(app, shop, then, depth):
    @app.workflow
    async def order(ctx) -> None:
        step = shop.ship.once(SHIP) if depth == 1 else shop.checkout.once("7")
        try:
            await step.run("7")
        except semel.Failed:
            if then == "a fallback":
                await shop.reserve.once("voucher").run("voucher")

    shop.script["ship"] = [semel.Refused("no courier")]
    async with app:
        await order.once("o").run()
        ship = await app.get(shop.ship, SHIP)
        with pytest.raises(semel.Error, match="order 'o' went on without"):
            await app.retry(ship.id)
        assert (await app.command(ship.id)).version == ship.version
        await app.retry(ship.id, force=True)
        await app.drain()
        assert depth == 1 or (await app.get(shop.checkout, "7")).state == "succeeded"
    assert shop.effects.count("ship 7") == 1


@pytest.mark.parametrize("then", ["a signal", "an event"])
async def test_a_fallback_may_be_a_signal_or_an_event(app, shop, then):
    app.event("unshipped")

    @app.workflow
    async def order(ctx) -> None:
        try:
            await shop.ship.once(SHIP).run("7")
        except semel.Failed:
            if then == "a signal":
                await shop.checkout.signal("8", "refund", 5, id=ctx.key)
            else:
                await app.emit("unshipped", key=ctx.key)
            raise

    shop.script["ship"] = [semel.Refused("no courier")]
    async with app:
        failed = await app.wait((await order.once("o").submit()).id)
        with pytest.raises(semel.Error, match="order 'o' went on without"):
            await app.retry((await app.get(shop.ship, SHIP)).id)
        await app.retry(failed.id)
        assert (await app.wait(failed.id)).state == "failed"
    assert shop.effects == []


@pytest.mark.parametrize("then", ["a fallback", "a return", "a failure"])
async def test_a_step_retried_just_after_its_workflow_was_told_is_not_passed(app, shop, then):
    told, go_on = asyncio.Event(), asyncio.Event()

    @app.workflow
    async def order(ctx) -> str:
        try:
            return await shop.ship.once("s").run("7")
        except semel.Failed:
            told.set()
            await go_on.wait()
            if then == "a failure":
                raise
            return await shop.charge.once("r").run("refund") if then == "a fallback" else "none"

    shop.script["ship"] = [semel.Refused("no courier")]
    async with app:
        workflow = await order.once("7").submit()
        await told.wait()
        await app.retry((await app.get(shop.ship, "s")).id)
        go_on.set()
        assert (await app.wait(workflow.id)).result == "ship-7"
    assert shop.effects == ["ship 7"]


@pytest.mark.parametrize("ending", ["cancelled", "failed otherwise"])
async def test_no_fallback_is_taken_for_a_failure_that_later_passes_would_not_hear_of(
    app, shop, ending
):
    told, go_on = asyncio.Event(), asyncio.Event()

    @app.workflow
    async def order(ctx) -> str:
        try:
            return await shop.ship.once("s").run("7")
        except semel.Failed as error:
            told.set()
            await go_on.wait()
            if "no courier" not in str(error):
                raise
            return await shop.charge.once("r").run("refund")

    shop.script["ship"] = [semel.Refused("no courier"), semel.Refused("no such address")]
    async with app:
        workflow = await order.once("7").submit()
        await told.wait()
        if ending == "cancelled":
            await app.pause("ship")
        step = await app.retry((await app.get(shop.ship, "s")).id)
        await (app.cancel(step.id) if ending == "cancelled" else app.wait(step.id))
        go_on.set()
        assert (await app.wait(workflow.id)).state == "failed"
    assert shop.effects == []


async def test_resolve_and_retry_shows_the_workflow_no_failure(app):
    shop, failures = Shop(app), []

    @app.on("failed", "cancelled")
    async def hear(ctx, command) -> None:
        failures.append(command)

    shop.script["charge"] = [ConnectionError()]
    async with app:
        order = await shop.checkout.once("7").submit("7")
        await reason_of(app, order.id, "is in doubt")
        charge = await app.get(shop.charge, CHARGE)
        with pytest.raises(semel.InvalidInput, match="leave out retry"):
            await app.resolve(charge.id, semel.Happened("x"), retry=True)
        await app.resolve(charge.id, semel.DidNotHappen(), retry=True, version=charge.version)
        assert (await app.wait(order.id)).result == "ship-7"
        await app.drain()
    assert shop.effects == [*DONE, "ship 7"] and not failures


@on_sqlite
async def test_resolve_and_retry_does_neither_if_it_cannot_do_both(app, shop):
    shop.script["charge"] = [ConnectionError()]
    async with app:
        order = await shop.checkout.once("7").submit("7")
        charge = await reaches(app, shop.charge, CHARGE, "in_doubt")
        await app.cancel(order.id)
        with pytest.raises(semel.Error, match="was cancelled"):
            await app.resolve(charge.id, semel.DidNotHappen(), retry=True)
        assert (await app.command(charge.id)).state == "in_doubt"


async def test_a_shared_step_takes_along_each_workflow_that_it_failed(app, shop):
    @app.workflow
    async def order(ctx) -> str:
        return await shop.reserve.once("table").run("table")

    shop.script["reserve"] = [semel.Refused("closed")]
    async with app:
        for key in "ab":
            with contextlib.suppress(semel.Failed):
                await order.once(key).run()
        await app.retry((await app.get(shop.reserve, "table")).id)
        assert [await order.once(key).run() for key in "ab"] == ["reserve-table"] * 2
    assert shop.effects == ["reserve table"]


@on_sqlite
@pytest.mark.parametrize("other_asks", ["before", "after"])
async def test_a_correction_does_not_stop_a_step_that_another_workflow_wants(app, shop, other_asks):
    @app.workflow
    async def order(ctx, fails: bool, skips: bool = False) -> None:
        if not skips:
            await shop.reserve.once("table").submit("table")
        if fails:
            raise semel.Refused("a wrong argument")

    async with app:
        await app.pause(shop.reserve)
        first = await app.wait((await order.once("a").submit(True)).id)
        if other_asks == "before":
            await order.once("b").run(False)
        await app.retry(first.id, args={"fails": False, "skips": True})
        await app.wait(first.id)
        await order.once("b").run(False)
        await app.resume(shop.reserve)
        await app.drain()
    assert shop.effects == ["reserve table"]
