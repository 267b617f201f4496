import asyncio
import io
import json
import stat
import subprocess
import sys

import pytest
from pydantic import SecretStr

import semel
from semel.operations import snapshot_file
from tests.operations.shop import contents, shop_at, sql
from tests.support.waiting import reaches


@pytest.fixture
def other_url(tmp_path):
    return f"sqlite:///{tmp_path}/other.db"


@pytest.fixture
def export(cli, tmp_path):
    async def to_a_new_file(url):
        path = tmp_path / f"{len(list(tmp_path.glob('*.jsonl')))}.jsonl"
        await cli("export", path, url=url)
        return path

    return to_a_new_file


async def live_a_full_life(shop):
    @shop.app.action
    async def sign(ctx: semel.Context, secret: SecretStr, text: str) -> str:
        return text

    async with shop.app:
        await shop.app.submit_many(shop.pay, [(f"k{n}", {"cents": n}) for n in range(600, 0, -1)])
        await sign.once("ключ\u2028\n'\"").run(secret=SecretStr("hunter2"), text="\0😀\r\n")
        await shop.order.once("o").run(then="noted")
        with pytest.raises(semel.Failed):
            await shop.pay.once("no").run(cents=1, how="refused")
        await shop.doubt("head", lane="a")
        for key in ("z", "y", "x"):
            await shop.pay.once(key, lane="a").submit(cents=3)
        await shop.app.drain()
        await shop.app.pause(sign, note="a break")


async def test_to_postgres_and_back_keeps_everything(
    cli, export, sqlite_url, postgres_url, other_url
):
    shop = shop_at(sqlite_url)
    await live_a_full_life(shop)
    await sql(sqlite_url, "INSERT INTO semel_message_bodies VALUES ('c', 0, 'aGk=')")
    first = await export(sqlite_url)
    await cli("import", first, url=postgres_url)
    await cli("import", await export(postgres_url), url=other_url)

    assert await contents(sqlite_url) == await contents(postgres_url) == await contents(other_url)
    last = await export(other_url)
    assert first.read_text().splitlines()[1:-1] == last.read_text().splitlines()[1:-1]
    assert await sql(other_url, "SELECT data FROM semel_message_bodies") == [("aGk=",)]
    assert await sql(other_url, "SELECT paused_why FROM semel_actions") == [("a break",)]
    assert stat.S_IMODE(first.stat().st_mode) == 0o600

    moved = shop_at(postgres_url)
    async with moved.app:
        assert await moved.pay.once("k7").run(cents=7) == "paid 7"
        head = await moved.doubt("head")
        assert head.token == (await shop.app.get("pay", "head")).token
        await moved.app.resolve(head.id, semel.Happened("found"))
        await moved.pay.once("new", lane="a").run(cents=4)
    assert moved.effects == ["z", "y", "x", "new"]


async def test_importing_again_changes_nothing_even_once_the_ledger_has_moved_on(
    cli, export, shop, url, other_url
):
    source = shop_at(other_url)
    async with source.app.open(work=False):
        await source.pay.once("plain").submit(cents=1)
        await source.pay.once("eventful").submit(cents=1, how="noted")
    file = await export(other_url)
    await cli("import", file, url=url)
    for _ in ("as imported", "after running"):
        before = await contents(url)
        counts = (await cli("import", file, "--json", url=url)).lines[0]
        assert (counts["added"], counts["updated"], counts["unchanged"]) == (0, 0, 2)
        assert await contents(url) == before
        async with shop.app:
            await shop.app.drain()
    assert sorted(shop.effects) == ["eventful", "plain"]


async def test_a_later_snapshot_brings_an_earlier_copy_up_to_date(cli, export, url, other_url):
    source = shop_at(other_url)
    async with source.app.open(work=False):
        for key, how in (("a", "well"), ("b", "noted"), ("c", "lost"), ("d", "well")):
            await source.pay.once(key, lane="one").submit(cents=1, how=how)
    await cli("import", await export(other_url), url=url)
    async with source.app:
        await reaches(source.app, "pay", "c", "in_doubt")
    result = await cli("import", await export(other_url), url=url)
    assert "3 brought up to date" in result.output
    assert await contents(url) == await contents(other_url)


