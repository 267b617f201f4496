"""Reserves, charges, waits for the payment's webhook and ships, or else takes it all back.

    semel call examples/checkout.py checkout --key order-7 order=7 cents=5000
    semel signal checkout order-7 paid --value-json '{"cleared": true}'
    semel worker examples/checkout.py

Send `false`, or cancel the checkout, and the charge is refunded and then the stock is released.
Kill a process at any moment and run it again: nothing happens twice. With WEBHOOK_SECRET set,
`semel serve examples/checkout.py` takes the real webhook at POST /inbox/payments.

books.csv, in the current folder, stands in for the warehouse and the payment provider. It gets a
line for every request that it is sent, and never drops a repeat.
"""

import asyncio
import csv
import os
from pathlib import Path

from pydantic import BaseModel

import semel
from semel.inbox import Message, StandardWebhooks

app = semel.App("checkout")
BOOKS = Path("books.csv")


async def book(what: str, about: object, reference: str) -> str:
    with BOOKS.open("a", encoding="utf-8", newline="") as books:
        csv.writer(books, lineterminator="\n").writerow([reference, what, about])
    await asyncio.sleep(0)  # The reply is on its way: killed here, it was done all the same.
    return f"receipt-{reference[:8]}"


class Payment(BaseModel):
    cleared: bool


@app.action
async def reserve(ctx: semel.Context, order: str) -> str:
    return await book("reserve", order, reference=ctx.token)


@reserve.undo
async def release(ctx: semel.Context, reserved: semel.Command) -> str:
    return await book("release", reserved.result, reference=ctx.token)


@app.action
async def charge(ctx: semel.Context, cents: int) -> str:
    return await book("charge", cents, reference=ctx.token)


@charge.undo
async def refund(ctx: semel.Context, charged: semel.Command) -> str:
    return await book("refund", charged.result, reference=ctx.token)


@app.action
async def ship(ctx: semel.Context, order: str) -> str:
    return await book("ship", order, reference=ctx.token)


@app.workflow(undo=True)
async def checkout(ctx: semel.Context, order: str, cents: int) -> str:
    await reserve.once(ctx.child_key("reserve")).run(order=order)
    await charge.once(ctx.child_key("charge")).run(cents=cents)
    payment = await ctx.receive("paid", Payment, timeout="3d")
    if payment is None or not payment.cleared:
        raise semel.Refused("the payment did not clear")
    return await ship.once(ctx.child_key("ship")).run(order=order)


async def find_in_books(
    ctx: semel.Context, *command: object, **arguments: object
) -> semel.Happened | semel.DidNotHappen:
    if BOOKS.exists() and f"{ctx.token}," in BOOKS.read_text(encoding="utf-8"):
        return semel.Happened(f"receipt-{ctx.token[:8]}")
    return semel.DidNotHappen()


# Zero is safe here because this process writes the books itself: once it is dead, no request can
# still be on its way. For a real target, allow the time that a request may take to show up.
for action in (reserve, release, charge, refund, ship):
    action.check(trust_absence_after=0)(find_in_books)

if secret := os.environ.get("WEBHOOK_SECRET"):

    @app.inbox("payments", source=StandardWebhooks(secret))
    async def payments(ctx: semel.Context, message: Message) -> None:
        event = message.json()
        payment = Payment(cleared=event["type"] == "payment.cleared")
        await checkout.signal(event["data"]["checkout"], "paid", payment, id=message.id)
