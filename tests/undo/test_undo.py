"""Undoing, with every effect counted at a stand-in target."""

import asyncio
import logging
import threading

import pytest
from pydantic import SecretStr

import semel
from tests.support.waiting import eventually, reaches
from tests.undo.shop import CHARGE, DONE, RESERVE, SHIP, UNDONE, Shop, on_sqlite, reason_of


async def test_a_failed_workflow_is_undone_newest_first_and_is_then_final(app, shop):
    async with app:
        order = await shop.failed_checkout()
        assert (await shop.undone(order)).result == 2
        assert (await app.get(shop.charge, CHARGE)).undo == (await app.get(shop.refund, CHARGE)).id
        for command in (order, await app.get(shop.ship, SHIP)):
            with pytest.raises(semel.Error, match="undoing has begun"):
                await app.retry(command.id, force=True)
        assert (await app.undo(order.id)).state == "succeeded"
        await app.undo((await app.get(shop.charge, CHARGE)).id)
        await app.drain()
    assert shop.effects == DONE + UNDONE


@on_sqlite
async def test_with_nothing_to_undo_a_workflow_can_still_be_retried(app, shop):
    shop.script["reserve"] = [semel.Refused("sold out")]
    async with app:
        order = await app.wait((await shop.checkout.once("7").submit("7")).id)
        assert (order.state, order.undo) == ("failed", None)
        await app.retry(order.id)
        assert (await app.wait(order.id)).result == "ship-7"
    assert shop.effects == [*DONE, "ship 7"]


async def test_a_cancel_without_the_apps_code_waits_for_the_running_step(app, url, shop):
    shop.script["charge"] = [gate := asyncio.Event()]
    async with app, semel.App("shop", url=url).open(work=False) as tool:
        order = await shop.checkout.once("7").submit("7")
        await reaches(app, shop.charge, CHARGE, "running")
        await reason_of(app, (await tool.cancel(order.id)).undo, "waits for charge")
        assert shop.effects == ["reserve 7"]
        gate.set()
        assert (await shop.undone(order)).state == "succeeded"
    assert shop.effects == DONE + UNDONE


@pytest.mark.parametrize("happened", [True, False])
async def test_undoing_waits_for_a_doubt(app, shop, happened):
    shop.script["charge"] = ["lose the answer" if happened else ConnectionError()]
    async with app:
        order = await shop.checkout.once("7").submit("7")
        charge = await reaches(app, shop.charge, CHARGE, "in_doubt")
        await reason_of(app, (await app.cancel(order.id)).undo, "which is in doubt")
        assert "release reserve-7" not in shop.effects
        await app.resolve(
            charge.id, semel.Happened("charge-7") if happened else semel.DidNotHappen()
        )
        await shop.undone(order)
    assert shop.effects == (DONE + UNDONE if happened else ["reserve 7", "release reserve-7"])


@pytest.mark.parametrize("reserves_first", [True, False])
async def test_an_effect_that_lands_after_it_was_ruled_out_is_undone(app, shop, reserves_first):
    gate = threading.Event()

    @app.action(timeout=0.05)
    def slow(ctx) -> str:
        gate.wait(30)
        shop.effects.append("slow")
        return "s"

    @slow.undo
    def take_back(ctx, command) -> None:
        shop.effects.append(f"take back {command.result}")

    @app.workflow(undo=True)
    async def order(ctx) -> None:
        if reserves_first:
            await shop.reserve.once(ctx.child_key("reserve")).run("7")
        await slow.once("late").run()

    async with app:
        workflow = await order.once("7").submit()
        await app.resolve((await reaches(app, slow, "late", "in_doubt")).id, semel.DidNotHappen())
        await reaches(app, order, "7", "failed")
        if reserves_first:
            await shop.undone(workflow)
        gate.set()
        await reaches(app, take_back, "late", "succeeded")
        assert (await app.get(slow, "late")).conflict
        with pytest.raises(semel.Error, match="undoing has begun"):
            await app.retry(workflow.id)
    earlier = ["reserve 7", "release reserve-7"] if reserves_first else []
    assert shop.effects == [*earlier, "slow", "take back s"]


@pytest.mark.parametrize("retried", ["the undo", "the undoing"])
async def test_a_failed_undo_is_heard_of_and_the_older_go_on(app, shop, retried):
    shop.script["refund"] = [semel.Refused("account closed")]
    heard = []

    @shop.refund.on("failed")
    async def page(ctx, command) -> None:
        heard.append(command.reason)

    async with app:
        undoing = await shop.undone(await shop.failed_checkout())
        assert undoing.state == "failed" and "1 of 2 effects" in undoing.reason
        assert shop.effects == [*DONE, "release reserve-7"]
        assert await eventually(lambda: heard) == ["account closed"]
        refund = await app.get(shop.refund, CHARGE)
        with pytest.raises(semel.Error, match="cannot be corrected"):
            await app.retry(refund.id, args={"command": undoing.id})
        await app.retry(refund.id if retried == "the undo" else undoing.id)
        assert (await app.wait(undoing.id)).result == 2
    assert shop.effects == DONE + UNDONE[::-1]


