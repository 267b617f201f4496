"""The statement that accepts a plain step writes what the general way would, or nothing."""

import asyncio

import pytest

import semel
from semel.runtime import workflow
from semel.store import fast_statements
from tests.support.scripted import sql
from tests.workflows.support import Bank

COMPARED = (
    "SELECT action, actor, lane, args, passed, terms_text, state, version, attempt, live, lines,"
    " facts_text, result, priority, limit_key, queue, due_at IS NULL, deadline - began_at > 29,"
    " attempt_id = id, parent IS NOT NULL FROM semel_commands WHERE key LIKE '%/{}/%' ORDER BY key"
)


async def test_its_rows_are_those_of_the_general_way(app, bank, url, monkeypatch):
    written = []

    def counting(accept):
        return lambda *a, **k: written.extend([1] * k["has_steps"]) or accept(*a, **k)

    for name in ("accept", "accept_alone"):
        monkeypatch.setattr(fast_statements, name, counting(getattr(fast_statements, name)))

    @app.action
    async def paused(ctx) -> None: ...

    @app.workflow(version=2)
    async def order(ctx) -> None:
        await bank.step(ctx, "a")
        await ctx.sleep("nap", 0.01)
        await bank.step(ctx, "b")
        await paused.once(ctx.child_key("c")).submit()

    async with app:
        await app.pause(paused)
        await order.once("fast", actor="ops").run()
        monkeypatch.setattr(workflow, "plain_parents_facts", lambda record: None)
        await order.once("general", actor="ops").run()
    assert len(written) == 3
    assert sql(url, COMPARED.format("fast")) == sql(url, COMPARED.format("general"))


@pytest.mark.parametrize("change", ["cancelled", "restored"])
async def test_a_decision_that_the_worker_has_not_heard_of_binds_the_step(url, change):
    app, other = semel.App("shop", url=url), semel.App("shop", url=url)
    bank, begun, go_on = Bank(app), asyncio.Event(), asyncio.Event()

    @app.workflow
    async def order(ctx) -> None:
        if not begun.is_set():
            app._binding.engine.worker._stop_attempt = lambda *_: None
            begun.set()
            await go_on.wait()
        await bank.step(ctx, "a")

    async with app, other.open(work=False):
        command = await order.once("k").submit()
        await begun.wait()
        if change == "cancelled":
            await other.cancel(command.id)
        else:
            sql(url, """UPDATE semel_commands SET facts_text = '{"restored":true}'""")
        go_on.set()
        await app.drain()
        states = [child.state for child in await app.list(parent=command.id)]
    assert (bank.done, states) == ([], [] if change == "cancelled" else ["in_doubt"])
