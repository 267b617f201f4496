"""An app whose effects are counted at its target, a list."""

import asyncio

import pytest

import semel
from semel.runtime.engine import open_existing


class Shop:
    def __init__(self, app, effects=None):
        self.app = app
        self.effects = [] if effects is None else effects
        self.entered, self.release = asyncio.Event(), asyncio.Event()

        @app.action(timeout=100)
        async def pay(ctx: semel.Context, cents: int, how: str = "well") -> str:
            if how == "refused":
                raise semel.Refused("no funds", code="funds")
            if how == "noted":
                await ctx.note(job="remote-17")
            self.effects.append(ctx.key)
            if how == "lost":
                raise ConnectionError("the reply never came")
            if how == "slowly":
                self.entered.set()
                await self.release.wait()
            return f"paid {cents}"

        @app.workflow
        async def order(ctx: semel.Context, then: str) -> str:
            await pay.once(ctx.child_key("first")).run(cents=1)
            return await pay.once(ctx.child_key("second")).run(cents=2, how=then)

        self.pay, self.order = pay, order

    async def doubt(self, key, **options):
        with pytest.raises(semel.InDoubt) as caught:
            await self.pay.once(key, **options).run(cents=1, how="lost")
        return caught.value.command


def shop_at(url, effects=None):
    return Shop(semel.App("shop", url=url), effects)


async def sql(url, statement, *params):
    async with open_existing(url) as engine:
        found = await engine.ledger.transact(lambda session: session.tx.rows(statement, *params))
    return [tuple(row) for row in found]


async def contents(url):
    """Every command in order of acceptance, without its number, and every line of history."""
    commands = await sql(url, "SELECT * FROM semel_commands ORDER BY seq")
    history = await sql(url, "SELECT * FROM semel_history ORDER BY command, line")
    return [row[1:] for row in commands], history
