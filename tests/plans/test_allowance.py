"""A workflow that is a step cannot take its run past the cap through its children."""

import asyncio
import contextlib

import semel
from tests.plans.support import phase, step
from tests.support.declared import action_named


def action(shop):
    return action_named(shop.app, "mail")


def mail(shop, ctx, text):
    return action(shop).once(ctx.child_key(text)).run(text=text)


async def test_children_draw_on_the_cost_that_the_workflow_declares(shop):
    @shop.app.workflow(cost={"emails": 2})
    async def mailing(ctx) -> None:
        await asyncio.gather(*(mail(shop, ctx, text) for text in "abc"), return_exceptions=True)

    await shop.done(await shop.start(phase(step("mailing")), budgets={"emails": 2}))
    assert sorted(shop.sent) == ["a", "b"]


async def test_a_workflow_that_declares_no_cost_sends_nothing_that_costs(shop):
    @shop.app.workflow
    async def inner(ctx) -> None:
        await mail(shop, ctx, "a")

    @shop.app.workflow(cost={"emails": 5})
    async def outer(ctx) -> None:
        await inner.once(ctx.child_key("inner")).run()

    await shop.done(await shop.start(phase(step("outer", on_failure="skip"))))
    (command,) = await shop.app.list(action="inner")
    assert shop.sent == []
    assert "0 of the 0 that inner declares" in command.reason


async def test_a_replayed_child_is_charged_once_and_a_refused_lot_not_at_all(shop):
    @shop.app.workflow(cost={"emails": 2}, backoff=0)
    async def mailing(ctx) -> None:
        await mail(shop, ctx, "a")
        if ctx.attempt == 1:
            raise RuntimeError("once more from the top")
        with contextlib.suppress(semel.InvalidInput):
            await shop.app.submit_many("mail", [(text, {"text": text}) for text in "xy"])
        await mail(shop, ctx, "b")

    await shop.done(await shop.start(phase(step("mailing"))))
    await shop.app.drain()
    assert shop.sent == ["a", "b"]
