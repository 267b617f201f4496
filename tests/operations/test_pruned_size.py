import pytest

import semel
from tests.support.scripted import sql


def stored_bytes(url):
    if url.startswith("sqlite"):
        return sql(url, "PRAGMA page_count")[0][0] * sql(url, "PRAGMA page_size")[0][0]
    return sql(url, "SELECT sum(pg_column_size(c.*)) FROM semel_commands AS c")[0][0]


async def test_pruning_small_commands_takes_no_more_room(app, url, cli):
    @app.action
    async def pay(ctx, account: str, cents: int, currency: str) -> int:
        return cents

    def arguments(cents):
        return {"account": "A-7", "cents": cents, "currency": "EUR"}

    async with app:
        await app.submit_many(pay, {f"k{n}": arguments(n) for n in range(600)})
        await app.drain()
    before = stored_bytes(url)
    (report,) = (await cli("prune", "--older-than", "0s", "--json", url=url)).lines
    assert stored_bytes(url) <= before
    assert report["pruned"] == 600
    assert 0 <= report["savedBytes"] < report["payloadBytes"]
    async with app:
        with pytest.raises(semel.ResultUnavailable, match="Its result was pruned"):
            await pay.once("k1").run(**arguments(1))
        with pytest.raises(semel.KeyConflict, match="cents"):
            await pay.once("k1").run(**arguments(2))


async def test_rows_that_grow_are_not_reported_as_a_saving(app, url, cli):
    @app.action
    async def mark(ctx, a: int, b: int, c: int, d: int, e: int, f: int) -> None:
        pass

    async with app:
        await mark.once("k").run(1, 2, 3, 4, 5, 6)
    assert "saved no room" in (await cli("prune", "--older-than", "0s", url=url)).stdout