async def test_a_lane_goes_on_when_its_head_has_finished_only_in_the_ledger(
    cli, export, shop, url, other_url
):
    source = shop_at(other_url)
    await source.pay.once("head", lane="one").submit(cents=1)
    await cli("import", await export(other_url), url=url)
    await source.pay.once("next", lane="one").submit(cents=1)
    async with shop.app:
        await shop.app.drain()
        await cli("import", await export(other_url), url=url)
        await reaches(shop.app, "pay", "next", "succeeded")
    assert shop.effects == ["head", "next"]


@pytest.mark.parametrize("how", ["well", "noted"])
@pytest.mark.parametrize("copied_first", [False, True])
async def test_a_key_that_ran_in_both_places_refuses_the_whole_file(
    cli, export, shop, url, other_url, how, copied_first
):
    source = shop_at(other_url)
    await source.pay.once("both").submit(cents=1, how=how)
    if copied_first:
        await cli("import", await export(other_url), url=url)
    await source.pay.once("innocent").submit(cents=1)
    for place in (source, shop):
        async with place.app:
            await place.pay.once("both").run(cents=1, how=how)
    before = await contents(url)
    result = await cli("import", await export(other_url), url=url, status=2)
    assert "shop/pay 'both' with another history" in result.stderr
    assert await contents(url) == before


async def test_a_lane_that_is_busy_in_both_places_is_refused(cli, export, shop, url, other_url):
    await shop_at(other_url).pay.once("theirs", lane="one").submit(cents=1)
    await shop.pay.once("ours", lane="one").submit(cents=1)
    result = await cli("import", await export(other_url), url=url, status=2)
    assert "the lane shop/one" in result.stderr


async def test_rows_of_other_tables_that_clash_are_kept_and_counted(cli, export, url, other_url):
    for place, digest in ((url, "ours"), (other_url, "theirs")):
        await shop_at(place).app.pause("pay", note=digest)
        await sql(place, "INSERT INTO semel_tokens VALUES (?, 'ci', 'viewer', 1, NULL)", digest)
    result = await cli("import", await export(other_url), "--json", url=url)
    assert result.lines[0]["kept"] == {"semel_actions": 1, "semel_tokens": 1}
    assert await sql(url, "SELECT digest, paused_why FROM semel_tokens, semel_actions") == [
        ("ours", "ours")
    ]


async def test_a_rename_that_would_hide_keys_is_refused(cli, export, shop, url, other_url):
    renamed = semel.App("shop", url=other_url)

    @renamed.action(renamed_from="charge")
    async def pay(ctx: semel.Context) -> None: ...

    await pay.once("theirs").submit()
    await shop.pay.once("ours").submit(cents=1)
    result = await cli("import", await export(other_url), url=url, status=2)
    assert "renamed from charge in only one" in result.stderr


async def test_what_was_running_does_not_run_again(cli, export, shop, url, other_url):
    source = shop_at(other_url, shop.effects)
    async with source.app:
        running = asyncio.create_task(source.order.once("o").run(then="slowly"))
        await source.entered.wait()
        file = await export(other_url)
        source.release.set()
        await running
    result = await cli("import", file, url=url)
    assert "now in doubt: 1" in result.stdout and "semel restored" in result.stderr
    before = await contents(url)
    await cli("import", file, url=url)
    assert await contents(url) == before
    async with shop.app:
        await shop.app.drain()
        assert (await shop.app.get("pay", "order/o/second")).state == "in_doubt"
    assert shop.effects == ["order/o/first", "order/o/second"]


