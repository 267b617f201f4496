"""A ledger that other code has written to while a worker has it open."""

import pytest

import semel
from semel.operations.doctor import examine
from tests.support.scripted import scripted, sql
from tests.support.waiting import eventually, reaches


@pytest.fixture(autouse=True)
def _little_patience(monkeypatch):
    monkeypatch.setattr("semel.store.writer.PATIENCE_SECONDS", 0.2)


async def test_an_open_worker_writes_nothing_to_a_newer_format(app, url):
    pay, target = scripted(app)
    async with app:
        await pay.once("before").run()
        later = await pay.once("later", delay="1h").submit()
        sql(url, "UPDATE semel_meta SET format = 999")
        for call in (pay.once("run").run, pay.once("submitted").submit):
            with pytest.raises(semel.Unavailable, match="newer semel"):
                await call()
        with pytest.raises(semel.Unavailable, match="newer semel"):
            await app.retry(later.id)
    assert target.effects == [1]
    assert sql(url, "SELECT key FROM semel_commands ORDER BY seq") == [("before",), ("later",)]


@pytest.mark.parametrize(
    ("column", "text", "mended"),
    [
        ("facts_text", '{"from_the_future":1}', "NULL"),
        ("facts_text", '{"doubts":7}', "NULL"),
        ("facts_text", "{", "NULL"),
        ("terms_text", '{"from_the_future":1}', "'{}'"),
    ],
)
async def test_an_unreadable_row_is_set_aside_until_it_is_mended(app, url, column, text, mended):
    pay, target = scripted(app)
    async with app.open(work=False):
        odd = await pay.once("odd").submit(1)
        await pay.once("healthy").submit(2)
    sql(url, f"UPDATE semel_commands SET {column} = '{text}' WHERE key = 'odd'")
    async with app:
        await eventually(lambda: target.effects, seconds=20)
        await reaches(app, pay, "healthy", "succeeded")
        assert "cannot decode its row" in (await app.list())[0].reason
        report = await examine(await app._binding.ready())
        assert any(f.status == "failed" and "cannot decode" in f.text for f in report.findings)
        with pytest.raises(semel.InvalidInput, match="cannot be changed"):
            await app.cancel(odd.id)
        assert sql(url, f"SELECT {column} FROM semel_commands WHERE key = 'odd'") == [(text,)]
        assert target.effects == [2]

        sql(url, f"UPDATE semel_commands SET {column} = {mended}, review_at = 1 WHERE key = 'odd'")
        assert (await reaches(app, pay, "odd", "succeeded")).reason is None
    assert target.effects == [2, 1]
