import asyncio

import psycopg

import semel
from semel.operations.feed import Feed
from tests.support.scripted import scripted
from tests.support.waiting import eventually


async def test_the_event_stream_tells_of_a_transaction_however_long_it_was_open(
    postgres_url, monkeypatch
):
    """The 16 seconds within which semel's own transactions end are a fifth of a second here."""
    monkeypatch.setattr("semel.store.drivers.postgres.database.SETTLE_SECONDS", 0.2, raising=False)
    monkeypatch.setattr("semel.operations.feed.SETTLE_SECONDS", 0.2)
    monkeypatch.setattr("semel.operations.feed._LAGS_SECONDS", (0.0, 0.2))
    monkeypatch.setattr("semel.operations.feed._FRESH_SECONDS", 0.05, raising=False)
    app = semel.App("shop", url=postgres_url)
    pay, _ = scripted(app)

    async def told_until(feed, key):
        told = []

        async def has_told():
            told.extend(change.key for change in await feed.read())
            return key in told

        await eventually(has_told, 20)
        return told

    async with app.open(work=False):
        engine = app._binding.engine
        early = await Feed.from_now(engine)
        with psycopg.connect(postgres_url) as slow:
            await pay.once("slow", tx=slow).submit()
            for key in ("a", "b", "c"):
                await asyncio.sleep(0.5)
                await pay.once(key).submit()
                assert await told_until(early, key) == [key]
            late, resumed = await Feed.from_now(engine), Feed(engine, early.position)
        assert await told_until(early, "slow") == await told_until(late, "slow") == ["slow"]
        await told_until(resumed, "slow")
