import asyncio
import contextlib
import subprocess

import nats
import pytest

import semel
from semel.inbox import JetStream, TelegramPolling, standby
from semel.inbox.intake import Inbox
from tests.inbox.support import TOKEN, BotApi, update
from tests.support.servers import free_port, require_program, wait_until_listening
from tests.support.waiting import eventually, reaches


def recording(url, source):
    app, seen = semel.App("shop", url=url), []

    @app.inbox("feed", source=source)
    async def feed(ctx, message):
        seen.append(message)

    return app, seen


@pytest.fixture
def outage(monkeypatch):
    """While `on`, no message can be committed."""
    real = Inbox.store

    async def store(self, engine, messages):
        if store.on and messages:
            store.refusals += 1
            raise semel.Unavailable
        return await real(self, engine, messages)

    store.on, store.refusals = True, 0
    monkeypatch.setattr(Inbox, "store", store)
    return store


async def test_telegrams_offset_moves_only_after_the_commit(url, outage):
    async with BotApi() as api:
        app, seen = recording(url, TelegramPolling(TOKEN, base_url=api.url))
        api.waiting += [update(n) for n in (900, 901, 902)]
        async with app:
            await eventually(lambda: outage.refusals >= 2)
            assert set(api.offsets) == {None}
            outage.on = False
            await eventually(lambda: not api.waiting)
            api.waiting += [update(901), update(5)]  # a repeat, and a new start after a quiet week
            await eventually(lambda: len(seen) == 4)
    assert [message.id for message in seen] == ["900", "901", "902", "5"]


async def test_telegrams_refusals_are_logged_once_and_without_the_token(sqlite_url, caplog):
    async with BotApi() as api:
        api.refusal = {"ok": False, "error_code": 409, "description": "another poller"}
        app, seen = recording(sqlite_url, TelegramPolling(TOKEN, base_url=api.url))
        lost = TelegramPolling(TOKEN, base_url=f"{api.url}/elsewhere")

        @app.inbox("lost", source=lost)
        async def nowhere(ctx, message): ...

        async with app:
            await eventually(lambda: len(api.offsets) >= 3 and "inbox lost" in caplog.text)
            api.refusal = None
            api.waiting.append(update(1))
            await eventually(lambda: seen)
    assert caplog.text.count("409: another poller") == caplog.text.count("receives again") == 1
    assert "stand-in-token" not in caplog.text


async def test_a_machine_on_standby_ends_its_poll(sqlite_url):
    async with BotApi() as api:
        app, seen = recording(sqlite_url, TelegramPolling(TOKEN, base_url=api.url))
        async with app:
            engine = app._binding.engine
            await standby.init(engine, app.name)
            await eventually(lambda: api.open_polls)
            await standby.demote(engine)
            await eventually(lambda: not api.open_polls)
            api.waiting.append(update(1))
            await standby.promote(engine)
            await eventually(lambda: seen)


@pytest.fixture
def broker(tmp_path):
    """Starts a real nats-server, on the same port and files each time."""
    port = free_port()
    command = [require_program("nats-server"), "-js", "-sd", tmp_path, "-a", "127.0.0.1", "-p"]

    @contextlib.asynccontextmanager
    async def running():
        with subprocess.Popen([*command, str(port)], stderr=subprocess.DEVNULL) as server:
            try:
                await asyncio.to_thread(wait_until_listening, port, server)
                async with await nats.connect(running.url) as client:
                    stream = client.jetstream(timeout=30)
                    await stream.add_stream(name="orders", subjects=["orders.*"])
                    yield stream
            finally:
                server.terminate()

    running.url = f"nats://127.0.0.1:{port}"
    return running


async def all_acknowledged(stream):
    info = await stream.consumer_info("orders", "shop")
    return not (info.num_pending or info.num_ack_pending)


@pytest.mark.parametrize("batch", [1, 50])
async def test_jetstream_is_acknowledged_only_after_the_commit(sqlite_url, broker, outage, batch):
    source = JetStream(broker.url, "orders.*", durable="shop", batch=batch)
    app, seen = recording(sqlite_url, source)
    async with broker() as stream:
        for number in range(20):
            await stream.publish("orders.eu", b"%d" % number)
        async with app:
            await eventually(lambda: outage.refusals)
            assert (await stream.consumer_info("orders", "shop")).ack_floor.stream_seq == 0
            outage.on = False
            await eventually(lambda: len(seen) == 20)
            await eventually(lambda: all_acknowledged(stream))
            await stream.delete_consumer("orders", "shop")  # so the whole stream comes again
            await stream.publish("orders.eu", b"20")
            await eventually(lambda: len(seen) >= 21)
            await app.drain()
    assert [(m.topic, m.json()) for m in seen] == [("orders.eu", n) for n in range(21)]


async def test_jetstream_outlives_its_server_and_its_stream(sqlite_url, broker, caplog):
    app, seen = recording(
        sqlite_url, JetStream(broker.url, "orders.*", durable="shop", max_bytes=9)
    )
    async with app:
        await eventually(lambda: "cannot receive" in caplog.text)
        async with broker() as stream:
            await stream.publish("orders.eu", b"first")
            await stream.publish("orders.eu", b"far too large", headers={"Nats-Msg-Id": "big"})
            assert "over max_bytes" in (await reaches(app, "inbox:feed", "big", "failed")).reason
        async with broker() as stream:
            await stream.delete_stream("orders")
            await stream.add_stream(name="orders", subjects=["orders.*"])
            assert (await stream.publish("orders.eu", b"second")).seq == 1
            await eventually(lambda: len(seen) == 2)
    assert [message.body for message in seen] == [b"first", b"second"]
