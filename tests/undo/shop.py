"""A checkout whose stand-in target counts every effect, and can be told how each call goes."""

import asyncio
from collections import defaultdict

import semel
from tests.support.waiting import eventually


class Shop:
    def __init__(self, app, *, undo=True, refund=None, **workflow_options):
        self.app = app
        self.effects = []
        self.script = defaultdict(list)  # by effect: what its next calls do instead of working
        self.reserve, self.charge, self.ship = map(self.step, ("reserve", "charge", "ship"))

        @self.reserve.undo
        async def release(ctx, reserved: semel.Command) -> str:
            return await self.act("release", reserved.result)

        @self.charge.undo(**refund or {})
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

    async def undone(self, command):
        """The workflow that undoes it, once that has finished."""

        async def begun():
            return (await self.app.command(command.id)).undo

        return await self.app.wait(await eventually(begun), timeout=20)
