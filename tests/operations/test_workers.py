import subprocess
import sys

from tests.operations.shop import shop_at
from tests.support.waiting import eventually, reaches

WORKER = """
import sys, time, semel
with semel.App("shop", url=sys.argv[1], lease=600):
    print(flush=True)
    time.sleep(600)
"""


async def test_a_drained_worker_finishes_takes_no_more_and_leaves(cli, shop, url, monkeypatch):
    async def busy():
        (worker,) = (await cli("workers", "--json", url=url)).lines
        return worker["running"] and worker

    monkeypatch.setenv("SEMEL_APP_VERSION", "build-7")
    async with shop.app:
        await shop.pay.once("slow").submit(cents=1, how="slowly")
        await shop.entered.wait()
        worker = await eventually(busy)
        assert (worker["state"], worker["version"], worker["capacity"]) == ("active", "build-7", 64)
        row = (await cli("workers", url=url)).output.splitlines()[1]
        assert " ".join(row.split()).startswith(f"{worker['id']} shop active build-7 1/64")
        assert row.rstrip().endswith("order, pay")

        assert "is leaving" in (await cli("drain", worker["id"][:-4], "--wait=0", url=url)).output
        result = await cli("drain", worker["id"], "--wait=1ms", url=url, status=3)
        assert "still leaving, with 1 running" in result.stderr
        engine = await shop.app._binding.ready()
        await eventually(lambda: not engine.worker.accepting)
        await shop.pay.once("next").submit(cents=1)
        shop.release.set()
        assert "has left" in (await cli("drain", worker["id"], url=url)).output
        await reaches(shop.app, "pay", "slow", "succeeded")
    assert shop.effects == ["slow"]


async def test_a_killed_worker_is_shown_dead_at_once(cli, url):
    with subprocess.Popen([sys.executable, "-c", WORKER, url], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.kill()
    (worker,) = (await cli("workers", "--json", url=url)).lines
    assert worker["state"] == "dead"
    assert "is dead" in (await cli("drain", worker["id"], url=url, status=2)).stderr


async def test_a_name_must_fit_just_one_worker(cli, sqlite_url):
    async with shop_at(sqlite_url).app, shop_at(sqlite_url).app:
        one, two = (w["id"] for w in (await cli("workers", "--json", url=sqlite_url)).lines)
        assert two in (await cli("drain", one[:2], url=sqlite_url, status=2)).stderr
        for name in ("nobody?", ""):
            assert "no worker" in (await cli("drain", name, url=sqlite_url, status=2)).stderr
        listed = (await cli("workers", "--json", url=sqlite_url)).lines
        assert [worker["state"] for worker in listed] == ["active", "active"]
