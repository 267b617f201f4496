import asyncio
import contextlib
import json
import sqlite3
from base64 import b64encode

import psycopg
import pytest
from click.testing import CliRunner

import semel
from semel.app import binding_of
from semel.cli import main
from semel.core.flow import OWN_LIMIT
from semel.core.terms import Terms
from semel.store import encryption, layout, marks
from semel.store.ops import Claim, Want
from tests.middleware.serving import Service
from tests.privacy.conftest import A, B, Shop, digest_of, found_in
from tests.support.waiting import eventually, reaches


@pytest.fixture
def cli(url):
    async def cli(*words, keys="", status=0, url=url):
        def run():
            env = {"SEMEL_URL": url, "SEMEL_ENCRYPTION_KEYS": keys}
            return CliRunner().invoke(main, words, env=env, catch_exceptions=False)

        done = await asyncio.to_thread(run)
        assert done.exit_code == status, done.output
        return done.output

    return cli


async def replays(url, keys):
    shop = Shop(url, keys)
    async with shop.app as app:
        assert await shop.payout.once("seller-7/paid").run("S7-arg") == "S7-result"
        with pytest.raises(semel.KeyConflict):
            await shop.payout.once("seller-7/paid").run("another")
        with pytest.raises(semel.Failed, match="S7-error is closed"):
            await shop.settle.once("seller-7").run("S7-arg")
        assert (await app.get(shop.payout, "seller-7/paid")).notes == {"reference": "S7-note"}
        assert "S7-line" in (await app.findings())[0].reason
    assert shop.paid == []


async def test_no_file_dump_or_snapshot_has_a_value(url, stored, cli, tmp_path):
    shop = Shop(url, [A])
    async with shop.app:
        await shop.trade()
        assert found_in(stored()) == []
    await replays(url, A)

    await cli("export", str(snapshot := tmp_path / "snapshot"), keys=A)
    assert found_in(snapshot.read_bytes()) == []
    await cli("import", str(snapshot), url=(elsewhere := f"sqlite:///{tmp_path}/other.db"))
    await replays(elsewhere, A)
    with pytest.raises(semel.InvalidInput, match="has no key"):
        await replays(elsewhere, None)

    assert "has no key" in await cli("prune", "--older-than", "0", status=2)
    await cli("prune", "--older-than", "0", keys=A)
    assert digest_of("S7-arg") not in stored()
    async with (shop := Shop(url, A)).app:
        with pytest.raises(semel.KeyConflict):
            await shop.payout.once("seller-7/paid").run("another")


async def test_an_existing_ledger_is_encrypted_and_its_key_rotated_beside_a_worker(
    url, stored, cli
):
    async with (shop := Shop(url)).app:
        await shop.trade()
    await cli("list", keys=A)  # which turns nothing on
    await replays(url, None)
    assert "No other key is needed" in await cli("encrypt", "--rewrite", keys=A)
    assert found_in(stored()) == []

    async with (shop := Shop(url, [A, B])).app:  # it would rather write with the old key
        await shop.trade("seller-8", "S8-")
        rotating = asyncio.create_task(cli("encrypt", keys=f"{B},{A}"))
        number = 0
        while not rotating.done():
            await shop.payout.once(str(number := number + 1)).run("S9-arg")
        assert "No other key is needed" in await rotating
    await replays(url, B)
    async with (shop := Shop(url, B)).app as app:
        assert {
            c.result for c in await app.list(action="payout", limit=10_000) if c.key.isdigit()
        } == {"S9-result"}
    assert "Encrypted 0 rows" in await cli("encrypt", keys=B)


@pytest.mark.parametrize(("keys", "has"), [(None, "has no key"), (B, "has only")])
async def test_a_missing_or_wrong_key_is_a_clear_error_and_leaves_commands_pending(url, keys, has):
    async with (shop := Shop(url, A)).app.open(work=False):
        await shop.payout.once("k").submit("S7-arg")
    with pytest.raises(semel.InvalidInput, match=f"is encrypted with .* this process {has}"):
        async with Shop(url, keys).app:
            pass
    async with (shop := Shop(url, A)).app:
        await reaches(shop.app, shop.payout, "k", "succeeded")
    assert shop.paid == ["k"]


async def test_a_worker_that_was_running_when_encryption_began_stops_taking_work(url, caplog):
    old, new = Shop(url), Shop(url, A)
    old.app.event("sold")
    async with old.app, new.app.open(work=False):
        await new.payout.once("k").submit("S7-arg")
        await eventually(lambda: "no command will be accepted or begun here" in caplog.text)
        for write in (
            lambda: old.payout.once("other").run("S7-arg"),
            lambda: old.settle.signal("other", "go", "S7-signal"),
            lambda: old.app.emit("sold", {"to": "S7-arg"}, key="other"),
        ):
            with pytest.raises(semel.Unavailable, match="this process has no key"):
                await write()
        with pytest.raises(semel.InvalidInput, match="this process has no key"):
            await old.app.plans.start("sale", key="other", event={"to": "S7-arg"})
        command = await new.app.get(new.payout, "k")
        assert (command.state, command.version, old.paid) == ("pending", 1, [])


