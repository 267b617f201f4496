"""Teardown reaches all that a run started, and records what really became of it."""

import pytest

import semel
from tests.plans.support import Shop, log_of, phase, states_of, step


@pytest.mark.parametrize("actor", ["ann", "run:another"])
async def test_a_child_with_an_actor_of_its_own_is_stopped_and_torn_down(url, actor):
    shop = Shop(url)

    @shop.app.workflow
    async def inner(ctx) -> None:
        await shop.banner.once(ctx.child_key("now")).run(text="now")
        await shop.banner.once(ctx.child_key("later"), delay="1h").submit(text="later")

    @shop.app.workflow
    async def outer(ctx) -> None:
        await inner.once(ctx.child_key("inner"), actor=actor).run()

    async with shop.app:
        found = await shop.done(await shop.start(phase(step("outer"), step("wipe", "abort"))))
        banners = await shop.app.list(action="banner")
    assert (shop.up, states_of(found)) == (set(), {"now": "reverted"})
    assert [(each.state, each.actor) for each in banners] == [
        ("succeeded", actor),
        ("cancelled", actor),
    ]


async def test_a_revert_may_answer_that_the_thing_is_gone(url):
    shop = Shop(url)

    @shop.app.action
    async def stall(ctx, name: str) -> None:
        await ctx.track(name)

    stall.revert(lambda ctx, resource: semel.Gone() if resource.ref == "lost" else None)
    async with shop.app:
        steps = [{"action": "stall", "name": n, "args": {"name": n}} for n in ("lost", "there")]
        found = await shop.done(await shop.start(phase(*steps)))
    assert states_of(found) == {"lost": "orphaned", "there": "reverted"}
    assert "stall 'lost' is orphaned" in log_of(found)
