import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

import semel
from semel.connectors import Http
from semel.testing import context, sandbox


async def test_it_tells_what_a_real_context_would(app):
    @app.action(renamed_from="pay")
    def payout(ctx):
        return [ctx.key, ctx.token, ctx.attempt, ctx.actor, ctx.deps, ctx.child_key("a")]

    async with sandbox(app, deps="deps"):
        real = await payout.once("invoice-1", actor="ops").run()
    assert payout.handler(context(payout, "invoice-1", actor="ops", deps="deps")) == real


async def test_notes_resources_and_the_block_need_no_ledger(app):
    @app.action(prepares=True)
    async def show(ctx):
        await ctx.note(job=ctx.notes["job"] + 1)
        ctx.note_sync(attempt=ctx.attempt)
        await ctx.track("banner", stamp="boot-1", page="home")
        with ctx.irreversible():
            return "shown"

    with pytest.raises(semel.InvalidInput, match=r"under \.revert"):
        context(show).track_sync("banner")
    show.revert(lambda ctx, resource: None)
    ctx = context(show, attempt=2, notes={"job": 1})
    assert await show.handler(ctx) == "shown"
    assert ctx.notes == {"job": 2, "attempt": 2}
    assert [(r.ref, r.stamp, r.payload) for r in ctx.tracked] == [
        ("banner", "boot-1", {"page": "home"})
    ]
    with pytest.raises(semel.InvalidInput, match="entered once"):
        async with ctx.irreversible():
            pass
    with pytest.raises(BaseException) as stopped:
        await show.handler(context(show, notes={"job": 1}, stop_requested=True))
    assert not isinstance(stopped.value, Exception)
    with pytest.raises(semel.InvalidInput, match="a check only asks"):
        await context(show, check=True).note(job=1)
    with pytest.raises(semel.InvalidInput, match="takes an action first"):
        context("invoice-1")


async def test_a_connector_sorts_its_answer_as_it_would_in_a_worker(app):
    async def refuse(request):
        return web.Response(status=422)

    site = web.Application()
    site.router.add_post("/", refuse)
    async with TestServer(site) as server, Http(str(server.make_url("/"))) as http:

        @app.action
        async def payout(ctx):
            await http.post(ctx, "/", json={})

        with pytest.raises(semel.Refused):
            await payout.handler(context(payout))
