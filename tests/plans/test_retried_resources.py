"""What a command tracked before it was retried."""

import pytest

import semel


@pytest.mark.parametrize(("signal", "kept"), [(semel.Refused, 1), (semel.Unknown, 2)])
async def test_a_retry_drops_only_what_was_certainly_never_up(url, signal, kept):
    app = semel.App("site", url=url)

    @app.action
    async def post(ctx) -> None:
        await ctx.track(f"sign {ctx.attempt}")
        if ctx.attempt == 1:
            raise signal("not today")

    @post.revert
    async def remove(ctx, resource): ...

    async with app:
        with pytest.raises((semel.Failed, semel.InDoubt)) as trouble:
            await post.once("k").run()
        command = trouble.value.command
        await app.retry(command.id, force=True, version=command.version)
        await post.once("k").run()
        refs = sorted(found["ref"] for found in await app.plans.resources())
    assert refs == ["sign 1", "sign 2"][-kept:]
