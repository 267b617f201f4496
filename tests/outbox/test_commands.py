"""A command that comes by the outbox is like any other."""

import subprocess
import sys

import pytest

import semel
from tests.outbox import callers
from tests.support.waiting import reaches


async def test_no_worker_sees_it_before_the_commit(make_shop, postgres_url):
    shop = make_shop(postgres_url)
    async with shop.app:
        async with callers.with_asyncpg(postgres_url) as caller:
            command = await caller.submit(shop.send, "early", {"lane": "a"}, text="early")
            # The open transaction holds up neither the worker nor the lane.
            await shop.send.once("late", lane="a").run(text="late")
            assert shop.sent == ["late"]
        await shop.app.wait(command.id)
    assert shop.sent == ["late", "early"]


async def test_a_lane_keeps_its_order(shop, transaction):
    async with transaction() as caller:
        for text in "abcd":
            await caller.submit(shop.send, text, {"lane": "one"}, text=text)
    await shop.send.once("e", lane="one").submit(text="e")
    async with transaction() as caller:
        await caller.submit(shop.send, "f", {"lane": "one"}, text="f")
        await caller.submit(shop.send, "g", {"lane": "one", "delay": "1h"}, text="g")
    assert await shop.work() == list("abcdef")


async def test_a_worker_starts_a_lane_that_only_the_outbox_has_touched(shop, transaction):
    async with transaction() as caller:
        await caller.submit(shop.send, "a", {"lane": "one", "start_within": "1h"}, text="a")
    assert await shop.work() == ["a"]


async def test_approval_and_hooks_apply_though_the_app_was_never_opened(
    make_shop, url, transaction
):
    shop = make_shop(url, approval=True)
    told = []

    @shop.send.on("held")
    async def tell(ctx, command):
        told.append(command.key)

    async with transaction() as caller:
        command = await caller.submit(shop.send, "a", {"actor": "ann"}, text="a")
        repeat = await caller.submit(shop.send, "a", text="a")
    assert (command.state, command.actor) == ("held", "ann")
    assert repeat.history == command.history != []
    async with shop.app:
        await shop.app.drain()
        assert (told, shop.sent) == (["a"], [])
        await shop.app.approve(command.id)
        await reaches(shop.app, "send", "a", "succeeded")


async def test_a_renamed_action_keeps_its_keys(make_shop, url, transaction):
    old = make_shop(url, name="post")
    async with old.app:
        await old.send.once("a").run(text="a")
    new = make_shop(url, renamed_from="post")
    async with transaction() as caller:
        command = await caller.submit(new.send, "a", text="a")
    assert (command.replayed, command.action, command.result) == (True, "send", "A")
    assert await new.work() == []


async def test_a_workflow_may_not_use_it_but_its_children_may(shop, transaction):
    async def order(text):
        async with transaction() as caller:
            await caller.submit(shop.send, text, text=text)

    @shop.app.action
    async def child(ctx: semel.Context) -> None:
        await order("by the child")

    @shop.app.workflow
    async def flow(ctx: semel.Context) -> None:
        with pytest.raises(semel.InvalidInput, match="move the transaction into an action"):
            await order("by the workflow")
        await child.once(ctx.child_key("order")).run()

    async with shop.app:
        await flow.once("a").run()
        await shop.app.drain()
    assert shop.sent == ["by the child"]


async def test_run_is_refused(shop, transaction):
    async with transaction() as caller:
        with pytest.raises(semel.InvalidInput, match="tx= is for submit"):
            await shop.send.once("a", tx=caller.tx).run(text="a")


async def test_a_closed_app_takes_nothing(shop, transaction):
    await shop.work()
    async with transaction() as caller:
        with pytest.raises(semel.ShuttingDown):
            await caller.submit(shop.send, "a", text="a")


def test_only_the_callers_library_is_loaded(tmp_path):
    program = """
import sqlite3, sys, semel
app = semel.App("shop", url="sqlite:///shop.db")
@app.action
def send(ctx): ...
with sqlite3.connect("shop.db") as connection:
    print(send.once("a", tx=connection).submit_sync().state)
print({"aiosqlite", "asyncpg", "django", "psycopg", "sqlalchemy"} & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert done.stdout.split() == [b"pending", b"set()"], done.stderr
    assert b"created a new ledger" in done.stderr
