import random
import signal

import pytest

import semel
from tests.crashes.program import shop
from tests.support.scripted import in_doubt, sql
from tests.support.waiting import reaches

KILLED = -signal.SIGKILL
KILLS = 5


@pytest.mark.parametrize("kind", ["plain", "prepares", "checked"])
async def test_killed_again_and_again_under_load(stage, url, kind):
    chance, told = random.Random(kind), {}
    process = stage.start("load", url, kind, "0-", "20000")
    for life in range(1, KILLS + 1):
        successor = stage.start("load", url, kind, f"{life}-", "20000") if life < KILLS else None
        process.stdin.write("go\n")
        told |= dict(process.stdout.readline().split() for _ in range(chance.randrange(40, 160)))
        process.kill()
        told |= stage.heard(process, KILLED)
        process = successor
    del told["open"]

    app, _ = shop(url, stage.statement, checked=kind == "checked", prepares=kind == "prepares")
    async with app:
        for command in await app.list(state="pending", limit=10_000):
            await app.wait(command.id)
        await app.drain()
        commands = {command.key: command for command in await app.list(limit=10_000)}
    effects = stage.effects()

    def keys(state):
        return {key for key, command in commands.items() if command.state == state}

    assert len(effects) == len(set(effects)), "no duplicate"
    assert told.keys() <= commands.keys() == keys("succeeded") | keys("failed") | keys("in_doubt")
    assert keys("succeeded") <= set(effects) <= keys("succeeded") | keys("in_doubt")
    assert all(key.endswith("7") for key in keys("failed")), "no false failure"
    for key, answer in told.items():
        command = commands[key]
        assert answer in ("accepted", "Failed" if command.state == "failed" else command.result)
    interrupted = [c for c in commands.values() if any("died" in (e.text or "") for e in c.history)]
    assert interrupted, "the kills must land on attempts under way"
    assert len(keys("in_doubt")) <= (0 if kind == "checked" else 16 * KILLS)


@pytest.mark.parametrize("flag", ["plain", "approval"])
async def test_killed_after_the_effect_it_stays_in_doubt_long_after_every_timeout(stage, url, flag):
    stage.run("die_after_the_effect", url, flag, status=KILLED)
    year = 365 * 86_400
    sql(url, f"UPDATE semel_workers SET lease_until = lease_until - {year}")
    sql(url, f"UPDATE semel_commands SET began_at = began_at - {year}, deadline = began_at - 1")
    app, pay = shop(url, stage.statement, approval=flag == "approval")
    async with app:
        command = await in_doubt(pay)
        with pytest.raises(semel.InvalidInput, match="not held"):
            await app.approve(command.id)
        await app.drain()
    assert stage.effects() == ["k"]


async def test_a_restart_settles_without_waiting_for_a_ten_day_lease(stage, url):
    stage.run("die_after_the_effect", url, status=KILLED)
    app, pay = shop(url, stage.statement, checked=True)
    async with app:
        assert await pay.once("k").run() == "paid-k"
    assert stage.effects() == ["k"]


async def test_recovery_takes_the_stricter_declaration(stage, url):
    stage.run("die_after_the_effect", url, status=KILLED)
    app, pay = shop(url, stage.statement, idempotent=True, prepares=True)
    async with app:
        await in_doubt(pay)
    assert stage.effects() == ["k"]


async def test_commands_of_a_pruned_worker_are_found_by_one_of_the_same_name(
    stage, url, monkeypatch
):
    stage.run("die_after_the_effect", url, status=KILLED)
    [(worker,)] = sql(url, "DELETE FROM semel_workers RETURNING id")
    monkeypatch.setattr("semel.host.Host.process_name", lambda _: worker.rpartition("-")[0])
    app, pay = shop(url, stage.statement, checked=True)
    async with app:
        await reaches(app, pay, "k", "succeeded")
    assert stage.effects() == ["k"]


async def test_a_person_can_settle_it_with_no_worker_running(stage, url):
    stage.run("die_after_the_effect", url, status=KILLED)
    app, pay = shop(url, stage.statement)
    async with app.open(work=False):
        await app.resolve((await app.get(pay, "k")).id, semel.Happened("seen"))
        assert await pay.once("k").run() == "seen"
