"""PostgreSQL's two-statement claim reads without a lock, so the row can change under it."""

import pytest

import semel
from semel.store import claiming
from semel.store.drivers.postgres.database import PostgresTx
from semel.store.ops import Claim
from tests.support.waiting import eventually, reaches


@pytest.mark.parametrize("fault", ["lost commit", "lost answer", "cancelled meanwhile"])
async def test_it_begins_a_command_at_most_once(postgres_url, monkeypatch, fault):
    app, operator = semel.App("shop", url=postgres_url), semel.App("shop", url=postgres_url)
    paid, sprung = [], []

    @app.action
    async def payout(ctx) -> None:
        paid.append(ctx.key)

    async def rows(tx, sql, *params, batch=None, real=PostgresTx.rows):
        if "array_agg" not in sql or sprung:
            return await real(tx, sql, *params, batch=batch)
        sprung.append(fault)
        if fault == "cancelled meanwhile":
            await operator.cancel(command.id)
            return await real(tx, sql, *params, batch=batch)
        if fault == "lost answer":
            await real(tx, sql, *params, batch=batch)
        raise ConnectionResetError

    async with app.open(work=False):
        command = await payout.once("k").submit()
    monkeypatch.setattr(Claim, "expects_few", property(lambda _: True, lambda *_: None))
    monkeypatch.setattr(PostgresTx, "rows", rows)
    cancelled = fault == "cancelled meanwhile"
    async with operator.open(work=False), app:
        ended = await reaches(app, payout, "k", "cancelled" if cancelled else "succeeded")
    assert sprung == [fault]
    assert (paid, len(ended.attempts)) == (([], 0) if cancelled else (["k"], 1))


async def test_one_that_arrives_after_it_was_given_up_begins_nothing(postgres_url, monkeypatch):
    app, delayed, begun_late = semel.App("shop", url=postgres_url), [], []

    @app.action
    async def payout(ctx) -> None: ...

    async def rows(tx, sql, *params, batch=None, real=PostgresTx.rows):
        if "array_agg" not in sql or delayed:
            return await real(tx, sql, *params, batch=batch)
        delayed.append(lambda tx: real(tx, sql, *params, batch=batch))
        raise ConnectionResetError

    async def agenda(tx, *args, real=claiming.agenda):
        if delayed and not begun_late:
            begun_late.append((await delayed[0](tx))[0][2])
        return await real(tx, *args)

    async with app.open(work=False):
        await payout.once("k").submit()
    monkeypatch.setattr(Claim, "expects_few", property(lambda _: True, lambda *_: None))
    monkeypatch.setattr(PostgresTx, "rows", rows)
    monkeypatch.setattr(claiming, "agenda", agenda)
    async with app:
        assert await eventually(lambda: begun_late) == [None]
        ended = await reaches(app, payout, "k", "succeeded")
    assert [line.event for line in ended.history] == ["accepted", "began", "happened"]