async def test_a_worker_without_the_key_begins_no_plain_command_either(url):
    """It would store the result unencrypted."""
    old, new = Shop(url), Shop(url, A)
    async with old.app.open(work=False):
        await old.payout.once("k").submit("S7-arg")
        ledger = binding_of(old.app).engine.ledger
        keeper = ledger.marks = marks.OwnMark("worker")
        await ledger.transact(lambda s: keeper.raise_in(s.tx, s.now, s.after_commit))
        async with new.app.open(work=False):
            await ledger.refresh_policy()
        claim = Claim("shop", "worker", "attempt", [Want("payout", 8, Terms(), json.loads)])
        claim.expects_no_rival = True
        await ledger.perform(claim)
        assert (claim.begun, list(claim.throttled)) == ([], [f"{OWN_LIMIT}payout"])


def test_the_middleware_has_its_apps_keys_and_calls_no_handler_without_them(url, stored):
    with contextlib.ExitStack() as stack:

        def serve(keys):
            app = semel.App("shop", url=url, encryption_keys=keys)
            service = Service("wsgi", stack.enter_context(app.open(work=False)))
            stack.callback(service.stop)
            service.answers(201, (), b"S7-result")
            return service

        old = serve(None)
        old.answers(201, (), b"plain")
        assert old.post("before").status == 201
        new = serve(A)
        assert [old.post(key).status for key in ("first", "second")] == [503, 503]
        assert [new.post("first").body for _ in range(2)] == [b"S7-result"] * 2
        assert (len(old.effects), len(new.effects)) == (1, 1)
        data = stored()
        assert b64encode(b"plain") in data and b64encode(b"S7-result") not in data


async def test_the_ledger_is_operated_without_the_keys(url, cli, stored):
    async with (shop := Shop(url, A)).app as app:
        await shop.trade()
        doubts = [await shop.payout.once(key).submit("S7-arg", "lost") for key in "abc"]
        await app.drain()
    shown = json.loads(await cli("show", doubts[0].id, "--json"))
    assert (shown["state"], shown["args"], shown["reason"]) == ("in_doubt", *["(encrypted)"] * 2)
    for words in (["list"], ["show", doubts[0].id], ["findings"], ["audit"]):
        said = await cli(*words)
        assert "(encrypted)" in said and "encrypted:" not in said
    for words in (["resolve", doubts[0].id, "--happened", "--result", "S7-x"],):
        assert "has no key" in await cli(*words, status=2)
    await cli("resolve", doubts[0].id, "--did-not-happen")
    assert "has no key" in await cli("retry", doubts[0].id, "--set", "fate=pays", status=2)
    assert "has no key" in await cli(
        "signal", "settle", "k", "go", "--value", "S7-signal", status=2
    )
    await cli("signal", "settle", "k", "go")
    await cli("resolve", doubts[1].id, "--happened")
    await cli("cancel", doubts[2].id)
    await cli("retry", doubts[0].id)
    assert found_in(stored()) == []
    async with (shop := Shop(url, A)).app as app:
        await app.drain()
        again = await app.command(doubts[0].id)
        assert (again.args["account"], again.notes, shop.paid) == (
            "S7-arg",
            {"reference": "S7-note"},
            ["a"],
        )


async def test_a_command_in_a_callers_transaction_is_encrypted(url, stored):
    shop = Shop(url, A)
    is_sqlite = url.startswith("sqlite")
    connection = (
        sqlite3.connect(url.removeprefix("sqlite:///")) if is_sqlite else psycopg.connect(url)
    )
    with contextlib.closing(connection):
        for _ in range(2):
            command = shop.payout.once("k", tx=connection).submit_sync("S7-arg")
        connection.commit()
    assert (command.replayed, found_in(stored())) == (True, [])
    async with shop.app:
        assert await shop.payout.once("k").run("S7-arg") == "S7-result"


async def test_every_private_column_is_real(app):
    async with app.open(work=False):
        ledger = app._binding.current().ledger
        for name, private in encryption.private_columns().items():
            table = await ledger.read(lambda tx, name=name: layout.table(tx, name))
            assert {table.columns[column] for column in private} == {"text"}


@pytest.mark.parametrize("keys", ["short", [], [A, "short"]])
def test_a_bad_key_is_refused_without_being_quoted(keys):
    with pytest.raises(semel.InvalidInput, match="encryption_keys") as caught:
        semel.App("shop", encryption_keys=keys)
    assert A not in str(caught.value)
