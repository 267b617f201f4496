"""Runs, schedules and resources that the last release left unfinished go on, each effect once."""

import asyncio
import json
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

import semel
from semel.cli import main
from tests.plans.support import Clock, steps_of
from tests.release import fair
from tests.release.released import check_out
from tests.support.waiting import eventually

EFFECTS = [
    *(f"{json.loads(text)['name']} end" for text in fair.PLANS),
    *(
        f"{banner} {way}"
        for banner in ("sleeping", "running", "oldest", "middle", "newest", "stuck", "loose")
        for way in ("up", "down")
    ),
    *("heard new", "early new", "granted", "doubt lost", "spent", "child 1", "child 2"),
    "yearly end",
]


@pytest.mark.parametrize("way", ["sqlite", "postgres", "snapshot"])
async def test_each_goes_on_from_where_it_stood(way, request, tmp_path, monkeypatch):
    url = request.getfixturevalue("postgres_url" if way == "postgres" else "sqlite_url")
    book, released = tmp_path / "effects", check_out(tmp_path)
    program = [sys.executable, fair.__file__, url, book]
    runs = json.loads(subprocess.check_output(program, env=released))
    if way == "snapshot":
        file = str(tmp_path / "snapshot")
        subprocess.run(
            [sys.executable, "-m", "semel", "export", file, "--url", url], env=released, check=True
        )
        url = f"sqlite:///{tmp_path}/new.db"
        for _ in "12":
            done = await asyncio.to_thread(CliRunner().invoke, main, ["import", file, "--url", url])
            assert done.exit_code == 0, done.output
    clock, app = Clock(monkeypatch), fair.make(url, book)

    if way == "snapshot":  # an import puts the two commands that were running in doubt
        async with app.open(work=False):
            for command in await app.list(state="in_doubt"):
                if command.action != "mail":
                    await app.retry(command.id, force=True, version=command.version)

    async def torn_down(*names):
        async def all_done():
            found = [await app.plans.run(runs[name]) for name in names]
            return all(run["teardown"] == "done" for run in found)

        await eventually(all_done)

    async with app:
        shown = {s["name"]: s["state"] for s in await app.schedules()}
        assert shown == {"plan:resting": "held", "plan:yearly": "active"}
        await app.emit("go", {"word": "new"}, key="1")
        await app.emit("go", {"word": "old"}, key="2")  # while its phase's step is still held
        for command in await app.list(state="held"):
            await app.approve(command.id)
        await app.resolve(
            (await app.list(action="mail", state="in_doubt"))[0].id, semel.Happened(2)
        )
        for resource in await app.plans.resources(state="in_force"):
            if resource["ref"] in ("stuck", "loose"):
                await app.plans.revert(resource["id"])
        await torn_down(*runs.keys() - {"sleeping", "timing", "paused"})
        await app.drain()
        assert not {"sleeping end", "timing end", "paused end"} & {*book.read_text().splitlines()}
        await app.plans.control(runs["paused"], "resume")
        spent, nested = [await app.plans.run(runs[name]) for name in ("spent", "nested")]
    clock.set(f"{datetime.now(UTC).year + 1}-01-02T12:00")
    async with app:
        await torn_down(*runs)
        await app.drain()
        assert await app.plans.resources(state="in_force") == []
    effects = book.read_text().splitlines()
    assert sorted(effects) == sorted(EFFECTS)
    assert (
        effects.index("newest down") < effects.index("middle down") < effects.index("oldest down")
    )
    assert "it costs 2 emails, and 2 of 3 are used" in spent["reason"]
    assert "2 of the 2 that mailing declares" in steps_of(nested)[0]["reason"]
