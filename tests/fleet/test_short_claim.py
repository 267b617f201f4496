"""PostgreSQL's two-statement claim reads without a lock, so the row can change under it."""

import pytest

import semel
from semel.store.ops import Claim
from semel.store.postgres import PostgresTx
from tests.support.waiting import reaches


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
