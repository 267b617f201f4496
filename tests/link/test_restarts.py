"""What a restarted target has lost was not taken down by us, and is not recorded so."""

import pytest

import semel
from semel.link import Link
from tests.link.support import TOKEN
from tests.plans.support import phase, plan, states_of, step
from tests.support.waiting import eventually


@pytest.mark.parametrize("during", ["posting", "teardown"])
async def test_a_resource_of_a_boot_that_is_over_is_orphaned(rig, url, during):
    app, link = semel.App("site", url=url), Link(rig.url, token=TOKEN)
    await rig.boot()
    rig.trouble = ["restart"] if during == "posting" else []

    @app.action(risk="notify", idempotent="1h", backoff=0.05, max_attempts=1_000)
    async def post(ctx) -> None:
        await link.send(ctx, "say", {"text": "hail"}, track="hail")

    @post.revert
    async def take_down(ctx, resource):
        await link.take_down(ctx, resource, "unsay", {"text": resource.ref})

    @app.action
    async def reboot(ctx) -> None:
        if during == "teardown":
            await rig.boot()

    async def torn_down():
        found = await app.plans.run(run)
        return found if found["teardown"] == "done" else None

    async with app:
        posting = phase(step("post"))
        await app.plans.publish(plan(posting, phase(step("reboot"), name="then")))
        run = (await app.plans.start("sale", key="k"))["id"]
        found = await eventually(torn_down)
    assert (states_of(found), rig.heard) == ({"hail": "orphaned"}, ["hail"])
