"""`submit_many` begins what it has slots for in the accepting write."""

import asyncio
import gc
import time

import pytest

import semel
from semel.store import batch
from semel.store.database import StoreDown


@pytest.fixture
def shop(url):
    app = semel.App("shop", url=url, concurrency=4)
    sent = []

    @app.action
    async def send(ctx, text: str) -> str:
        sent.append(ctx.key)
        return text

    return app, send, sent


def items(count, text="hello"):
    return [(f"k{number}", {"text": text}) for number in range(count)]


async def test_those_with_a_slot_need_no_claim_and_the_rest_follow(shop):
    app, send, sent = shop
    async with app:
        accepted = await app.submit_many(send, items(10))
        await app.drain()
        finished = await app.list()
    assert {command.state for command in accepted} == {"pending"}
    assert sorted(sent) == [key for key, _ in items(10)]
    at_once = [c.key for c in finished if c.attempts[0].began_at == c.created_at]
    assert at_once == ["k0", "k1", "k2", "k3"]


async def test_a_refused_lot_begins_nothing_and_gives_its_slots_back(shop):
    app, send, sent = shop
    async with app:
        await send.once("k2").run(text="first")
        for _ in range(3):
            with pytest.raises(semel.KeyConflict):
                await app.submit_many(send, items(4))
        assert await send.once("later").run(text="still working") == "still working"
    assert sent == ["k2", "later"]


async def test_a_key_given_twice_runs_once(shop):
    app, send, sent = shop
    async with app:
        accepted = await app.submit_many(send, items(1) * 2)
        await app.drain()
    assert [command.replayed for command in accepted] == [False, True]
    assert sent == ["k0"]


async def test_a_caller_that_stops_waiting_leaves_nothing_begun_and_unstarted(shop):
    app, send, sent = shop
    async with app:
        caller = asyncio.create_task(app.submit_many(send, items(3)))
        await asyncio.sleep(0)
        caller.cancel()
        assert [await send.once(key).run(**args) for key, args in items(3)] == ["hello"] * 3
    assert sorted(sent) == ["k0", "k1", "k2"]


async def test_a_refusal_that_nobody_waits_for_is_not_logged_as_an_error(shop, caplog):
    app, send, sent = shop
    async with app:
        await send.once("k2").run(text="first")
        caller = asyncio.create_task(app.submit_many(send, items(3)))
        await asyncio.sleep(0)
        caller.cancel()
        await asyncio.wait([caller])
    del caller
    gc.collect()  # asyncio complains of a task's unread error as the task is collected
    assert sent == ["k2"]
    assert [record.message for record in caplog.records if record.levelname == "ERROR"] == []


async def test_waiting_for_the_ledger_costs_an_attempt_none_of_its_timeout(sqlite_url, monkeypatch):
    app = semel.App("shop", url=sqlite_url)
    refused_at = []

    @app.action(timeout=60)
    async def send(ctx) -> float:
        return ctx.deadline.timestamp()

    async def apply(*args, real=batch.apply):
        if not refused_at:
            refused_at.append(time.time())
            raise StoreDown("it is away")
        await real(*args)

    async with app:
        monkeypatch.setattr(batch, "apply", apply)
        await app.submit_many(send, {"k": {}})
        assert await send.once("k").run() >= refused_at[0] + 60
