"""The outbox's promises, with each library on each database."""

import contextlib

import pytest

import semel
from tests.outbox.callers import OPENERS, RollBack, query

AWKWARD = "100% 'sure'? $1 {\"a\\b\"}, NULL é"


@pytest.mark.parametrize(
    ("url", "opener"),
    [(store, opener) for store, openers in OPENERS.items() for opener in openers],
    indirect=["url"],
)
async def test_a_command_stands_or_falls_with_the_transaction(shop, url, opener):
    query(url, "CREATE TABLE orders (id integer)")

    # The app has never been opened, and on SQLite the caller holds the write lock.
    with contextlib.suppress(RollBack):
        async with opener(url) as caller:
            await caller.execute("INSERT INTO orders VALUES (1)")
            await caller.submit(shop.send, "first", text="rolled back")
            raise RollBack

    async with opener(url) as caller:
        command = await caller.submit(shop.send, AWKWARD, text=AWKWARD)
        assert (command.state, command.replayed) == ("pending", False)
        repeat = await caller.submit(shop.send, AWKWARD, text=AWKWARD)
        assert (repeat.id, repeat.replayed) == (command.id, True)
        with pytest.raises(semel.KeyConflict, match="different text"):
            await caller.submit(shop.send, AWKWARD, text="other")
        await caller.execute("INSERT INTO orders VALUES (2)")

    async with shop.app:
        assert (await shop.app.wait(command.id)).result == AWKWARD.upper()
        with contextlib.suppress(RollBack):
            async with opener(url) as caller:  # here ours is the transaction's first statement
                await caller.submit(shop.send, "second", text="rolled back")
                assert await shop.app.get("send", "second") is None
                replay = await caller.submit(shop.send, AWKWARD, text=AWKWARD)
                assert (replay.state, replay.result) == ("succeeded", AWKWARD.upper())
                raise RollBack
        await shop.app.drain()
        assert [found.key for found in await shop.app.list()] == [AWKWARD]
    assert shop.sent == [AWKWARD]
    assert query(url, "SELECT id FROM orders") == [(2,)]
