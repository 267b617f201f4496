"""On SQLite a quick commit is made on the caller's loop, and a slow one never is."""

import asyncio
import statistics
import threading

import pytest

import semel
from semel.store.drivers.sqlite import database as sqlite


@pytest.mark.parametrize(("quick_below", "on_our_loop"), [(60.0, True), (0.0, False)])
async def test_only_a_quick_disk_is_waited_for_on_the_callers_loop(
    sqlite_url, monkeypatch, quick_below, on_our_loop
):
    monkeypatch.setattr(sqlite, "_QUICK_COMMIT_SECONDS", quick_below)
    app = semel.App("shop", url=sqlite_url)
    threads = set()

    @app.action
    async def echo(ctx, number: int) -> int:
        return number

    async with app:
        app._binding.engine.ledger.on_commit.append(lambda *_: threads.add(threading.get_ident()))
        for _ in range(2):  # new, then replayed
            assert [await echo.once(f"k{n}").run(n) for n in range(20)] == list(range(20))
    assert (threading.get_ident() in threads) is on_our_loop


async def test_callers_that_are_a_few_turns_apart_come_to_share_their_commits(
    sqlite_url, monkeypatch
):
    monkeypatch.setattr(sqlite, "_QUICK_COMMIT_SECONDS", 60.0)
    app = semel.App("shop", url=sqlite_url)
    sizes = []

    @app.action
    async def echo(ctx, number: int) -> int:
        return number

    async def call(caller):
        for _ in range(caller // 4):
            await asyncio.sleep(0)
        for number in range(40):
            await echo.once(f"{caller}-{number}").run(number)

    async with app:
        app._binding.engine.ledger.on_commit.append(lambda _, ops: sizes.append(ops))
        await asyncio.gather(*map(call, range(10)))
    assert statistics.median(sizes) == 10
