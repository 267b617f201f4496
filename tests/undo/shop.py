"""A checkout whose stand-in target counts every effect, and can be told how each call goes."""

import asyncio
from collections import defaultdict

import pytest

import semel
from tests.support.waiting import eventually

# For what depends on no SQL of its own.
on_sqlite = pytest.mark.parametrize("url", ["sqlite"], indirect=True)

CHARGE, RESERVE, SHIP = (f"checkout/7/{name}" for name in ("charge", "reserve", "ship"))
DONE = ["reserve 7", "charge 7"]
UNDONE = ["refund charge-7", "release reserve-7"]


async def reason_of(app, id, words):
    """Wait until the command's reason has these words."""

    async def says_so():
        return words in ((await app.command(id)).reason or "")

    await eventually(says_so)


class Shop:
    def __init__(self, app, *, undo=True, **workflow_options):
        self.app = app
        self.effects = []
        self.script = defaultdict(list)  # by effect: what its next calls do instead of working
        self.reserve, self.charge, self.ship = map(self.step, ("reserve", "charge", "ship"))

        @self.reserve.undo
        async def release(ctx, reserved: semel.Command) -> str:
            return await self.act("release", reserved.result)

        @self.charge.undo
        async def refund_charge(ctx, charged: semel.Command) -> str:
            return await self.act("refund", charged.result)

        @app.workflow(undo=undo, **workflow_options)
        async def checkout(ctx, order: str) -> str:
            await self.reserve.once(ctx.child_key("reserve")).run(order=order)
            await self.charge.once(ctx.child_key("charge")).run(order=order)
            return await self.ship.once(ctx.child_key("ship")).run(order=order)

        self.release, self.refund, self.checkout = release, refund_charge, checkout

    def step(self, name, **options):
        async def handler(ctx, order: str) -> str:
            return await self.act(name, order)

        return self.app.action(name=name, **options)(handler)

    async def act(self, name, what):
        instead = self.script[name].pop(0) if self.script[name] else None
        if isinstance(instead, asyncio.Event):
            await instead.wait()
        elif isinstance(instead, Exception):
            raise instead
        self.effects.append(f"{name} {what}")
        if instead == "lose the answer":
            raise ConnectionError("no answer")
        return f"{name}-{what}"

    async def failed_checkout(self):
        self.script["ship"] = [semel.Refused("no courier")]
        with pytest.raises(semel.Failed, match="undoing what its children did") as failure:
            await self.checkout.once("7").run("7")
        return failure.value.command

    async def undone(self, command):
        """The workflow that undoes it, once that has finished."""

        async def begun():
            return (await self.app.command(command.id)).undo

        return await self.app.wait(await eventually(begun), timeout=20)
