import semel
from tests.console.visiting import buttons, operating, text_of
from tests.undo.shop import CHARGE, DONE, UNDONE, Shop


async def test_the_console_shows_approvals_and_failed_undos_and_retries_them(sqlite_url):
    shop = Shop(semel.App("shop", url=sqlite_url), approval=semel.Approval(people=2))
    shop.script["ship"] = [semel.Refused("no courier")]
    shop.script["refund"] = [semel.Refused("account closed")]
    async with operating(shop.app) as operator:
        order = await shop.checkout.once("7").submit("7")
        await shop.app.approve(order.id, actor="bob")
        page = await operator.page("")
        assert "Approved by bob; 1 more person must." in text_of(page)
        assert (await operator.press(buttons(page, "approve")[0], "a")).is_success
        await shop.undone(order)
        assert "Undoing has ended, and did not succeed" in await operator.page(
            f"commands/{order.id}"
        )
        charge = await shop.app.get(shop.charge, CHARGE)
        assert charge.undo in await operator.page(f"commands/{charge.id}")
        page = await operator.page("")
        assert "1 Failed undos" in text_of(page) and "account closed" in page
        assert buttons(page, "dismiss") and not buttons(page, "correct")
        assert (await operator.press(buttons(page, "retry")[0], "b")).is_success
        assert (await shop.undone(order)).state == "succeeded"
        assert "Nothing needs you" in await operator.page("")
    assert shop.effects == DONE + UNDONE[::-1]
