"""Checks that hang, queue up, or would flood their target."""

import asyncio
import threading

import pytest

import semel
from tests.support.scripted import sql
from tests.support.waiting import eventually, reaches


def silent(app, name="pay", **options):
    async def pay(ctx) -> str:
        if ctx.key == "healthy":
            return "paid"
        raise ConnectionResetError

    return app.action(name=name, **options)(pay)


async def leave_in_doubt(url, count):
    app = semel.App("shop", url=url)
    pay = silent(app)
    async with app:
        await app.submit_many(pay, {f"old{number}": {} for number in range(count)})
        await app.drain()


async def test_a_check_that_never_returns_holds_up_no_other(url, monkeypatch):
    monkeypatch.setattr("semel.core.checks.backoff_seconds", lambda asked: 0.01)
    app, never, calls = semel.App("shop", url=url, concurrency=2), threading.Event(), []
    stuck, other = silent(app, "stuck", timeout=0.2), silent(app, "other")
    stuck.check(lambda ctx: calls.append(1) or (never.wait(120) and None))
    other.check(lambda ctx: semel.Happened("found"))
    try:
        async with app:
            await stuck.once("k").submit()
            await eventually(lambda: len(calls) >= 2)
            assert await other.once("k", wait=20).run() == "found"
            await eventually(lambda: sql(url, "SELECT 1 FROM semel_commands WHERE asked > 5"))
            assert len(calls) == 3
    finally:
        never.set()


async def test_a_new_doubt_is_asked_about_before_the_old_ones(url):
    await leave_in_doubt(url, 30)
    app, asked, turns = semel.App("shop", url=url, concurrency=1), [], asyncio.Semaphore(0)
    pay = silent(app, timeout=600)

    @pay.check
    async def find(ctx):
        asked.append(ctx.key)
        await turns.acquire()

    async with app:
        await eventually(lambda: asked)
        await pay.once("new").submit()
        await reaches(app, pay, "new", "in_doubt")
        turns.release()
        await eventually(lambda: len(asked) == 2)
    assert asked[1] == "new"


async def test_checks_obey_the_rate_of_their_action(url):
    await leave_in_doubt(url, 30)
    app, asked = semel.App("shop", url=url), []
    silent(app, rate="5/h").check(lambda ctx: asked.append(ctx.key))
    async with app:
        await eventually(lambda: len(asked) >= 5)
    async with app:
        await app.submit_many("semel.ping", {"k": {}})
        await reaches(app, "semel.ping", "k", "succeeded")
    assert len(asked) == 5


@pytest.mark.parametrize("limit", [{"concurrency": 2}, {"rate": "2/50ms"}])
async def test_checks_of_all_workers_share_a_limit_and_leave_attempts_a_turn(url, limit):
    await leave_in_doubt(url, 200)
    apps, under_way, seen = [semel.App("shop", url=url) for _ in range(2)], set(), []

    async def find(ctx):
        under_way.add(ctx.key)
        seen.append(len(under_way))
        await asyncio.sleep(0.02)  # the target's own slowness
        under_way.discard(ctx.key)

    actions = [silent(app, **limit) for app in apps]
    for action in actions:
        action.check(find)
    async with apps[0], apps[1]:
        await eventually(lambda: len(seen) >= 10)
        assert await actions[0].once("healthy").run() == "paid"
        assert len(seen) < 200
    assert "rate" in limit or max(seen) <= 2
