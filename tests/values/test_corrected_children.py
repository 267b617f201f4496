"""A person's correction of a child stands, though no two passes write the same JSON."""

from uuid import UUID, uuid4

import pytest
from pydantic import Field

import semel
from tests.values.support import Order


@pytest.mark.parametrize("failed_again", [False, True])
async def test_arguments_with_made_up_defaults(app, failed_again):
    tried, closed = [], ["old", "new"] if failed_again else ["old"]

    @app.action
    async def pay(ctx, order: Order, iban: str, trace: UUID = Field(default_factory=uuid4)) -> str:  # noqa: B008
        tried.append(iban)
        if iban in closed:
            raise semel.Refused("the account is closed")
        return iban

    @app.workflow
    async def checkout(ctx) -> str:
        return await pay.once(ctx.child_key("pay")).run(Order(item="lamp"), "old")

    async with app:
        workflow = await app.wait((await checkout.once("k").submit()).id, timeout=60)
        (child,) = await app.list(parent=workflow.id)
        await app.retry(child.id, args={"iban": "new"})
        await app.wait(child.id, timeout=60)
        await app.drain()
        closed.clear()
        if (await app.command(workflow.id)).state == "failed":
            await app.retry(workflow.id)
        assert await checkout.once("k", wait=60).run() == "new"
    assert tried == ["old", "new", *["new"] * failed_again]
