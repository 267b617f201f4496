import uuid
from types import SimpleNamespace

import pydantic

import semel
from semel.testing import sandbox
from tests.docs.stand_ins import Bank, raises
from tests.support.waiting import eventually


async def play(page):
    bank = Bank()
    calls, booked, alerts = [], [], []

    async def record(key, state, reference):
        booked.append((key, state))

    async def send(to, text):
        calls.append(text)

    pager = SimpleNamespace(alert=lambda text, dedupe_key: alerts.append(text))
    page.give(bank=bank, mailer=SimpleNamespace(send=send), books=SimpleNamespace(record=record))
    page.give(pager=pager)
    await page.run("async def refund", "@payout.on", "async def sell")
    app = page.app
    await page.main()
    assert calls == ["Refunded: tr_1"]
    async with app:
        bank.loses_replies = True
        with raises(semel.InDoubt):
            await page.payout.once("lost").run("A-7", 5)
        await eventually(lambda: booked and alerts)
    assert booked == [("refund/order-1042/pay", "succeeded")]
    assert alerts == ["payout lost: TimeoutError"]

    bank.loses_replies = False
    page.give(pydantic=pydantic, uuid=uuid)
    await page.run("class Payment", "async def purchase")
    async with sandbox(app):
        await page.run("await checkout.once")
        label = await page.checkout.once("order-7").run(order="A-7")
        with raises(semel.Failed):
            await page.checkout.once("unpaid").run(order="A-8")
        await page.purchase.once("new").run(order="A-9", cents=1)
    assert calls[1:] == [f"Your parcel is {label}", "Thank you"] and len(label) == 32

    @app.action
    async def closed(ctx, to: str, text: str) -> None:
        raise semel.Refused("no such mailbox")

    page.give(email=closed)
    async with app:
        with raises(semel.Failed):
            await page.sell.once("sale").run(order="A-8", cents=1)
        assert (await app.get(page.payout, "sell/sale/refund")).state == "succeeded"
