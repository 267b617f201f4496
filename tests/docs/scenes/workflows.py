from types import SimpleNamespace

import semel
from tests.docs.stand_ins import raises, recorder, shop
from tests.support.waiting import eventually


async def play(page):
    app, bank = shop(page)
    calls, booked, alerts = [], [], []

    async def record(key, state, reference):
        booked.append((key, state))

    pager = SimpleNamespace(alert=lambda text, dedupe_key: alerts.append(text))
    page.give(email=recorder(app, "email", calls), books=SimpleNamespace(record=record))
    page.give(pager=pager)
    await page.run("@payout.on", "async def refund", "async def sell")
    async with app:
        await page.run("await refund.once")
        assert page.receipt == "tr_1" and calls == [("email", "refund/order-1042/tell")]
        bank.loses_replies = True
        with raises(semel.InDoubt):
            await page.payout.once("lost").run("A-7", 5)
        await eventually(lambda: booked and alerts)
    assert booked == [("refund/order-1042/pay", "succeeded")]
    assert alerts == ["payout lost: TimeoutError"]

    @app.action
    async def closed(ctx, to: str, text: str) -> None:
        raise semel.Refused("no such mailbox")

    bank.loses_replies = False
    page.give(email=closed)
    async with app:
        with raises(semel.Failed):
            await page.sell.once("sale").run(order="A-8", cents=1)
        assert (await app.get(page.payout, "sell/sale/refund")).state == "succeeded"
