"""The shop, with workflows that wait and undo, a schedule, limits, a statement and an agent."""

import asyncio
import contextlib
from datetime import UTC, datetime, timedelta

from pydantic import BaseModel, SecretStr

import semel
from tests.console.scene import Shop
from tests.support.scripted import sql
from tests.support.waiting import eventually, reaches


class Payment(BaseModel):
    cents: int
    card: SecretStr


class BusyShop(Shop):
    def __init__(self, url):
        self.done = []  # what the stand-in targets of the actions below have seen, in order
        self.hour = (datetime.now(UTC).hour + 12) % 24  # so that no tick falls in a test
        super().__init__(url)
        self.guard = self.app.tools(
            approval=["close_account"],
            cost={"give_credit": lambda cents: {"cents": cents}},
            budgets={"cents": 20_000},
        )

    def _declare(self, app):
        return super()._declare(app) | self._declare_checkout(app) | self._declare_controls(app)

    def _declare_checkout(self, app):
        @app.action
        async def reserve(ctx, order: str) -> None:
            self.done.append(f"reserve {order}")

        @reserve.undo
        async def release(ctx, command: semel.Command) -> None:
            self.done.append(f"release {command.args['order']}")

        @app.action
        async def charge(ctx, order: str, cents: int) -> None:
            self.done.append(f"charge {order} {cents}")

        @charge.undo
        async def give_back(ctx, command: semel.Command) -> None:
            if command.args["order"] == "88190":
                raise semel.Refused("402: the card has expired")
            self.done.append(f"give back {command.args['order']}")

        @app.action
        async def print_label(ctx, order: str) -> None:
            if order == "88226":
                await asyncio.Event().wait()  # the printer never answers
            self.done.append(f"print {order}")

        @app.workflow
        async def dispatch(ctx, order: str) -> None:
            await ctx.remember("pin", lambda: "a-remembered-pin")
            await print_label.once(ctx.child_key("label")).run(order)

        @app.workflow(undo=True)
        async def checkout(ctx, order: str) -> None:
            await reserve.once(ctx.child_key("reserve")).run(order)
            paid = await ctx.receive("paid", Payment, timeout="3d")
            await charge.once(ctx.child_key("charge")).run(order, paid.cents)
            await dispatch.once(ctx.child_key("dispatch")).run(order)
            if order == "88190":
                raise semel.Refused("No courier serves this address")

        return {"checkout": checkout}

    def _declare_controls(self, app):
        app.budget("cents", cap=500_000, every="month", timezone="Europe/Berlin")
        app.budget("texts", cap=3, per="seller", over="hold")
        bank = app.limit("bank", rate="30/h", concurrency=8)

        @app.action(limits=[bank], cost=lambda cents: {"cents": cents})
        async def advance(ctx, seller: str, cents: int) -> None:
            self.done.append(f"advance {seller}")

        @app.action(cost={"texts": 1}, limits=[app.limit("phone", rate="5/h", per="seller")])
        async def text_seller(ctx, seller: str) -> None: ...

        @app.action(approval=semel.Approval(people=2))
        async def write_off(ctx, seller: str, cents: int) -> None: ...

        @app.action
        async def pay_staff(ctx, team: str) -> None:
            self.done.append(f"pay {team}")

        app.schedule(pay_staff, f"0 {self.hour} * * *", args={"team": "warehouse"})
        return {each.name: each for each in (advance, text_seller, write_off)}

    async def miss_ticks(self):
        """Call it before the app is opened."""
        async with self.app.open():
            await eventually(self.app.schedules)
        self.set_back("pay_staff", "removed")

    def set_back(self, schedule, state):
        """As if it had not fired for three days. It notices when it is next declared anew."""
        away = f"state = '{state}', ticked_at = ticked_at - 3 * 86400"
        sql(self.url, f"UPDATE semel_schedules SET {away} WHERE name = '{schedule}'")

    async def waiting_checkout(self, order):
        workflow = await self.checkout.once(f"order-{order}", actor="storefront").submit(order)

        async def is_parked():
            return "signal" in ((await self.app.command(workflow.id)).reason or "")

        await eventually(is_parked)
        return workflow

    async def paid_checkout(self, order):
        workflow = await self.waiting_checkout(order)
        paid = {"cents": 12_900, "card": "a-secret-card"}
        await self.checkout.signal(workflow.key, "paid", paid, id="evt_7Hq2", actor="psp")
        return workflow

    async def converse(self, conversation="chat-4471"):
        async def give_credit(customer: str, cents: int) -> str:
            if customer == "C-19":
                raise TimeoutError("no answer within 15 s")
            return f"Credited {cents} cents to {customer}"

        for customer, cents in [("C-18", 4_500)] * 3 + [("C-19", 2_000)]:
            arguments = {"customer": customer, "cents": cents}
            await self.guard.call(give_credit, arguments, conversation=conversation, history=[])
        await self.close_account(conversation)

    async def close_account(self, conversation):
        async def close_account(customer: str) -> None:
            self.done.append(f"close {customer}")

        arguments = {"customer": "C-18"}
        await self.guard.call(close_account, arguments, conversation=conversation, history=[])

    async def statement(self):
        """A table with one of each outcome, the options that read it, and the doubts."""
        paid = [await self._paid(f"invoice-{30100 + n}") for n in range(2)]
        silent = await self.doubt("invoice-30110", cents=7_000)
        lost = await self.doubt("invoice-30111", cents=8_000)
        await self.checked(silent, lost)
        self.effects[lost.key] = 0  # its request never arrived
        rows = [(paid[0].token, "50,00"), (paid[1].token, "55,00"), (silent.token, "70,00")]
        rows += [("Account fee", "4,90"), ("<b>Rent</b>", "900,00")]
        lines = [f"{text};{amount};tr_{n}" for n, (text, amount) in enumerate(rows)]
        today = datetime.now(UTC).date()
        options = {
            "action": "payout",
            "reference": "Text",
            "columns": "cents=Amount*100",
            "result": "Id",
            "timezone": "UTC",
            "lag": "0",
            "first": str(today - timedelta(2)),
            "last": str(today + timedelta(2)),
        }
        return "\n".join(["Text;Amount;Id", *lines]).encode(), options, silent, lost

    async def _paid(self, key):
        await self.payout.once(key).run("A-7", 5_000)
        return await self.app.get("payout", key)

    async def stage_work(self):
        """Returns the console's pages by name, as paths under /console/."""
        app = self.app
        waiting = await self.waiting_checkout("88240")
        undone = await self.paid_checkout("88190")
        with contextlib.suppress(semel.Failed):
            await app.wait(undone.id)
        await reaches(app, "semel.undo:reserve", "checkout/order-88190/reserve", "succeeded")
        for number, cents in enumerate([320_000, 150_000, 90_000]):
            await self.advance.once(f"advance-{number}").submit("A-2291", cents)
        for number, seller in enumerate(["A-2291"] * 3 + ["A-1187"]):
            await self.text_seller.once(f"text-{number}").run(seller)
        held = await self.write_off.once("debt-311", actor="on-call").submit("A-1187", 1_250_000)
        await app.approve(held.id, actor="finance", note="The seller is insolvent")
        await self.converse()

        async def is_spent():
            return all(budget["spent"] for budget in await app.budgets())

        await eventually(is_spent)
        return {
            "waiting": f"commands/{waiting.id}",
            "undone": f"commands/{undone.id}",
            "approval": f"commands/{held.id}",
            "schedules": "schedules",
            "schedule": "schedules?name=pay_staff",
            "limits": "limits",
            "statements": "statements",
            "agents": "agents",
            "conversation": "agents?conversation=chat-4471",
        }