@on_sqlite
async def test_an_undo_in_doubt_is_settled_by_its_check_and_never_repeated(app, shop):
    shop.script["refund"] = ["lose the answer"]
    may_answer = asyncio.Event()

    @shop.refund.check
    async def look(ctx, charged):
        await may_answer.wait()
        return semel.Happened(f"found {charged.result}")

    async with app:
        order = await shop.failed_checkout()
        await reaches(app, shop.release, RESERVE, "succeeded")
        assert (await app.get(shop.refund, CHARGE)).state == "in_doubt"
        may_answer.set()
        assert (await shop.undone(order)).state == "succeeded"
        assert (await app.get(shop.refund, CHARGE)).result == "found charge-7"
    assert shop.effects == DONE + UNDONE


@on_sqlite
async def test_a_held_undo_keeps_the_order_even_if_the_next_is_cancelled(app):
    shop = Shop(app)

    @shop.ship.undo(approval=semel.Approval())
    async def recall(ctx, shipped) -> None:
        shop.effects.append("recall")

    async with app:
        await shop.checkout.once("7").run("7")
        undoing = await app.undo((await app.get(shop.checkout, "7")).id, actor="ann")
        held = await reaches(app, recall, SHIP, "held")
        await app.cancel((await app.get(shop.refund, CHARGE)).id)
        await app.drain()
        assert shop.effects == [*DONE, "ship 7"]
        await app.approve(held.id, actor="bob")
        assert "(cancelled)" in (await app.wait(undoing.id)).reason
    assert shop.effects == [*DONE, "ship 7", "recall", "release reserve-7"]


@pytest.mark.parametrize("inner_undoes", [True, False])
async def test_nested_workflows_are_undone_once_and_in_order(app, inner_undoes):
    shop = Shop(app, undo=inner_undoes)

    @app.workflow(undo=True)
    async def basket(ctx) -> None:
        await shop.checkout.once("6").run("6")
        shop.script["ship"] = [semel.Refused("no courier")]
        await shop.checkout.once("7").run("7")

    async with app:
        assert (await shop.undone(await basket.once("b").submit())).result == 4
    assert shop.effects[5:] == [*UNDONE, "refund charge-6", "release reserve-6"]


async def test_a_workflow_is_not_retried_over_a_step_that_was_undone(app, shop):
    @app.workflow
    async def basket(ctx) -> None:
        await shop.charge.once("fee").run("fee")
        await shop.ship.once("gift").run("gift")

    shop.script["ship"] = [gate := asyncio.Event(), semel.Refused("no")]
    async with app:
        workflow = await basket.once("b").submit()
        await reaches(app, shop.ship, "gift", "running")
        fee = await app.get(shop.charge, "fee")
        with pytest.raises(semel.Error, match="relies on it"):
            await app.undo(fee.id)
        await app.cancel(workflow.id)
        gate.set()

        @app.workflow
        async def other(ctx) -> None:
            await shop.charge.once("fee 2").run("fee 2")
            await shop.ship.once("gift 2").run("gift 2")

        workflow = await app.wait((await other.once("o").submit()).id)
        await app.wait((await app.undo((await app.get(shop.charge, "fee 2")).id)).id)
        for command in (workflow, await app.get(shop.ship, "gift 2")):
            with pytest.raises(semel.Error, match="whose undoing has begun"):
                await app.retry(command.id)
    assert shop.effects[-2:] == ["charge fee 2", "refund charge-fee 2"]


async def test_a_shared_step_stands_until_its_last_workflow_is_undone(app, shop):
    @app.workflow(undo=True)
    async def order(ctx) -> None:
        await shop.charge.once("theirs").run("theirs")
        await shop.reserve.once("table").run("table")
        await shop.ship.once(ctx.child_key("ship"), delay="1d").run("never")

    async with app:
        await shop.charge.once("theirs").run("theirs")
        orders = []
        for key in "ab":
            orders.append(await order.once(key).submit())
            await reaches(app, shop.ship, f"order/{key}/ship", "pending")
        await shop.undone(await app.cancel(orders[0].id))
        assert shop.effects == ["charge theirs", "reserve table"]
        await shop.undone(await app.cancel(orders[1].id))
        with pytest.raises(semel.Failed, match="no longer stands"):
            await order.once("c").run()
        await app.drain()
    assert shop.effects == ["charge theirs", "reserve table", "release reserve-table"]


async def test_the_next_in_the_lane_waits_for_the_undos(app, shop):
    shop.script["refund"] = [gate := asyncio.Event()]
    shop.script["ship"] = [semel.Refused("no courier")]
    async with app:
        await shop.checkout.once("7", lane="ann").submit("7")
        following = await shop.checkout.once("8", lane="ann").submit("8")
        await reaches(app, shop.refund, CHARGE, "running")
        assert not (await app.command(following.id)).attempts
        gate.set()
        await app.wait(following.id)
    assert shop.effects == [*DONE, *UNDONE, "reserve 8", "charge 8", "ship 8"]


