"""`submit_many` of more commands than one statement takes."""

import asyncio
import threading
import time

import pytest

import semel
from semel.store.drivers.sqlite.database import SqliteTx
from tests.support.scripted import scripted, sql


@pytest.fixture(autouse=True)
def _small_statements(monkeypatch):
    monkeypatch.setattr("semel.runtime.bulk._ROWS_A_STATEMENT", 4)


def items(*numbers):
    return [(f"k{number}", {"cents": number}) for number in numbers]


@pytest.mark.parametrize("options", [{}, {"lane": "one", "actor": "ann", "start_within": "1h"}])
async def test_new_keys_repeats_and_twins_each_run_once(app, options):
    pay, target = scripted(app)
    async with app:
        await app.submit_many(pay, items(*range(10)), **options)
        await app.drain()
        numbers = [*range(8, 20), 19]
        again = await app.submit_many(pay, items(*numbers), **options)
        assert [command.args["cents"] for command in again] == numbers
        assert [command.replayed for command in again] == [True] * 2 + [False] * 10 + [True]
        assert again[0].state == "succeeded"
        await app.drain()
        assert (await app.command(again[-1].id)).actor == options.get("actor")
    assert (target.effects if options else sorted(target.effects)) == list(range(20))


@pytest.mark.parametrize("last", ["k0", "k1"])
async def test_a_conflict_at_the_very_end_refuses_them_all(app, url, last):
    pay, _ = scripted(app)
    async with app.open(work=False):
        await pay.once("k0").submit(cents=0)
        with pytest.raises(semel.KeyConflict):
            await app.submit_many(pay, [*items(*range(1, 20)), (last, {"cents": -1})])
    assert sql(url, "SELECT key FROM semel_commands") == [("k0",)]


async def test_other_writers_wait_for_one_that_outlasts_their_patience(
    sqlite_url, monkeypatch, caplog
):
    """Slow statements and a short patience stand in for 100,000 commands on a busy machine."""
    ours, theirs = (semel.App("shop", url=sqlite_url) for _ in range(2))
    (bulk, _), (pay, _) = scripted(ours, name="bulk"), scripted(theirs)
    under_way, real = threading.Event(), SqliteTx.run

    async def slowly(tx, statement, *params, batch=None):
        if batch and "INSERT INTO semel_commands" in statement and len(batch.rows) > 1:
            under_way.set()
            time.sleep(0.1)
        return await real(tx, statement, *params, batch=batch)

    async with ours.open(work=False), theirs:
        monkeypatch.setattr(SqliteTx, "run", slowly)
        for module in ("writer", "ledger"):
            monkeypatch.setattr(f"semel.store.{module}.PATIENCE_SECONDS", 0.9)
        intake = asyncio.create_task(ours.submit_many(bulk, items(*range(140))))
        await asyncio.to_thread(under_way.wait, 60)
        assert await pay.once("k").run() == "receipt-1"
        assert len(await intake) == 140
    assert "could not be renewed" not in caplog.text
