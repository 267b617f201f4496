"""SIGKILL and SIGSTOP of real workers. Effects are counted at the bank."""

import pytest

from tests.fleet.bank import submit
from tests.fleet.processes import all_succeeded, freeze, heartbeat_of, kill, thaw
from tests.support.waiting import eventually, reaches

pytestmark = pytest.mark.timeout(300)


def payouts(count):
    return {f"k{number}": {} for number in range(count)}


async def kill_three_workers_under_load(fleet, keys, **settings):
    async with fleet.app().open(work=False) as app:
        await app.submit_many("payout", keys)
    for _ in range(3):
        goal = min(fleet.bank.effects().total() + 30, len(keys) - 16)
        worker = fleet.launch(concurrency=8, **settings)
        await eventually(lambda goal=goal: fleet.bank.effects().total() >= goal)
        kill(worker)


async def test_a_kill_leaves_at_most_its_slots_in_doubt_and_repeats_nothing(fleet):
    keys = payouts(400)
    await kill_three_workers_under_load(fleet, keys)
    async with fleet.app() as app:
        await app.drain()
        commands = await app.list(limit=1_000)
    doubted = {command.key for command in commands if command.state == "in_doubt"}
    succeeded = {command.key for command in commands if command.state == "succeeded"}
    effects = fleet.bank.effects()
    assert doubted | succeeded == set(keys)
    assert len(doubted) <= 3 * 8
    assert succeeded <= set(effects)
    assert set(effects.values()) == {1}


async def test_with_a_check_kills_lose_nothing_either(fleet):
    keys = payouts(400)
    # A check whose worker is killed is asked again after the action's timeout.
    await kill_three_workers_under_load(fleet, keys, trust=0.1, timeout=20)
    async with fleet.app(trust=0.1, timeout=20) as app:
        commands = await all_succeeded(app, keys)
    assert fleet.bank.effects() == dict.fromkeys(keys, 1)
    assert not any(command.conflict for command in commands)


@pytest.mark.parametrize(("stall", "state"), [("before", "succeeded"), ("after", "in_doubt")])
async def test_a_kill_before_the_irreversible_block_is_harmless(fleet, stall, state):
    worker = await fleet.start(stall=stall)
    async with fleet.app().open(work=False) as app:
        await submit(app, "k", "prepared")
    await eventually(fleet.bank.waiting)
    kill(worker)
    async with fleet.app() as app:
        await reaches(app, "prepared", "k", state)
    assert fleet.bank.effects() == {"k": 1}


async def test_a_check_whose_worker_dies_is_asked_again_without_waiting_for_its_timeout(fleet):
    asking = await fleet.start(stall="check", trust=0, timeout=3600)
    async with fleet.app().open(work=False) as app:
        await submit(app, "k", lose_reply=True)
    await eventually(fleet.bank.waiting)
    kill(asking)
    async with fleet.app(trust=0, timeout=3600) as app:
        await reaches(app, "payout", "k", "succeeded")
    assert fleet.bank.effects() == {"k": 1}


async def test_a_death_on_another_machine_is_found_by_its_lease(postgres_fleet):
    fleet = postgres_fleet
    worker = await fleet.start(stall="after", lease=1, elsewhere=True)
    async with fleet.app().open(work=False) as app:
        await app.submit_many("payout", {"k": {}, "behind": {}}, lane="a")
    await eventually(fleet.bank.waiting)
    kill(worker)
    async with fleet.app() as app:
        command = await reaches(app, "payout", "k", "in_doubt")
        await app.drain()
    assert "lease" in command.reason
    assert fleet.bank.effects() == {"k": 1}


async def test_a_workflow_killed_three_times_pays_each_child_once(fleet):
    async with fleet.app().open(work=False) as app:
        await submit(app, "k", "three")
    for count, name in enumerate("abc", 1):
        worker = fleet.launch(stall=f"child {name}")
        await eventually(lambda count=count: len(fleet.bank.waiting()) == count)
        kill(worker)
    async with fleet.app() as app:
        command = await reaches(app, "three", "k", "succeeded")
    assert command.result == [f"receipt-three/k/{name}" for name in "abc"]
    assert fleet.bank.effects() == {f"three/k/{name}": 1 for name in "abc"}


