"""The ServUO plugin, as `install` copies it, compiled with Mono against a stand-in of the game."""

import asyncio
import contextlib
import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from semel_uo import walking
from semel_uo.__main__ import main
from tests.link import mono
from tests.link.support import TOKEN, Rig, frames_until
from tests.support.waiting import PATIENCE_SECONDS, eventually

NOTHING = "cries 0, articles 0, creatures 0"
RABBITS = {"creature": "rabbit", "count": 3, "facet": "felucca", "x": 1, "y": 2, "radius": 0}


def install(folder):
    return CliRunner().invoke(main, ["install", str(folder)])


def bare_servuo(folder):
    (folder / "Scripts").mkdir(parents=True)
    (folder / "Data").mkdir()
    (folder / "Data/Regions.xml").touch()
    return folder


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = bare_servuo(tmp_path_factory.mktemp("plugin"))
    assert install(folder).exit_code == 0
    return mono.build(folder / "game.exe", folder / "Scripts", Path(__file__).parent / "csharp")


class Shard:
    def __init__(self, program, folder, rig, stack):
        self.folder, self.rig, self.game = folder, rig, None
        self._program, self._stack = program, stack

    async def boot(self, writes="Writes=true"):
        """Kills the one that is up, as a crash would."""
        state = self.rig.sidecar.pairing.state
        if self.game:
            await self.game.kill()
            await eventually(lambda: not state()["connected"])
        (self.folder / "Config").mkdir(exist_ok=True)
        (self.folder / "Config/Semel.cfg").write_text(f"Port={self.rig.port}\n{writes}\n")
        self.game = await self._stack.enter_async_context(mono.running(self._program, self.folder))
        await eventually(lambda: state()["connected"])

    async def do(self, name, **args):
        status, answer = await self.rig.post(name=name, args=args, actor="ann")
        return answer["result"] if status == 200 else (status, answer["reason"])

    async def after(self, *lines):
        self.game.type(*lines)
        return await self.game.look()


@pytest.fixture
async def shard(program, tmp_path, monkeypatch):
    async with Rig().open() as rig, contextlib.AsyncExitStack() as stack:
        monkeypatch.setenv("SEMEL_LINK_URL", rig.url)
        monkeypatch.setenv("SEMEL_LINK_TOKEN", TOKEN)
        yield Shard(program, tmp_path, rig, stack)


async def test_writes_are_off_until_switched_on_and_then_the_walk_passes(shard, capsys):
    for setting in ("", "Writes=none"):
        await shard.boot(setting)
        assert await shard.do("broadcast", text="Hail") == (403, "admin write plane disabled")
    await shard.game.says("Writes must be true or false, not 'none'")
    assert not await walking.walk(None, PATIENCE_SECONDS)
    assert "failed  the write switch: it is off" in capsys.readouterr().out
    await shard.after("SemelWrites on")
    assert await walking.walk(("Felucca", 1, 2), PATIENCE_SECONDS)
    assert capsys.readouterr().out.endswith("9 passed, 0 failed.\n")
    assert (await shard.after(), shard.game.printed("broadcast")) == (NOTHING, [])


async def test_posts_are_replaced_audited_and_kept_out_of_the_save(shard):
    await shard.boot()
    await shard.do("broadcast", text="Hail {0}")
    await shard.do("towncrier.announce", lines=["one", "two"])
    for _ in range(2):
        await shard.do("towncrier.post", id="a", lines=["Hear ye"], seconds=60)
        await shard.do("news.post", id="a", title="#1 @}{\t<b>", body="<a>\r\nb")
    assert await shard.after("save") == "cries 1, articles 1, creatures 0"
    printed = shard.game.printed
    assert (printed("saved"), printed("broadcast")) == (["cries 0"], ["Hail {0}"])
    assert (printed("crier"), printed("news")[0]) == (["one", "two"], " #1 (at))( (b): (a)<br>b")
    await shard.do("news.post", id="b", title="b", body="b")
    for name, args, status, cause in (
        ("news.post", {"id": "c", "title": "c", "body": "c"}, 422, "the news is full"),
        ("towncrier.post", {"id": "a", "lines": [7], "seconds": 1}, 400, "lines must be a list"),
        ("spawn.create", RABBITS | {"id": "a", "creature": "TownCrier"}, 422, "no creature"),
        ("spawn.create", RABBITS | {"id": "a", "facet": "Internal"}, 422, "no facet"),
        ("spawn.create", RABBITS | {"id": "a", "x": 1_000}, 400, "x must be a whole number"),
    ):
        refused, reason = await shard.do(name, **args)
        assert refused == status and cause in reason
    seen = {"writes": True, "cries": ["a"], "articles": ["a", "b"], "spawns": {}}
    assert await shard.do("look", ids=["a", "b", "c"]) == seen
    audits = (shard.folder / "Logs/Semel/audit.log").read_text().splitlines()
    assert [json.loads(line)["actor"] for line in audits] == ["ann"] * 7


async def test_spawns_follow_the_save_and_a_removal_outlasts_a_crash(shard):
    async def spawns():
        return (await shard.do("look", ids=["saved", "unsaved"]))["spawns"]

    await shard.boot()
    await shard.do("spawn.create", id="saved", **RABBITS)
    await shard.after("save")
    await shard.do("spawn.create", id="unsaved", **RABBITS)
    await shard.after("slay")
    assert await spawns() == {"saved": 0, "unsaved": 0}

    await shard.boot()
    await shard.do("spawn.create", id="saved", **RABBITS)  # a repeat
    assert (await spawns(), await shard.after()) == ({"saved": 3}, NOTHING[:-1] + "3")
    await shard.after("tame")
    await shard.do("spawn.remove", id="saved")
    assert await shard.after() == NOTHING[:-1] + "1"

    await shard.boot()
    assert (await spawns(), await shard.after()) == ({}, NOTHING)


async def test_a_champions_death_names_the_region_the_killer_and_the_damage(shard):
    await shard.boot()
    async with shard.rig.http.ws_connect("/events") as stream:
        shard.game.type("fight")
        kill = (await asyncio.wait_for(frames_until(stream, "champ.boss.killed"), 30))[-1]
    assert kill["data"] == {
        "boss": "The warlord",
        "killer": "a tamer",
        "damage": [{"player": "a tamer", "amount": 10}, {"player": "a mage", "amount": 9}],
        "region": "Yew",
        "facet": "Felucca",
        "x": 5,
        "y": 6,
    }


def test_installing_again_keeps_the_settings_and_sets_older_scripts_aside(tmp_path):
    assert "no ServUO folder" in install(tmp_path).output
    folder = bare_servuo(tmp_path / "my shard")
    assert "Writes are off" in install(folder).output
    settings, plugin = folder / "Config/Semel.cfg", folder / "Scripts/Semel/Plugin"
    assert "\nWrites=false\n" in settings.read_text()
    settings.write_text("Writes=true")
    (plugin / "Older.cs").write_text("class Older {}")
    said = install(folder).output
    assert "Bridge is up to date" in said and "added .old to the names of Older.cs" in said
    assert (settings.read_text(), (plugin / "Older.cs").exists()) == ("Writes=true", False)
    shutil.rmtree(plugin)
    plugin.touch()
    refused = install(folder)
    assert refused.exit_code == 1 and f"Error: {plugin}: File exists" in refused.output
