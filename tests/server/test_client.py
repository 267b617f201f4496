import asyncio
import contextlib
import pickle
import socket
from datetime import UTC, datetime

import pytest
from pydantic import SecretStr

import semel
from semel.core.command import as_json
from tests.support.declared import action_named
from tests.support.waiting import eventually


@pytest.fixture
def client(api):
    with semel.Client(api.url, token=api.tokens["operator"]) as client:
        yield client


@contextlib.asynccontextmanager
async def dropping_replies(port, drops):
    """A proxy that passes every request on, and loses the first few answers."""
    left = [drops]

    async def relay(reader, writer):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", port)

        async def forward():
            while data := await reader.read(65536):
                to_server.write(data)
            to_server.close()

        forwarding = asyncio.create_task(forward())
        while data := await from_server.read(65536):
            if left[0]:
                left[0] -= 1
                break
            writer.write(data)
        forwarding.cancel()
        to_server.close()
        writer.close()

    proxy = await asyncio.start_server(relay, "127.0.0.1", 0)
    with contextlib.closing(proxy):
        yield f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}", left


async def test_lost_replies_are_asked_for_again_under_the_same_key(api, shop):
    async with dropping_replies(api.port, 3) as (url, left):
        with semel.Client(url, token=api.tokens["operator"]) as client:
            assert await client.once("payout", "k").run(account="A", cents=1) == "A:1"
            assert (left, shop.effects) == ([0], {"k": 1})

            failed = await api.settled("picky", "j")
            left[0] = 2
            await client.retry(failed["id"])
            command = await client.wait(failed["id"])
    assert (left, len(command.attempts)) == ([0], 2)


async def test_errors_are_those_of_a_local_call(client, shop):
    await shop.payout.once("taken").run(account="A", cents=1)
    cancelled = await shop.payout.once("off", delay="1d").submit(account="A", cents=1)
    await client.cancel(cancelled.id)
    for action, key, options, args, kind in [
        ("picky", "k", {}, {}, semel.Failed),
        ("lost", "k", {}, {}, semel.InDoubt),
        ("refund", "k", {"wait": 0.05}, {}, semel.StillRunning),
        ("payout", "off", {}, {"account": "A", "cents": 1}, semel.Cancelled),
        ("payout", "taken", {}, {"account": "A", "cents": 2}, semel.KeyConflict),
        ("payout", "k", {}, {"account": "A"}, semel.InvalidInput),
    ]:
        with pytest.raises(kind) as remote:
            await client.once(action, key, **options).run(**args)
        with pytest.raises(kind) as local:
            await action_named(shop.app, action).once(key, **options).run(**args)
        assert str(remote.value) == str(local.value)
        assert vars(remote.value) == vars(local.value)


async def test_commands_read_as_they_do_locally(client, shop):
    with pytest.raises(semel.InDoubt) as doubt:
        await client.once("lost", "k", lane="one").run()
    remote, local = doubt.value.command, await shop.app.get("lost", "k")
    assert isinstance(remote, semel.Command)
    assert as_json(remote) == as_json(local) == as_json(pickle.loads(pickle.dumps(remote)))
    assert await client.get("lost", "k") == await client.command(local.id) == local
    assert await client.get("lost", "j") is await client.command("nothing") is None

    with pytest.raises(semel.Stale):
        await client.resolve(local.id, semel.Happened(1), version=local.version + 1)
    with pytest.raises(semel.InvalidInput, match="could act twice"):
        await client.retry(local.id, force=True)
    await client.resolve(local.id, semel.Happened(), note="seen in the bank's log")
    with pytest.raises(semel.ResultUnavailable):
        await client.once("lost", "k").run()


async def test_any_key_arrives_unchanged(client, shop):
    keys = ['"quoted"', " padded ", "a\\b", "100%", '%"x"', "naïve/☃", "two\r\nlines"]
    for key in keys:
        await client.once("payout", key).run(account="A", cents=1)
        assert (await client.get("payout", key)).key == key
    assert list(shop.effects) == keys


async def test_given_the_action_it_keeps_its_types(client, shop):
    result = await client.once(shop.ship, "k").run({"street": "Via Roma"})
    assert (result.street, result.floor) == ("Via Roma", 0)
    with pytest.raises(semel.ResultUnavailable, match="secret"):
        await client.once(shop.login, "k").run(SecretStr("first"))
    await client.wait((await client.once("login", "j").submit(password=SecretStr("second"))).id)
    assert shop.effects == {"first": 1, "second": 1}


async def test_submitting_listing_and_approving(client, shop, monkeypatch):
    monkeypatch.setattr("semel.client.client._PAGE_COMMANDS", 2)
    later = datetime(2100, 1, 1, tzinfo=UTC)
    delayed = [
        await client.once("picky", f"k{n}", delay=later if n else "1d", start_within=5).submit()
        for n in range(5)
    ]
    assert await client.list(action="picky", state="pending") == delayed
    assert await client.list(limit=3, after=delayed[0].id) == delayed[1:4]
    assert (await client.once("picky", "k0").submit()).replayed

    held = await client.once("refund", "k").submit()
    with pytest.raises(semel.StillRunning):
        await client.wait(held.id, timeout=0.05)
    await client.approve(held.id, version=held.version)
    assert (await client.wait(held.id)).state == "succeeded"


async def test_a_backend_reports_from_code_without_an_event_loop(api, shop):
    client = semel.Client(api.url, token=api.tokens["caller"])
    command = await asyncio.to_thread(client.once("slow", "k").submit_sync, answers=False)
    await shop.entered.wait()
    reporting = asyncio.create_task(
        asyncio.to_thread(client.sync.report, command.token, semel.DidNotHappen())
    )
    shop.release.set()
    assert (await reporting).state == "failed"
    assert await asyncio.to_thread(client.once("semel.ping", "k").run_sync) == "pong"
    with pytest.raises(semel.InvalidInput, match="role operator"):
        await client.retry(command.id)
    client.close()


async def test_closing_leaves_other_callers_their_answers(client, shop):
    waiting = asyncio.create_task(client.once("slow", "k").run())
    blocked = asyncio.create_task(asyncio.to_thread(client.once("slow", "j").run_sync))
    await eventually(lambda: len(shop.effects) == 2)
    side = client._transport._connections.side
    client.close()
    shop.release.set()
    assert (await waiting, await blocked) == (1, 1)
    await eventually(side.loop.is_closed)


async def test_a_server_that_is_leaving_or_gone_is_said_to_be(api):
    api.engine.begin_leaving()
    with socket.socket() as unserved:
        unserved.bind(("127.0.0.1", 0))
        gone = f"http://127.0.0.1:{unserved.getsockname()[1]}"
        for url, kind in ((api.url, semel.ShuttingDown), (gone, semel.Unavailable)):
            with semel.Client(url, token="t", retry_for=0.1) as client, pytest.raises(kind):
                await client.once("picky", "k").run()


@pytest.mark.parametrize(
    ("url", "token"),
    [("localhost:8000", "t"), ("http://u:p@host", "t"), ("http://h", None), ("http://h", "a\nb")],
)
def test_a_bad_address_or_token_is_refused_at_once(url, token):
    with pytest.raises(semel.InvalidInput):
        semel.Client(url, token=token)
