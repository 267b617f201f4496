"""Undoing, with every effect counted at a stand-in target."""

import asyncio

import pytest

import semel
from tests.support.waiting import eventually, reaches
from tests.undo.shop import Shop

CHARGE, RESERVE, SHIP = (f"checkout/7/{name}" for name in ("charge", "reserve", "ship"))
DONE = ["reserve 7", "charge 7"]
UNDONE = ["refund charge-7", "release reserve-7"]


@pytest.fixture
def shop(app):
    return Shop(app)


async def failed_checkout(shop):
    shop.script["ship"] = [semel.Refused("no courier")]
    with pytest.raises(semel.Failed, match="is being undone") as failure:
        await shop.checkout.once("7").run("7")
    return failure.value.command


async def test_a_failed_workflow_is_undone_newest_first_and_is_then_final(app, shop):
    async with app:
        order = await failed_checkout(shop)
        assert (await shop.undone(order)).result == 2
        assert (await app.get(shop.charge, CHARGE)).undo == (await app.get(shop.refund, CHARGE)).id
        for command in (order, await app.get(shop.ship, SHIP)):
            with pytest.raises(semel.Error, match="undoing"):
                await app.retry(command.id, force=True)
        assert (await app.undo(order.id)).state == "succeeded"
        await app.drain()
    assert shop.effects == DONE + UNDONE


async def test_a_cancel_without_the_apps_code_waits_for_the_running_step(app, url, shop):
    shop.script["charge"] = [gate := asyncio.Event()]
    async with app, semel.App("shop", url=url).open(work=False) as tool:
        order = await shop.checkout.once("7").submit("7")
        await reaches(app, shop.charge, CHARGE, "running")
        await tool.cancel(order.id)
        undoing = (await tool.command(order.id)).undo

        async def is_waiting():
            return "charge" in ((await app.command(undoing)).reason or "")

        await eventually(is_waiting)
        assert shop.effects == ["reserve 7"]
        gate.set()
        assert (await shop.undone(order)).state == "succeeded"
    assert shop.effects == DONE + UNDONE
