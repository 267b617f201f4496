"""A restore or a move meets a workflow's retry, a person's decision or a step of the clock."""

import json
import time

import pytest

import semel
from semel.host import Host
from tests.operations.test_put_back import back_up
from tests.support.scripted import ends, in_doubt, lost_reply, scripted
from tests.support.waiting import eventually, reaches


@pytest.mark.parametrize("args", [None, {"cents": 2}])
@pytest.mark.parametrize("depth", [0, 2])
async def test_a_child_that_a_lost_pass_retried_does_not_run_again(app, url, cli, depth, args):
    pay, target = scripted(app, semel.Refused("no funds"))

    @app.workflow
    async def order(ctx, depth: int, cents: int) -> str:
        if depth:
            return await order.once(ctx.child_key("inner")).run(depth - 1, cents)
        return await pay.once("k").run(cents)

    async with app:
        root = await ends(semel.Failed, order, "o", depth=depth, cents=1)
    async with app.open(work=False):
        await app.retry(root.id, args=args)
    put_back = back_up(url)
    async with app:
        await reaches(app, "order", "o", "succeeded")
    put_back()
    await cli("restored", url=url)
    async with app:
        child = await reaches(app, "pay", "k", "in_doubt")
        await app.resolve(child.id, semel.Happened("found"))
        assert (await reaches(app, "order", "o", "succeeded")).result == "found"
    assert len(target.effects) == 1


async def test_a_cancel_is_refused_while_a_restore_is_yet_to_be_marked(app, url, cli):
    pay, target = scripted(app)
    async with app.open(work=False):
        command = await pay.once("k").submit()
    put_back = back_up(url)
    async with app:
        await app.drain()
    put_back()
    assert "semel restored" in (await cli("cancel", command.id, url=url, status=2)).stderr
    await cli("restored", url=url)
    async with app.open(work=False):
        assert (await app.cancel(command.id)).state == "in_doubt"
    assert len(target.effects) == 1


async def test_a_move_after_a_step_of_the_clock_keeps_the_wait_for_absence(
    url, cli, tmp_path, monkeypatch
):
    old, snapshot = f"sqlite:///{tmp_path}/old.db", tmp_path / "snapshot.jsonl"
    app = semel.App("shop")
    pay, target = scripted(app, lost_reply())
    asked = []

    @pay.check(trust_absence_after=600)
    async def not_listed_yet(ctx, cents: int = 1):
        asked.append(ctx.key)
        return semel.DidNotHappen()

    with monkeypatch.context() as slow_clock:  # it is put right after the worker has stopped
        slow_clock.setattr(Host, "time", lambda _: time.time() - 3_600)
        async with app.open(url=old):
            await in_doubt(pay)
    await cli("export", snapshot, url=old)
    await cli("import", snapshot, url=url)
    asked.clear()
    async with app.open(url=url):
        await eventually(lambda: asked)
        await app.drain()
        assert (await app.get(pay, "k")).state == "in_doubt"
    assert len(target.effects) == 1


@pytest.mark.parametrize("told", [False, True])
async def test_a_restore_is_marked_once_though_the_clock_was_set_back(app, url, cli, caplog, told):
    pay, _ = scripted(app)
    async with app.open(work=False):
        command = await pay.once("k", delay="1d").submit()
    put_back = back_up(url)
    async with app:
        ledger = app._binding.engine.ledger
        file, ledger_id = ledger.database.mark_file(ledger.id), ledger.id
    # PostgreSQL's clock cannot be stepped here, so the mark is moved ahead of it instead.
    _, worker, value, at = json.loads(file.read_text())
    file.write_text(json.dumps([ledger_id, worker, value, at + 3_600]))
    put_back()
    if told:
        await cli("restored", url=url)
        await cli("cancel", command.id, url=url)
    async with app:
        story = [line.event for line in (await app.get(pay, "k")).history]
    assert story.count("restored") == 1
    assert caplog.text.count("has lost commits") == (not told)


async def test_a_live_worker_gets_past_a_restore_just_after_a_step_back(sqlite_url, monkeypatch):
    app = semel.App("shop", url=sqlite_url)
    pay, _ = scripted(app)
    async with app.open(work=False):
        await pay.once("k", delay="1d").submit()
    put_back = back_up(sqlite_url)
    async with app:
        put_back()
        monkeypatch.setattr(Host, "time", lambda _: time.time() - 3_600)
        await reaches(app, "pay", "k", "in_doubt")
        assert await pay.once("new").run() == "receipt-1"
        story = [line.event for line in (await app.get(pay, "k")).history]
    assert story.count("restored") == 1
