"""Caps, limits and priorities hold however a command comes in."""

import asyncio
import subprocess
import sys

import pytest

import semel
from semel import kernel
from semel.app import binding_of
from semel.core import budgets
from tests.server.conftest import served as served
from tests.support.scripted import connect

PROGRAM = """
import semel

app = semel.App("shop")
app.budget("cents", cap=100, every="month")

@app.action(cost=lambda cents: {"cents": cents},
            limits=[app.limit("seller", concurrency=1, per="seller")])
async def payout(ctx, id: str, seller: str, cents: int) -> None: ...
"""


async def test_the_outbox(app, url, bank):
    app.budget("cents", cap=100)
    payout = bank.declare(app)
    async with app:
        with connect(url) as connection:
            connection.execute("BEGIN")
            for key, priority in (("low", None), ("high", 1)):
                await payout.once(key, tx=connection, priority=priority).submit(cents=60)
            connection.commit()
        await app.drain()
    assert bank.paid == [("high", 60)]


async def test_the_http_api_and_its_client(sqlite_url, bank, served):
    app = semel.App("shop", url=sqlite_url)
    app.budget("cents", cap=100)
    payout = bank.declare(app, limits=[app.limit("bank", rate="9/h")])
    async with served(app) as api:
        with semel.Client(api.url, token=api.tokens["operator"]) as client:
            await client.once(payout, "a", priority=-3).run(cents=60)
            with pytest.raises(semel.Failed, match="60 of 100 are used"):
                await client.once(payout, "b").run(cents=60)
            with pytest.raises(semel.InvalidInput, match="must be a number, zero or more"):
                await client.once(payout, "c").run(cents=-1)
            assert (await client.get(payout, "a")).priority == -3
            assert await client.budgets() == await app.budgets()
            assert [(each["name"], each["starts"]) for each in await client.limits()] == [
                ("bank", 1)
            ]
        assert (await api.submit("payout", "d", {"cents": 1}, priority=1001)).status_code == 400


async def test_work_that_runs_in_place(app):
    app.budget("cents", cap=100)
    limit, ran = app.limit("seller", rate="1/h", per="seller"), []

    async def tool(ctx, seller: str, cents: int) -> None: ...

    options = {"cost": lambda cents: {"cents": cents}, "limits": [limit]}
    action = kernel.Definition("semel.tool", tool, kernel.declare("semel.tool", options))

    async def call(key, seller, cents, caps=None):
        async def effect(ctx):
            ran.append(key)

        engine, request = binding_of(app).current(), kernel.Request(action, key)
        request.caps = caps
        draft = request.draft(engine, request.encode((seller, cents), {})[0])
        work = kernel.in_place.Work(action, draft)
        return (await kernel.in_place.run(engine.worker, work, effect)).state

    async with app:
        states = await asyncio.gather(call("a", "s1", 60), call("b", "s2", 60))
        assert sorted(states) == ["failed", "succeeded"]
        assert [await call(key, "s3", 1) for key in "cd"] == ["succeeded", "pending"]
        assert await call("e", "s4", 9, budgets.scoped("chat", {"cents": 5}, over="hold")) == "held"
    assert len(ran) == 2


def test_semel_run(tmp_path, sqlite_url):
    (tmp_path / "shop.py").write_text(PROGRAM)
    (tmp_path / "rows.csv").write_text("id,seller,cents\na,s1,40\nb,s1,40\nc,s1,40\nd,s2,20\n")
    words = ["run", "shop.py", "payout", "rows.csv", "--key", "{id}", "--yes", "--priority", "4"]
    command = [sys.executable, "-m", "semel", *words, "--url", sqlite_url]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 3, done.stderr
    found = semel.App("shop", url=sqlite_url).sync.list()
    assert {command.priority for command in found} == {4}
    assert [(c.key, c.code) for c in found if c.state != "succeeded"] == [("c", "over_budget")]
