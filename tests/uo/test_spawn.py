"""`uo.spawn`, and what a restart does to it and to posts, against the stand-in."""

import json

import pytest

import semel
import semel_uo
from semel_uo import Atlas, walking
from semel_uo.shard.herds import Herds
from semel_uo.shard.town import Town
from tests.support.waiting import PATIENCE_SECONDS, eventually, reaches

ORCS = {"creature": "orc", "at": "TerMur/Towns/Well", "count": 3}
APPEARED = "appeared: 3 of orc at TerMur 1 2"


@pytest.fixture(autouse=True)
def _folder(servuo, monkeypatch):
    monkeypatch.setenv("SEMEL_UO_FOLDER", str(servuo))


@pytest.fixture
def restart(site, servuo, tmp_path):
    """Crashes the shard, which comes back with its last save."""

    def furnish():
        herds = Herds(Atlas.load(servuo), tmp_path / "world.json")
        site.town = Town(site.rig.bridge, herds=herds)

    def restart():
        site.rig.start()
        furnish()

    restart()
    return restart


async def states(site):
    return [found["state"] for found in await site.app.plans.resources()]


async def reconciled(site):
    await eventually(lambda: site.rig.bridge.connected)
    for command in await semel_uo.module.reconcile():
        await reaches(site.app, command.action, command.key, "succeeded")
    return await states(site)


async def begin(site, *steps, **fields):
    await eventually(lambda: site.rig.bridge.connected)
    await site.publish(*steps, until={"after": "1h"}, **fields)
    run = await site.app.plans.start("fair", key="k")

    async def waiting():
        steps = (await site.app.plans.run(run["id"]))["phases"][0]["steps"]
        return all(step["state"] == "succeeded" for step in steps)

    await eventually(waiting)
    return run


async def test_creatures_are_charged_to_the_run_and_removed_by_its_teardown(site):
    spot = {"facet": "Felucca", "x": 7, "y": 8}
    run = await begin(site, ("uo.spawn", ORCS), ("uo.spawn", {"creature": "direwolf", "at": spot}))
    site.type("slay 1")
    await site.app.plans.control(run["id"], "cancel")
    run = await site.run_reaches(run)
    assert (run["budgets"]["uo.creatures"]["used"], await states(site)) == (4, ["reverted"] * 2)
    assert site.printed("spawn") == [
        APPEARED,
        "appeared: 1 of DireWolf at Felucca 7 8",
        "slain: 1 of orc",
        "removed: 1 of DireWolf at Felucca 7 8",
        "removed: 2 of orc at TerMur 1 2",
    ]


@pytest.mark.parametrize("saved", [True, False])
async def test_after_a_restart_the_shard_says_whether_they_are_there(site, restart, saved):
    run = await begin(site, ("uo.spawn", ORCS))
    site.type("save" if saved else "look", "slay 3")
    assert await reconciled(site) == ["in_force"]  # a crash may yet raise them
    restart()
    assert await reconciled(site) == ["in_force" if saved else "orphaned"]
    await site.app.plans.control(run["id"], "cancel")
    await site.run_reaches(run)
    assert site.printed("spawn")[2:] == ["removed: 3 of orc at TerMur 1 2"] * saved
    restart()
    assert site.town.herds.alive([r["ref"] for r in await site.app.plans.resources()]) == {}


@pytest.mark.parametrize("saved", [True, False])
async def test_a_reply_lost_across_a_restart_leaves_one_lot_of_creatures(site, restart, saved):
    def crash():
        site.type("save" if saved else "look")
        restart()

    site.rig.bridge.disconnect = crash
    site.type("drop")
    await eventually(lambda: site.rig.bridge.connected)
    ref = await semel_uo.spawn.once("k").run(**ORCS)
    assert site.printed("spawn") == [APPEARED] * (1 if saved else 2)
    assert (site.town.herds.alive([ref]), await reconciled(site)) == ({ref: 3}, ["in_force"])


