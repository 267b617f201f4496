import asyncio

import semel
from tests.docs.stand_ins import raises, shop
from tests.support.waiting import reaches


async def play(page):
    app, bank = shop(page)
    bank.loses_replies = True
    async with app.open():
        for key in ("listed", "unlisted"):
            with raises(semel.InDoubt):
                await page.payout.once(key).run("A-7", 5)
        page.give(statement={bank.paid[0]: "tr_81"})
        await asyncio.to_thread(page.execute, page.block("statement.get"))
        assert await page.payout.once("listed").run("A-7", 5) == "tr_81"
        assert (await app.get("payout", "unlisted")).state == "in_doubt"

    @page.payout.check  # deployed after the doubt arose
    async def find_payout(ctx, account, cents):
        return semel.Happened("tr_82")

    async with app:
        await reaches(app, "payout", "unlisted", "succeeded")
    assert len(bank.paid) == 2
