"""The reason of a doubt must not invite `resolve --did-not-happen`."""

import asyncio

import semel
from tests.support.waiting import eventually


async def test_a_cancelled_effect_that_shutdown_cuts_off_is_not_said_to_be_unbegun(sqlite_url):
    app, contexts = semel.App("shop", url=sqlite_url), []

    @app.action(timeout=600)
    async def hung(ctx) -> None:
        contexts.append(ctx)
        await asyncio.Event().wait()

    async def has_begun():
        return bool(contexts)

    async def has_heard():
        return contexts[0].stop_requested

    async with app:
        command = await hung.once("k").submit()
        await eventually(has_begun)
        await app.cancel(command.id)
        await eventually(has_heard)
        await app._binding.engine.worker.stop(0.0)
        after = await app.wait(command.id)
    assert after.state == "in_doubt"
    assert "cut it off in its effect" in after.reason
