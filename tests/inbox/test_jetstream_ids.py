"""Against a real nats-server: ids that come again, and durables that exist already."""

import pytest
from nats.js.api import ConsumerConfig

from semel.inbox import JetStream, Message
from semel.inbox.door import INBOXES
from tests.inbox.test_polling import all_acknowledged, broker, recording  # noqa: F401
from tests.support.scripted import sql
from tests.support.waiting import eventually


@pytest.fixture
async def stream(broker):  # noqa: F811
    async with broker() as stream:
        await stream.update_stream(name="orders", subjects=["orders.*"], duplicate_window=0.1)
        stream.url = broker.url
        yield stream


async def publish(stream, subject, body):
    """Under one id, once the stream has forgotten that."""

    async def kept():
        return not (await stream.publish(subject, body, headers={"Nats-Msg-Id": "7"})).duplicate

    await eventually(kept)


async def read_it_all(stream, url, /, **options):
    """From the start of the stream, so that whatever was read before is delivered again."""
    app, seen = recording(url, JetStream(stream.url, "orders.*", durable="shop", **options))
    async with app:
        await eventually(lambda: stream.consumers_info("orders"))
        await eventually(lambda: all_acknowledged(stream))
        await app.drain()
    await stream.delete_consumer("orders", "shop")
    return sorted((message.topic, message.body) for message in seen)


@pytest.mark.parametrize("batch", [1, 50])
async def test_a_reused_id_is_a_new_message_and_a_redelivery_is_not(url, stream, batch):
    sent = [("orders.eu", b"1"), ("orders.eu", b"1"), ("orders.eu", b"2"), ("orders.us", b"1")]
    for message in sent:
        await publish(stream, *message)
    assert await read_it_all(stream, url, batch=batch) == sent
    assert await read_it_all(stream, url, batch=batch) == []


async def store_as_format_4_did(url, stream, message):
    app, _ = recording(url, JetStream(stream.url, "orders.*", durable="shop"))
    async with app.open(work=False):
        await app._registry.services[INBOXES]["feed"].store(app._binding.engine, [message])


async def test_a_key_without_a_place_stops_its_own_message_only(url, stream):
    sent = [("orders.eu", b"1"), ("orders.eu", b"2"), ("orders.us", b"1")]
    for message in sent:
        await publish(stream, *message)
    await store_as_format_4_did(url, stream, Message("7", b"1", topic="orders.eu"))
    assert await read_it_all(stream, url) == sent
    assert await read_it_all(stream, url) == []


async def test_nor_does_it_stop_the_same_words_published_long_after(url, stream):
    await store_as_format_4_did(url, stream, Message("7", b"1", topic="orders.eu"))
    sql(url, "UPDATE semel_commands SET created_at = created_at - 600")
    await publish(stream, "orders.eu", b"1")
    assert await read_it_all(stream, url) == [("orders.eu", b"1")] * 2


@pytest.mark.parametrize("former", ["orders.eu", None])
async def test_a_durable_with_another_subject_is_refused_aloud(url, stream, caplog, former):
    await stream.add_consumer("orders", durable_name="shop", filter_subject=former)
    await stream.publish("orders.eu", b"eu")
    await stream.publish("orders.us", b"us")
    app, seen = recording(url, JetStream(stream.url, "orders.us", durable="shop"))
    async with app:
        await eventually(lambda: seen or "cannot receive" in caplog.text)
        assert f"reads {former or 'orders.*'}, not orders.us" in caplog.text
        await stream.delete_consumer("orders", "shop")
        await eventually(lambda: seen)
    assert [message.body for message in seen] == [b"us"]


async def test_a_durable_for_the_whole_stream_serves_a_subject_as_wide(sqlite_url, stream, caplog):
    await stream.add_consumer("orders", ConsumerConfig(durable_name="shop", max_ack_pending=9))
    await stream.publish("orders.eu", b"eu")
    assert await read_it_all(stream, sqlite_url, stream="orders") == [("orders.eu", b"eu")]
    assert "allows 9 unacknowledged messages, although batch is 1" in caplog.text