async def test_the_in_doubt_hook_outlives_the_process_that_fired_it(fleet):
    worker = await fleet.start(hook=True, stall="hook")
    async with fleet.app().open(work=False) as app:
        await submit(app, "k", lose_reply=True)
        await reaches(app, "payout", "k", "in_doubt")
    kill(worker)
    assert fleet.bank.read("pages") == []
    async with fleet.app(hook=True) as app:
        await eventually(lambda: app.list(action="hook:page", state="succeeded"))
    assert [key for key, _ in fleet.bank.read("pages")] == ["k"]
    assert fleet.bank.effects() == {"k": 1}


async def frozen_in_its_handler(fleet, keys, action="payout", **settings):
    worker = await fleet.start(lease=1, concurrency=1, **settings)
    async with fleet.app().open(work=False) as app:
        await app.submit_many(action, keys)
        await eventually(fleet.bank.waiting)
        await freeze(worker, app)
    return worker


async def test_a_frozen_workers_late_result_is_kept(fleet):
    keys = payouts(20)
    frozen = await frozen_in_its_handler(fleet, keys, stall="after")
    (key,) = fleet.bank.waiting()
    async with fleet.app() as app:
        await reaches(app, "payout", key, "in_doubt")
        await all_succeeded(app, keys.keys() - {key})
        fleet.bank.open_gate()
        thaw(frozen)
        command = await reaches(app, "payout", key, "succeeded")
    assert (command.result, command.conflict) == (f"receipt-{key}", False)
    assert fleet.bank.effects() == dict.fromkeys(keys, 1)
    assert [k for k, process in fleet.bank.read("effects") if process == frozen.pid] == [key]


async def test_a_worker_frozen_while_preparing_wakes_to_a_closed_door(fleet):
    frozen = await frozen_in_its_handler(fleet, {"k": {}}, "prepared", stall="before")
    async with fleet.app() as app:
        before = await reaches(app, "prepared", "k", "succeeded")
        fleet.bank.open_gate()
        thaw(frozen)

        async def is_awake_and_idle():
            beat = await heartbeat_of(frozen, app)
            return beat.alive and not beat.running and beat.seen_at > before.finished_at.timestamp()

        await eventually(is_awake_and_idle)
        await submit(app, "next", "prepared")
        await reaches(app, "prepared", "next", "succeeded")
        assert not (await app.get("prepared", "k")).conflict
    assert fleet.bank.effects() == {"k": 1, "next": 1}


async def test_a_freeze_that_beats_the_check_is_reported_as_a_conflict(fleet):
    settings = {"timeout": 1.5, "trust": 0.1}
    frozen = await frozen_in_its_handler(fleet, {"k": {}}, stall="before", **settings)
    async with fleet.app(trust=0.1) as app:
        assert not (await reaches(app, "payout", "k", "succeeded")).conflict
        fleet.bank.open_gate()
        thaw(frozen)

        async def in_conflict():
            command = await app.get("payout", "k")
            return command if command.conflict else None

        command = await eventually(in_conflict)
    assert fleet.bank.effects() == {"k": 2}
    assert [attempt.outcome for attempt in command.attempts].count("happened") == 2
    (line,) = [line for line in command.history if line.event == "conflict"]
    assert "after it had been ruled out" in line.text


async def test_a_freeze_within_the_checks_waiting_time_repeats_nothing(fleet):
    frozen = await frozen_in_its_handler(fleet, {"k": {}}, stall="before", trust="1h")
    async with fleet.app(trust="1h") as app:
        assert (await app.wait((await app.get("payout", "k")).id)).state == "in_doubt"
        fleet.bank.open_gate()
        thaw(frozen)
        assert not (await reaches(app, "payout", "k", "succeeded")).conflict
    assert fleet.bank.effects() == {"k": 1}
