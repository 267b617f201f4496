"""The module against the stand-in's own parts, over a real sidecar and bridge in this process."""

import json

import pytest

import semel
import semel_uo
from semel_uo.shard.town import Town
from tests.support.waiting import eventually
from tests.uo.site import KILLED


async def test_a_disabled_write_plane_is_final_and_the_run_log_says_so(site):
    site.type("writes off")
    await site.publish(
        ("uo.broadcast", {"text": "Hail"}), ("uo.news.post", {"title": "a", "body": "b"})
    )
    run = await site.run_reaches(await site.app.plans.start("fair", key="k"))
    refusals = [line for line in run["log"] if "admin write plane disabled" in line["text"]]
    assert (len(refusals), run["resources"], run["budgets"]["uo.broadcasts"]["used"]) == (2, [], 0)
    assert site.printed("shard")[1:] == [
        "refused broadcast: admin write plane disabled",
        "refused news.post: admin write plane disabled",
    ]
    assert site.printed("broadcast") == site.printed("audit") == []


async def test_a_post_is_a_resource_of_this_boot_under_its_token(site):
    ref = await semel_uo.news_post.once("k", actor="ann").run("Fair", "At noon")
    command = await site.app.get("uo.news.post", "k")
    (resource,) = await site.app.plans.resources()
    assert ref == resource["ref"] == f"evt-{command.token}"
    assert resource["stamp"] == site.rig.bridge.boot_id
    assert site.printed("audit") == ["news.post by ann"]
    await site.rig.post(name="news.post", args={"id": ref, "title": "Fair", "body": "At dusk"})
    assert site.town.articles == {ref: "Fair: At dusk"}


async def test_a_refused_post_that_is_retried_is_one_resource(site):
    site.type("writes off")
    with pytest.raises(semel.Failed) as refusal:
        await semel_uo.news_post.once("k").run("Fair", "At noon")
    site.type("writes on")
    await site.app.retry(refusal.value.command.id)  # which gives it a new token
    ref = await semel_uo.news_post.once("k").run("Fair", "At noon")
    assert [found["ref"] for found in await site.app.plans.resources()] == [ref]
    assert list(site.town.articles) == [ref]


async def test_teardown_of_a_line_that_has_expired_succeeds(site):
    post = ("uo.towncrier.post", {"lines": ["Hear ye"], "duration": "1m30s"})
    await site.publish(post, until={"after": "1h"})
    run = await site.app.plans.start("fair", key="k")
    await eventually(lambda: site.town.cries)
    site.skipped_seconds = 90
    site.town.tick()
    await site.app.plans.control(run["id"], "cancel")
    assert [found["state"] for found in (await site.run_reaches(run))["resources"]] == ["reverted"]
    assert site.printed("crier") == ["posted for 90 s: Hear ye", "expired: Hear ye"]


async def test_only_a_kill_starts_a_plan_and_it_names_where_the_boss_fell(site):
    text = "${event.damage.0.player} freed ${event.region}"
    await site.publish(("uo.broadcast", {"text": text}), trigger={"event": KILLED})
    site.type("spawn Ogre", "hit a bard 99", "despawn", "spawn Ogre", "reset")
    site.type("spawn Ogre", "move Felucca 155 155", "hit a mage 5", "disconnect")
    site.type("hit a knight 7", "hit a mage 4", "move Felucca 115 115", "kill a knight")
    damage = [{"player": "a mage", "amount": 9}, {"player": "a knight", "amount": 7}]
    where = {"region": "Oakford", "facet": "Felucca", "x": 115, "y": 115}
    assert await site.kills(1) == [{"boss": "Ogre", "damage": damage, "killer": "a knight"} | where]
    (run,) = await site.app.plans.runs()
    await site.run_reaches(run)
    assert site.printed("broadcast") == ["a mage freed Oakford"]


async def test_what_a_kill_lacks_stays_absent(site):
    site.type("spawn Ogre", "move Felucca 5 5", "kill")
    table = [{"player": "a", "amount": 1, "guild": "x"}, {"player": "b", "amount": 2}]
    table += [{"player": None, "amount": 9}, {"amount": 8}]
    for data in ({"region": None, "killer": "", "damage": None, "later": 1}, {"damage": table}):
        site.rig.bridge.emit("champ.boss.killed", {"boss": "Ogre"} | data)
    assert await site.kills(3) == [
        {"boss": "Ogre", "damage": [], "facet": "Felucca", "x": 5, "y": 5},
        {"boss": "Ogre", "damage": []},
        {"boss": "Ogre", "damage": [{"player": "b", "amount": 2}, {"player": "a", "amount": 1}]},
    ]


