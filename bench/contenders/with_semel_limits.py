"""The app of `with_semel_workflows`, with one more action, which has a limit for each seller."""

import asyncio
import itertools

import semel
from bench import load
from bench.contenders.with_semel_workflows import app
from bench.contenders.with_semel_workflows import direct as direct
from bench.processes import Figures

_SUBMITTED_AT_ONCE = 10_000


@app.action(limits=[app.limit("seller", rate="1/d", per="seller")])
async def pay(ctx: semel.Context, seller: str, number: int = 0) -> int:
    return number


def fill(url: str, count: int) -> None:
    """So many sellers are at their limit with one command waiting, and one has as many waiting."""
    each = [str(number) for number in range(count)]
    items = [(f"fill-{n}", {"seller": name}) for n, name in enumerate(each * 2 + ["busy"] * count)]

    async def submit() -> None:
        async with app.open(url=url):
            for start in range(0, len(items), _SUBMITTED_AT_ONCE):
                await app.submit_many(pay, items[start : start + _SUBMITTED_AT_ONCE])
            await pay.once("behind them all").run(seller="last")

    asyncio.run(submit())


def new_sellers(url: str, seconds: float, first_number: int = 0) -> Figures:
    async def measure() -> Figures:
        def call(number: int) -> object:
            return pay.once(load.key(number)).run(seller=f"new-{number}", number=number)

        numbers = itertools.count(first_number)
        async with app.open(url=url):
            await load.per_second(call, numbers, load.WARM_UP_SECONDS)
            return {"sellers": await load.per_second(call, numbers, seconds)}

    return asyncio.run(measure())