@on_sqlite
async def test_an_undoing_ends_and_frees_its_lane_in_an_app_that_declares_no_undo(app):
    @app.workflow
    async def inner(ctx) -> None:
        await asyncio.Event().wait()

    @app.workflow(undo=True)
    async def order(ctx, nested: bool) -> None:
        if nested:
            await inner.once("inner").run()

    async with app:
        first = await order.once("7", lane="ann").submit(True)
        await reaches(app, inner, "inner", "running")
        undoing = (await app.cancel(first.id)).undo
        assert (await app.wait(undoing, timeout=30)).result == 0
        await order.once("8", lane="ann", wait=30).run(False)


@on_sqlite
async def test_a_pass_that_returns_after_its_cancel_does_not_succeed(app, shop):
    waiting = asyncio.Event()

    @app.workflow(undo=True)
    async def order(ctx) -> str:
        await shop.charge.once("c").run("7")
        try:
            waiting.set()
            await asyncio.sleep(60)
        except asyncio.CancelledError:
            return "all is well"

    async with app:
        workflow = await order.once("7").submit()
        await waiting.wait()
        await shop.undone(await app.cancel(workflow.id))
        assert (await app.command(workflow.id)).state == "cancelled"
    assert shop.effects == ["charge 7", "refund charge-7"]


@on_sqlite
async def test_an_undo_waits_for_a_missing_result(app, shop):
    shop.script["charge"] = ["lose the answer"]
    async with app:
        order = await shop.checkout.once("7").submit("7")
        charge = await reaches(app, shop.charge, CHARGE, "in_doubt")
        await app.cancel(order.id)
        await app.resolve(charge.id, semel.Happened())
        refund = await reaches(app, shop.refund, CHARGE, "failed")
        assert "has no result" in refund.reason
        await shop.undone(order)
        await app.resolve(charge.id, semel.Happened("charge-7"))
        await app.retry(refund.id)
        assert (await shop.undone(order)).state == "succeeded"
    assert shop.effects == DONE + UNDONE[::-1]


@on_sqlite
async def test_an_undos_error_does_not_show_its_commands_secrets(app, caplog):
    @app.action
    async def charge(ctx, card: SecretStr) -> SecretStr:
        return SecretStr("receipt-8841")

    @charge.undo
    async def refund(ctx, charged) -> None:
        card, receipt = charged.args["card"], charged.result
        raise ValueError(f"{card.get_secret_value()} {receipt.get_secret_value()}")

    async with app:
        await charge.once("c").run(SecretStr("4111-1111"))
        with caplog.at_level(logging.INFO):
            await app.undo((await app.get(charge, "c")).id)
            doubt = await reaches(app, refund, "c", "in_doubt")
    assert doubt.reason == "ValueError: ********** **********"
    assert "4111" not in caplog.text + str(doubt.args) and "8841" not in caplog.text


@on_sqlite
async def test_what_cannot_be_undone_is_refused_with_the_cause(app, shop):
    shop.script["charge"] = [semel.Refused("no"), ConnectionError()]
    async with app:
        for action, key, cause in (
            (shop.charge, "a", "did not happen"),
            (shop.charge, "b", "resolve it first"),
            (shop.ship, "c", "declares no undo"),
        ):
            command = await app.wait((await action.once(key).submit(key)).id)
            with pytest.raises(semel.Error, match=cause):
                await app.undo(command.id)
        (forged,) = await app.submit_many(shop.refund, {"x": {"command": command.id}})
        assert "use app.undo" in (await app.wait(forged.id)).reason
    assert shop.effects == ["ship c"]


def test_wrong_declarations_are_refused(sqlite_url):
    shop = Shop(semel.App("shop", url=sqlite_url))

    def fine(ctx, command): ...

    for declare, cause in (
        (lambda: shop.charge.undo(fine), "has an undo already"),
        (lambda: shop.checkout.undo(fine), "is a workflow"),
        (lambda: shop.refund.undo(fine), "is an undo"),
        (lambda: shop.ship.undo(lambda ctx: None), r"must take \(ctx, command\)"),
        (lambda: shop.ship.undo(doubt="ignore")(fine), "no option 'doubt'"),
        (lambda: shop.ship.undo(timeuot=3)(fine), "did you mean 'timeout'"),
        (lambda: shop.app.workflow(undo="yes")(fine), "undo must be True or False"),
        (lambda: shop.app.action(undo=True)(fine), "no option 'undo'"),
        (lambda: shop.refund.once("k"), "app.undo"),
    ):
        with pytest.raises((semel.InvalidInput, TypeError), match=cause):
            declare()
    assert shop.ship.undo(fine).handler is fine


async def test_a_held_child_workflow_cannot_act_after_its_workflow_has_failed(app, shop):
    @app.workflow(approval=True)
    async def review(ctx) -> None:
        await shop.charge.once(ctx.child_key("charge")).run("7")

    @app.workflow(undo=True)
    async def sale(ctx) -> None:
        await review.once(ctx.child_key("review")).submit()
        raise semel.Refused("sold out")

    async with app:
        await app.wait((await sale.once("7").submit()).id)
        await app.drain()
        assert [command.state for command in await app.list(action="review")] == ["cancelled"]