async def test_the_longest_texts_arrive_and_stay_text(site):
    await semel_uo.news_post.once("k").run("\U0001f409" * 500, "\U0001f409" * 20_000)
    await semel_uo.towncrier_announce.once("k").run(["\U0001f409" * 500] * 32)
    await semel_uo.broadcast.once("k").run("\x1b[2J\n[audit] forged")
    assert site.printed("broadcast") == [r"\x1b[2J\n[audit] forged"]
    assert len(site.printed("audit")) == 3


@pytest.mark.parametrize(
    ("action", "args", "cause"),
    [
        ("uo.broadcast", {"text": " "}, "text: .*blank"),
        ("uo.broadcast", {"text": "x" * 501}, "at most 500 characters"),
        ("uo.towncrier.announce", {"lines": []}, "at least 1 item"),
        ("uo.towncrier.post", {"lines": ["a"], "duration": "soon"}, 'text such as "10m"'),
        ("uo.towncrier.post", {"lines": ["a"], "duration": "31d"}, "1 second to 30 days"),
    ],
)
async def test_the_dry_run_names_a_bad_argument(app, action, args, cause):
    plan = {"name": "fair", "phases": [{"name": "a", "steps": [{"action": action, "args": args}]}]}
    async with app.open(work=False):
        with pytest.raises(semel.InvalidInput, match=cause):
            await app.plans.publish(json.dumps(plan))


async def test_options_need_the_folder_and_no_shard(app, servuo, monkeypatch):
    async with app.open(work=False):
        with pytest.raises(semel.InvalidInput, match="SEMEL_UO_FOLDER"):
            await app.plans.options("uo.regions")
        monkeypatch.setenv("SEMEL_UO_FOLDER", str(servuo))
        assert (await app.plans.options("uo.creatures"))[0] == ("direwolf", "DireWolf")
        (servuo / "Spawns/felucca.xml").write_text("half saved")
        regions = await app.plans.options("uo.regions")
        assert (len(regions), regions[-1]) == (4, ("TerMur/Oakford", "Oakford (TerMur)"))
        landmarks = await app.plans.options("uo.landmarks")
        assert landmarks[0] == ("TerMur/Towns/Well", "Well (TerMur, Towns)")


async def test_a_bad_address_is_named_and_nothing_is_sent(site, monkeypatch):
    monkeypatch.setenv("SEMEL_LINK_URL", site.rig.url.removeprefix("http://"))
    with pytest.raises(semel.Failed, match=r"\$SEMEL_LINK_URL must be a URL"):
        await semel_uo.broadcast.once("k").run("Hail")
    assert site.printed("broadcast") == []


async def test_the_stand_in_names_what_it_cannot_take(site):
    for line, cause in {
        "kill": "no boss is up",
        "hit a mage hard": "'hard' is no whole number",
        "dance": "type help",
    }.items():
        with pytest.raises(ValueError, match=cause):
            site.type(line)
    status, answer = await site.rig.post(name="towncrier.post", args={"id": "a", "lines": "one"})
    assert (status, answer["reason"]) == (400, "lines must be a list of one or more texts")


async def test_a_teardown_that_is_stuck_ends_at_the_next_boot(site):
    await site.publish(("uo.news.post", {"title": "a", "body": "b"}), until={"after": "1h"})
    run = await site.app.plans.start("fair", key="k")
    await eventually(lambda: site.town.articles)
    site.type("writes off")
    await site.app.plans.control(run["id"], "cancel")
    assert "admin write plane disabled" in str((await site.run_reaches(run, "stuck"))["log"])
    await site.rig.boot()
    assert [found["state"] for found in (await site.run_reaches(run))["resources"]] == ["orphaned"]


async def test_a_restart_after_a_lost_reply_is_doubt_and_no_second_broadcast(site):
    await site.publish(("uo.broadcast", {"text": "Hail"}))

    def restart():
        site.rig.start()
        Town(site.rig.bridge)

    site.rig.bridge.disconnect = restart
    site.type("drop")
    run = await site.run_reaches(await site.app.plans.start("fair", key="k"))
    assert (run["state"], run["phases"][0]["steps"][0]["state"]) == ("completed", "in_doubt")
    assert site.printed("broadcast") == ["Hail"]
