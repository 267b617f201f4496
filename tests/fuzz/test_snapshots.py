import hashlib
import io
import json

import pytest

import semel
from semel.core.command import as_json
from semel.operations import snapshots
from semel.operations.snapshot_file import Reader, _canonical, _whole_if_possible
from semel.runtime.engine import open_existing
from tests.fuzz.fuzzer import ODD_VALUES
from tests.operations.shop import shop_at


@pytest.fixture
async def snapshot(tmp_path):
    shop = shop_at(url := f"sqlite:///{tmp_path}/source.db")
    async with shop.app:
        await shop.order.once("order").run(then="noted")
        await shop.doubt("head", lane="a")
        await shop.pay.once("queued", lane="a").submit(cents=3)
        await shop.app.drain()
        await shop.app.pause(shop.pay, note="a break")
    async with open_existing(url) as engine:
        await snapshots.export(engine, file := io.BytesIO(), "snapshot")
    return file.getvalue()


def rows_of(data):
    with snapshots.verified(io.BytesIO(data), "snapshot") as (text, header):
        return header, [(entry.table, entry.row) for entry in Reader(text, "snapshot").entries()]


def test_a_damaged_snapshot_is_refused_by_name_or_holds_the_same_rows(fuzz, snapshot):
    whole = rows_of(snapshot)
    for _ in fuzz.rounds(500):
        lines = snapshot.splitlines(keepends=True)
        at, other = fuzz.randrange(len(lines)), fuzz.randrange(len(lines))
        match fuzz.randrange(10):
            case 0:
                lines[at], lines[other] = lines[other], lines[at]
            case 1:
                lines[at] *= fuzz.choice((0, 2))
            case 2 | 3:
                lines[at] = json.dumps(fuzz.reshaped(json.loads(lines[at]))).encode() + b"\n"
            case _:
                lines[at] = fuzz.damaged(lines[at])
        try:
            assert rows_of(b"".join(lines)) == whole
        except semel.InvalidInput as error:
            assert str(error).startswith("snapshot")


def edited(fuzz, snapshot):
    """With one row changed and the checksum made good, as a user's own script might."""
    header, *entries, _ = map(json.loads, snapshot.splitlines())
    row = fuzz.choice([e for e in entries for _ in range(len(e["row"]))])["row"]
    column, luck = fuzz.choice(list(row)), fuzz.random()
    if luck < 0.3 and (texts := [c for c, value in row.items() if str(value).startswith("{")]):
        column = fuzz.choice(texts)
        value = json.dumps(fuzz.reshaped(json.loads(row[column])))
    elif luck < 0.5:
        value = fuzz.choice([e["row"][column] for e in entries if column in e["row"]])
    else:
        value = _whole_if_possible(fuzz.choice(ODD_VALUES))
    row[column], fuzz.last = value, (column, value, row)
    body = b"".join(map(_canonical, [header, *entries]))
    return body + _canonical({"sha256": hashlib.sha256(body).hexdigest()})


async def empty(session):
    for table in ("semel_commands", "semel_history", "semel_actions"):
        await session.tx.run(f"DELETE FROM {table}")


async def test_an_edited_snapshot_is_refused_whole_or_leaves_a_readable_ledger(fuzz, snapshot, url):
    outcomes = set()
    async with (
        semel.App("shop", url=url).open(work=False) as app,
        open_existing(url) as engine,
    ):
        for _ in fuzz.rounds(30):
            try:
                with snapshots.verified(io.BytesIO(edited(fuzz, snapshot)), "it") as (text, _):
                    await snapshots.import_(engine, text, "it", "tester")
            except semel.InvalidInput:
                outcomes.add("refused")
                assert await app.list() == []
            else:
                outcomes.add("taken")
                for listed in await app.list():
                    assert as_json(await app.command(listed.id))["key"] == listed.key
                await engine.ledger.transact(empty)
    assert outcomes == {"refused", "taken"}
