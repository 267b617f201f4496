"""On PostgreSQL the loop that opened the app sends its own statements, and may be a bad host."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

import semel
from semel.store.database import StoreDown
from semel.store.drivers.postgres.database import PostgresTx
from tests.support.waiting import reaches


@pytest.fixture
def shop(postgres_url):
    app = semel.App("shop", url=postgres_url)
    paid = []

    @app.action
    async def payout(ctx) -> str:
        paid.append(ctx.key)
        return "receipt"

    return app, payout, paid


@pytest.mark.parametrize("sent", [False, True])
@pytest.mark.parametrize("statement", ["INSERT INTO semel_commands", "SET state = 'succeeded'"])
async def test_a_statement_whose_task_is_cancelled_is_settled(shop, monkeypatch, statement, sent):
    app, payout, paid = shop
    sprung = []

    async def rows(tx, sql, *params, batch=None, real=PostgresTx.rows):
        if statement not in sql or sprung:
            return await real(tx, sql, *params, batch=batch)
        sprung.append(asyncio.get_running_loop())
        if sent:
            await real(tx, sql, *params, batch=batch)
        asyncio.current_task().cancel()
        await asyncio.Event().wait()

    monkeypatch.setattr(PostgresTx, "rows", rows)
    async with app:
        answers = await asyncio.gather(*(payout.once(f"k{n}").run() for n in range(60)))
        attempts = [len(command.attempts) for command in await app.list(limit=100)]
    assert sprung == [asyncio.get_running_loop()]
    assert (answers, attempts) == (["receipt"] * 60, [1] * 60)
    assert sorted(paid) == sorted(f"k{n}" for n in range(60))


async def test_a_lot_whose_answer_is_lost_in_a_shutdown_is_left_pending(shop, monkeypatch):
    app, payout, paid = shop

    async def rows(tx, sql, *params, batch=None, real=PostgresTx.rows):
        found = await real(tx, sql, *params, batch=batch)
        if "INSERT INTO semel_commands" in sql:
            app._binding.engine.begin_leaving()
            app._binding.engine.ledger.close_gate()
            raise ConnectionResetError
        return found

    monkeypatch.setattr(PostgresTx, "rows", rows)
    async with app:
        with pytest.raises(semel.ShuttingDown):
            await app.submit_many(payout, {"a": {}, "b": {}})
    async with app.open(work=False):
        assert ([command.state for command in await app.list()], paid) == (["pending"] * 2, [])


async def test_a_lot_that_lands_after_it_was_given_up_still_runs(shop, monkeypatch):
    app, payout, paid = shop
    delayed = []

    async def rows(tx, sql, *params, batch=None, real=PostgresTx.rows):
        if "INSERT INTO semel_commands" not in sql:
            return await real(tx, sql, *params, batch=batch)
        delayed.append(lambda tx: real(tx, sql, *params, batch=batch))
        raise ConnectionResetError

    async def run(tx, sql, *params, batch=None, real=PostgresTx.run):
        if "INSERT INTO semel_commands" in sql:
            raise StoreDown("it is away", lasting=True)
        return await real(tx, sql, *params, batch=batch)

    monkeypatch.setattr(PostgresTx, "rows", rows)
    monkeypatch.setattr(PostgresTx, "run", run)
    async with app:
        with pytest.raises(semel.Unavailable):
            await app.submit_many(payout, {"a": {}})
        ledger = app._binding.engine.ledger
        await ledger.flush(60)
        await ledger.peek(delayed[0])
        command = await reaches(app, payout, "a", "succeeded")
    assert ([attempt.outcome for attempt in command.attempts], paid) == (
        ["nothing", "happened"],
        ["a"],
    )


async def test_a_blocked_loop_holds_up_no_other_thread(shop):
    app, payout, _ = shop

    def from_another_thread():
        app.sync.cancel(payout.once("first").submit_sync().id)
        return payout.once("second").submit_sync().state

    async with app.open(work=False):
        await payout.once("warm").submit()
        on_its_way = asyncio.ensure_future(payout.once("first").submit())
        for _ in range(3):  # until its statement has been sent
            await asyncio.sleep(0)
        with ThreadPoolExecutor(1) as thread:
            assert thread.submit(from_another_thread).result(60) == "pending"
        assert (await on_its_way).key == "first"
        assert (await app.get("payout", "first")).state == "cancelled"


async def test_closing_leaves_no_task_and_no_connection_behind(shop, postgres, postgres_url):
    app, payout, _ = shop
    before = asyncio.all_tasks()
    async with app:
        await payout.once("run").run()
        await app.wait((await payout.once("submitted").submit()).id)
    assert asyncio.all_tasks() == before
    # Renaming waits for sessions that are ending, and is refused if any stays.
    name = postgres_url.rpartition("/")[2]
    postgres.execute(
        f"ALTER DATABASE {name} RENAME TO {name}_; ALTER DATABASE {name}_ RENAME TO {name}"
    )
