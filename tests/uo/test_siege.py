"""The example siege. What players hear is counted in the shard's own output."""

import asyncio
import contextlib
import re

import pytest

from semel.link import conformance
from tests.link.support import listen, port_of
from tests.support.waiting import PATIENCE_SECONDS, eventually
from tests.uo.stage import EXAMPLES, Stage

PLAN = (EXAMPLES / "siege.yaml").read_text()
OPENING = "Orcs are at the gates of Yew!"
VICTORY = "The warlord has fallen, and Yew is free!"
FIGHT = ("spawn The warlord", "hit a mage 9", "hit an archer 14", "kill a mage")
NOTHING_UP = "crier posts: 0, articles: 0"
BOTH_UP = "crier posts: 1, articles: 1"


@pytest.fixture
async def stage(sqlite_url):
    async with contextlib.AsyncExitStack() as stack:
        yield Stage(stack, sqlite_url)


async def run_where(stage, run_id, holds):
    async def there():
        run = await stage.api("GET", f"/runs/{run_id}")
        return holds(run) and run

    return await eventually(there)


def waits_for_the_kill(run):
    return (run["reason"] or "").startswith("Waiting for uo.champ.boss.killed")


def is_torn_down(run):
    return run["teardown"] == "done"


def states(run):
    return {found["action"]: found["state"] for found in run["resources"]}


def both(state):
    return {"uo.towncrier.post": state, "uo.news.post": state}


async def begin(stage, key):
    run = await stage.api("POST", "/plans/siege/runs", key, json={})
    return await run_where(stage, run["id"], waits_for_the_kill)


async def commands(stage, action, count=0):
    """All of them, once there are at least this many."""

    async def listed():
        page = await stage.api("GET", f"/commands?action={action}")
        return len(page["commands"]) >= count and page

    return (await eventually(listed))["commands"]


@pytest.mark.timeout(300)
async def test_the_siege_across_three_processes(stage):
    await stage.start_sidecar()
    boots = [await stage.boot_shard() for _ in range(3)]
    await stage.start_server()
    shard = stage.shard
    await commands(stage, "semel.reconcile.uo.news.post", 2)  # at its start, and on hearing a boot

    # The dry run refuses two broadcasts against a cap of one.
    capped = PLAN.replace("uo.broadcasts: 2", "uo.broadcasts: 1")
    report = await stage.api("POST", "/plan-checks", json={"source": capped})
    assert report["budgets"] == [{"budget": "uo.broadcasts", "asked": 2, "cap": 1}]
    assert not report["ok"] and "uo.broadcasts" in str(report["problems"])
    # Without its schedule, which on a Saturday night would start a run of its own.
    await stage.api("POST", "/plans", json={"source": re.sub("schedule:.*", "", PLAN)})

    # All three verbs arrive with the run as actor, and a dropped reply gives one broadcast.
    shard.type("drop")
    await shard.says("will be dropped")
    run = await begin(stage, "first")
    assert await shard.look() == BOTH_UP
    assert shard.printed("broadcast") == [OPENING]
    verbs = ["broadcast", "towncrier.post", "news.post"]
    assert shard.printed("audit") == [f"{verb} by event:{run['id']}" for verb in verbs]
    sent = await stage.api("GET", f"/commands/{run['phases'][0]['steps'][0]['command']}")
    outcomes = [attempt["outcome"] for attempt in sent["attempts"]]
    assert (outcomes[0], outcomes[-1]) == ("unknown", "happened")
    assert {found["stamp"] for found in run["resources"]} == {boots[2]}

    # A reconnect's backfill, with three boots and a kill, orphans nothing and advances nothing.
    stage.relay.cut()
    shard.type("spawn An unheard boss", "kill")
    await shard.says("An unheard boss is slain in Yew")
    await stage.sidecar_has("An unheard boss")
    stage.relay.mended.set()
    backfill = await stage.relay.backfill()
    assert set(re.findall(r'"bootId": "(\w+)"', backfill)) == set(boots)
    shard.type("spawn A distant boss", "move Felucca 1 1", "kill")  # live, so it follows all that
    await commands(stage, "semel.event.uo.champ.boss.killed", 2)
    run = await stage.api("GET", f"/runs/{run['id']}")
    assert waits_for_the_kill(run) and states(run) == both("in_force")
    assert len(await commands(stage, "semel.reconcile.uo.news.post")) == 2

    # A boss kill advances the phase, and teardown removes the crier line and the article.
    shard.type(*FIGHT)
    run = await run_where(stage, run["id"], is_torn_down)
    assert (run["state"], states(run)) == ("completed", both("reverted"))
    assert await shard.look() == NOTHING_UP
    assert shard.printed("broadcast") == [OPENING, VICTORY]
    assert "cries once: Hail an archer, who fought hardest!" in shard.printed("crier")
    verbs += ["broadcast", "towncrier.announce", "news.remove", "towncrier.remove"]
    assert shard.printed("audit") == [f"{verb} by event:{run['id']}" for verb in verbs]

    # A restart in mid-run orphans exactly the two resources, which teardown then leaves alone.
    run = await begin(stage, "second")
    await stage.boot_shard()
    shard = stage.shard
    await run_where(stage, run["id"], lambda run: states(run) == both("orphaned"))
    shard.type(*FIGHT)
    run = await run_where(stage, run["id"], is_torn_down)
    assert (run["state"], await shard.look()) == ("completed", NOTHING_UP)
    assert [line.split()[0] for line in shard.printed("audit")] == verbs[3:5]
    assert [found["revert"] for found in run["resources"]] == [None, None]
    everything = (await stage.api("GET", "/resources"))["resources"]
    assert sorted(found["state"] for found in everything) == ["orphaned"] * 2 + ["reverted"] * 2


async def test_one_command_rehearses_the_siege(stage):
    rehearsal = await stage.python(EXAMPLES / "siege_rehearsal.py")
    assert await rehearsal.ended() == 0, rehearsal.lines
    assert rehearsal.printed("broadcast") == [OPENING, VICTORY.replace("The", "The orc")]
    assert rehearsal.lines[-1].endswith("nothing is left in force.")


async def test_the_stand_in_conforms_and_quits(stage):
    with listen() as listener:
        options = ("--bridge-port", port_of(listener), "--conformance")
        shard = await stage.python("-m", "semel_uo.shard", *options)
        found = await asyncio.to_thread(list, conformance.examine(listener, PATIENCE_SECONDS))
    assert {finding.verdict for finding in found} == {"passed"}
    shard.type("quit")
    assert await shard.ended() == 0