@pytest.fixture
async def small(export, other_url):
    source = shop_at(other_url)
    async with source.app:
        await source.pay.once("é").run(cents=5, how="noted")
    return await export(other_url)


def without_line(data, number):
    lines = data.splitlines(keepends=True)
    del lines[number]
    return b"".join(lines)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[: len(data) // 2], "cut off"),
        (lambda data: without_line(data, -1), "cut off"),
        (lambda data: without_line(data, 2), "altered"),
        (lambda data: data.replace(b"paid 5", b"paid 6"), "altered"),
        (lambda data: data + data, "more after the snapshot's end"),
        (lambda data: data.replace(b'"version":1}', b'"version":2}', 1), "newer semel"),
        (lambda data: data.replace(b'"ledgerFormat":', b'"ledgerFormat":99'), "newer semel"),
        (lambda data: without_line(data, 0), "line 1: this is not the header"),
        (lambda data: b"[" * 100_000, "line 1: it is not one whole JSON value"),
        (lambda data: b"\x1f\x8b\x08", "not UTF-8"),
        (lambda data: b"", "is empty"),
    ],
)
async def test_a_spoiled_file_is_refused_before_a_ledger_is_made(
    cli, small, sqlite_url, tmp_path, spoil, message
):
    small.write_bytes(spoil(small.read_bytes()))
    assert message in (await cli("import", small, url=sqlite_url, status=2)).stderr
    assert not (tmp_path / "ledger.db").exists()


async def test_an_editors_spelling_does_no_harm(cli, small, sqlite_url, other_url):
    values = [json.loads(line) for line in small.read_text().splitlines()]
    lines = [json.dumps(dict(reversed(value.items())), ensure_ascii=False) for value in values]
    small.write_bytes("\r\n\r\n".join(lines).encode("utf-8-sig"))
    await cli("import", small, url=sqlite_url)
    assert await contents(sqlite_url) == await contents(other_url)


@pytest.mark.parametrize(
    ("table", "change", "message"),
    [
        ("semel_commands", {"version": "one"}, "line 3: semel_commands cannot hold this version"),
        ("semel_commands", {"colour": 1}, "line 3: the columns differ"),
        ("semel_commands", {"state": "asleep", "id": "2", "key": "2"}, "semel_state_fits"),
        ("semel_workers", {}, "line 3: a snapshot has no table 'semel_workers'"),
        ("semel_commands", {"facts_text": "{"}, "a JSON column cannot be read"),
        ("semel_commands", {"created_at": 10**15}, "a time or a JSON column"),
    ],
)
async def test_a_row_that_the_ledger_cannot_hold_is_named(cli, small, url, table, change, message):
    row = json.loads(small.read_text().splitlines()[1])["row"]
    writer = snapshot_file.Writer(file := io.BytesIO(), "ledger", "today", 0)
    writer.add("semel_commands", row)
    writer.add(table, {**row, **change})
    writer.end()
    result = await cli("import", "-", url=url, status=2, input=file.getvalue())
    assert message in result.stderr
    assert await contents(url) == ([], [])


async def test_export_overwrites_nothing_and_names_a_missing_folder(cli, small, other_url):
    before = small.read_bytes()
    assert "already exists" in (await cli("export", small, url=other_url, status=2)).stderr
    assert small.read_bytes() == before
    nowhere = small.with_name("absent") / "out.jsonl"
    assert "No such file" in (await cli("export", nowhere, url=other_url, status=2)).stderr
    assert "No such file" in (await cli("import", nowhere, url=other_url, status=2)).stderr


async def test_through_a_pipe_and_pgbouncer(small, other_url, pgbouncer_url):
    semel_ = [sys.executable, "-m", "semel"]
    with subprocess.Popen([*semel_, "export", "--url", other_url], stdout=subprocess.PIPE) as out:
        subprocess.run(
            [*semel_, "import", "-", "--url", pgbouncer_url], stdin=out.stdout, check=True
        )
    assert await contents(pgbouncer_url) == await contents(other_url)