async def test_a_post_whose_reply_was_lost_across_a_restart_is_posted_again(site, restart):
    site.rig.bridge.disconnect = restart
    site.type("drop")
    run = await begin(site, ("uo.news.post", {"title": "Fair", "body": "At noon"}))
    (resource,) = await site.app.plans.resources()
    assert (resource["stamp"], await reconciled(site)) == (site.rig.bridge.boot_id, ["in_force"])
    assert site.town.articles == {resource["ref"]: "Fair: At noon"}
    await site.app.plans.control(run["id"], "cancel")
    await site.run_reaches(run)
    assert (site.town.articles, await states(site)) == ({}, ["reverted"])


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ({"count": 11}, "uo.creatures"),
        ({"count": 0}, "greater than or equal to 1"),
        ({"creature": "orcc"}, "orcc"),
        ({"at": "TerMur/Wel"}, "TerMur/Wel"),
        ({"at": {"facet": "Felucca", "x": 1}}, "y"),
        ({"at": {"facet": "Felucca", "x": 1, "y": 1, "height": 3}}, "height"),
    ],
)
async def test_the_dry_run_names_a_bad_spawn(app, args, cause):
    step = {"action": "uo.spawn", "args": ORCS | args}
    async with app.open(work=False):
        with pytest.raises(semel.InvalidInput, match=cause):
            await app.plans.publish(
                json.dumps({"name": "fair", "phases": [{"name": "a", "steps": [step]}]})
            )


async def test_a_name_that_no_dry_run_saw_is_refused_before_anything_appears(site, restart):
    await eventually(lambda: site.rig.bridge.connected)
    for cause, args in {
        "no creature 'orcc'; did you mean 'orc'": {"creature": "Orcc"},
        "no landmark 'Well'": {"at": "Well"},
        "no facet 'Moon'": {"at": {"facet": "Moon", "x": 1, "y": 1}},
    }.items():
        with pytest.raises(semel.Failed, match=cause):
            await semel_uo.spawn.once(cause).run(**ORCS | args)
    assert site.printed("spawn") == await states(site) == []


async def test_the_walk_passes_on_the_stand_in_and_catches_a_post_that_stays(site):
    assert await walking.walk(("Felucca", 1, 2), PATIENCE_SECONDS)
    assert site.town.cries == site.town.articles == {}

    class Stuck(dict):
        def pop(self, *args):
            return None

    site.town.articles = Stuck()
    assert not await walking.walk(None, PATIENCE_SECONDS)
    assert site.printed("shard").count("dropped the reply to towncrier.post") == 2
    assert "failed  its removal: news.remove succeeded, but the shard still" in str(site.output)


async def test_the_walk_says_why_it_cannot_pair(site, monkeypatch):
    await site.rig.stop()
    assert not await walking.walk(None, PATIENCE_SECONDS)
    monkeypatch.setenv("SEMEL_LINK_TOKEN", "another")
    assert not await walking.walk(None, PATIENCE_SECONDS)
    assert [line for line in site.output if line.startswith("failed")] == [
        "failed  pairing: the sidecar is up, but the bridge is not connected: "
        "the connection was closed",
        "failed  pairing: the sidecar's token is missing or wrong",
    ]


async def test_a_spawn_stays_in_force_while_the_shard_is_down_and_is_removed_after(site, restart):
    run = await begin(site, ("uo.spawn", ORCS))
    site.type("save")
    await site.rig.stop()
    for command in await semel_uo.module.reconcile():
        await reaches(site.app, command.action, command.key, "succeeded")
    await site.app.plans.control(run["id"], "cancel")

    async def has_tried():
        found = await site.app.list(action="semel.revert.uo.spawn")
        return found and "not connected" in (found[0].reason or "")

    await eventually(has_tried)
    assert await states(site) == ["in_force"]
    restart()
    await site.run_reaches(run)
    assert site.printed("spawn") == [APPEARED, "removed: 3 of orc at TerMur 1 2"]
