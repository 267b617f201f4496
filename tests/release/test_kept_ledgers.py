"""Each released format's ledgers, left by a process that died, open whole and carry on."""

import gzip
import json
from decimal import Decimal

import pytest

import semel
from semel.store.database import FORMAT
from tests.release import depot
from tests.release.keep_ledgers import FIXTURES
from tests.release.shop import Shop
from tests.support.waiting import eventually, reaches

FORMATS = sorted(int(folder.name.removeprefix("format-")) for folder in FIXTURES.glob("format-*"))


@pytest.fixture(params=FORMATS, ids="format-{}".format)
def kept(request, url, tmp_path):
    folder = FIXTURES / f"format-{request.param}"
    if url.startswith("sqlite"):
        (tmp_path / "ledger.db").write_bytes(_unzipped(folder / "sqlite.db.gz"))
        return json.loads((folder / "sqlite.json").read_text())
    server = request.getfixturevalue("postgres")
    (server.folder / "kept.sql").write_bytes(_unzipped(folder / "postgres.sql.gz"))
    server.run("psql", "--set", "ON_ERROR_STOP=1", "--file", "kept.sql", url)
    return json.loads((folder / "postgres.json").read_text())


def _unzipped(path):
    return gzip.decompress(path.read_bytes())


def _cut_to(old, new):
    """A later release may show more fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {name: _cut_to(old[name], value) for name, value in new.items() if name in old}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(_cut_to, old, new))
    return new


def test_the_present_format_has_been_kept():
    assert (FIXTURES / f"format-{FORMAT}").is_dir(), "see keep_ledgers.py"


async def test_it_shows_all_that_it_showed(url, kept):
    shop = Shop(url, troubled=False)
    async with shop.app.open(work=False), shop.api(kept["token"]) as api:
        contents = await shop.contents(api)
    assert contents.keys() == kept["contents"].keys()
    assert _cut_to(kept["contents"], contents) == kept["contents"]


async def test_every_door_replays_and_unfinished_work_is_done_once(url, kept):
    shop = Shop(url, troubled=False)
    app, payout, ten = shop.app, shop.payout, Decimal("10.50")
    async with app, shop.api(kept["token"]) as api:
        assert await payout.once("paid").run("A-7", ten) == "paid 10.50 to A-7 ✓"
        assert await payout.once("resolved").run("silent", ten) == "by hand"
        with pytest.raises(semel.KeyConflict):
            await payout.once("paid").run("A-8", ten)
        with pytest.raises(semel.Failed, match="the account is closed"):
            await payout.once("refused").run("closed", ten)
        control = await api.post("/api/runner", json=kept["control"])
        assert (control.status_code, control.headers["Idempotent-Replayed"]) == (200, "true")
        charge = await shop.charge()
        assert (charge.status_code, charge.text) == (201, "charge 1")
        assert (await shop.deliver_message(api)).is_success
        run = await app.plans.start("sale", key="friday")
        await reaches(app, payout, "interrupted", "in_doubt")
        await app.drain()
        assert (run["replayed"], shop.done) == (True, [])

        for command in await app.list(action=payout, state="in_doubt"):
            await app.resolve(command.id, semel.Happened("found"))
        await app.approve((await app.get(shop.refund, "held")).id)
        await app.retry((await app.get("inbox:pushes", "push-1")).id)
        await app.resume(shop.mail)
        await app.emit("sold_out", {"item": "lamps"}, key="lamps")
        assert await shop.order.once("order").run() == "shipped"
        await eventually(lambda: ("banner removed from home",) in shop.done)
        await app.drain()

    (behind,) = [shown for shown in kept["contents"].values() if shown.get("key") == "behind"]
    assert sorted(shop.done) == [
        ("No more lamps",),
        ("banner removed from home",),
        ("behind", behind["token"], "4821"),
        ("held",),
        ("message read whole",),
        ("on its way",),
        ("paused mail",),
        ("told of held",),
    ]


@pytest.mark.parametrize("kept", [n for n in FORMATS if n >= depot.FIRST_FORMAT], indirect=True)
async def test_waits_undos_approvals_budgets_and_findings_go_on(url, kept):
    program = depot.Depot(url, troubled=False)
    async with program.app:
        await program.finish_the_work()
