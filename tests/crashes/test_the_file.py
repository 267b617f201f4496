import asyncio
import os
import stat

import pytest

import semel
from semel.store import rows
from tests.support.scripted import connect, scripted
from tests.support.waiting import eventually


def test_a_full_disk_is_unavailable_and_starts_no_effect(stage, sqlite_url):
    effects_when_refused = stage.run("fill_the_disk", sqlite_url)
    assert effects_when_refused == {"run_sync": "earlier", "submit_sync": "earlier"}
    assert sorted(stage.effects()) == ["earlier", "ran", "submitted"]


async def test_a_locked_file_is_unavailable_and_starts_no_effect(sqlite_url, monkeypatch):
    app = semel.App("shop", url=sqlite_url)
    pay, target = scripted(app)
    async with app:
        with connect(sqlite_url) as other, monkeypatch.context() as patch:
            patch.setattr("semel.store.writer.PATIENCE_SECONDS", 0.1)
            other.execute("BEGIN IMMEDIATE")
            with pytest.raises(semel.Unavailable, match="locked"):
                await pay.once("k").run()
            assert (target.calls, await app.list()) == ([], [])
        assert await pay.once("k").run() == "receipt-1"


async def test_an_outcome_waits_for_the_file_and_nobody_hears_it_sooner(sqlite_url, caplog):
    app, effects = semel.App("shop", url=sqlite_url), []
    with connect(sqlite_url) as other:

        @app.action
        async def pay(ctx) -> str:
            effects.append(ctx.key)
            other.execute("BEGIN IMMEDIATE")
            return "paid"

        async with app:
            caller = asyncio.create_task(pay.once("k").run())
            await eventually(lambda: "does not answer" in caplog.text)
            assert not caller.done()
            other.execute("ROLLBACK")
            assert await caller == "paid"
    assert effects == ["k"]


async def test_the_ledger_is_private_whatever_the_umask(sqlite_url, tmp_path):
    usual = os.umask(0)
    try:
        async with semel.App("shop", url=sqlite_url):
            modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")}
    finally:
        os.umask(usual)
    assert modes["ledger.db"] == modes["ledger.db-wal"] == 0o600
    assert not any(mode & 0o077 for mode in modes.values())


async def test_a_file_that_is_no_ledger_is_left_alone(sqlite_url, tmp_path):
    (tmp_path / "ledger.db").write_text(text := "id,cents\n1,500\n" * 100)
    with pytest.raises(semel.Unavailable, match=r"ledger\.db.*not a database"):
        await semel.App("shop", url=sqlite_url).__aenter__()
    assert (tmp_path / "ledger.db").read_text() == text


@pytest.mark.parametrize(
    "bad",
    ["sqlite:///:memory:", "sqlite://", "sqlite:///x.db?timeout=5", "semel.db", "mysql://u:pw@h/d"],
)
async def test_a_url_that_names_no_ledger_is_refused(bad):
    with pytest.raises(semel.InvalidInput) as caught:
        await semel.App("shop", url=bad).__aenter__()
    assert "pw" not in str(caught.value)


async def test_a_wait_that_meets_a_strange_error_does_not_end_later_waits(sqlite_url, monkeypatch):
    app = semel.App("shop", url=sqlite_url)
    pay, _ = scripted(app)

    async def broken(tx, seen):
        raise RuntimeError("strange")

    async with app.open(work=False):
        monkeypatch.setattr(rows, "past_versions", broken)
        for key in ("first", "second"):
            with pytest.raises(semel.Unavailable, match="strange"):
                await pay.once(key).run()


async def test_a_path_that_cannot_be_looked_at_is_unavailable(sqlite_url):
    with pytest.raises(semel.Unavailable, match="too long"):
        await semel.App("shop", url=sqlite_url + "x" * 300).__aenter__()
