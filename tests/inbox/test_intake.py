import asyncio
import json
import random

import pytest

import semel
from semel.core.command import as_json
from semel.inbox import StandardWebhooks
from semel.inbox.tables import bodies
from semel.store import pruning
from semel.web import inbox_routes
from tests.inbox.support import SECRET, by_topic, client_of, deliver, standard_headers
from tests.support.servers import Postgres
from tests.support.waiting import eventually, reaches


def recording(app, source=None, **options):
    seen = []

    @app.inbox("billing", source=source or by_topic(), **options)
    async def billing(ctx, message):
        seen.append(message)

    return seen


async def test_three_deliveries_across_a_restart_are_acknowledged_and_handled_once(app):
    sent, go_on, client = [], asyncio.Event(), client_of(app)

    @app.action
    async def thank(ctx, text: str) -> None:
        sent.append((ctx.key, text))

    @app.inbox("billing", source=by_topic())
    async def billing(ctx, message):
        await go_on.wait()
        await thank.once(ctx.child_key("thanks")).run(message.json()["text"])

    async with app:
        answers = [await deliver(client, "evt_1", text="first")]
        await reaches(app, billing, "evt_1", "running")
        answers.append(await deliver(client, "evt_1", text="other bytes"))
    assert sent == []
    go_on.set()
    async with app:
        await reaches(app, billing, "evt_1", "succeeded")
        answers.append(await deliver(client, "evt_1", text="first"))
        await app.drain()
    assert [(a.status_code, a.json()["replayed"]) for a in answers] == [
        (200, False),
        (200, True),
        (200, True),
    ]
    assert sent == [("inbox:billing/evt_1/thanks", "first")]


async def test_a_handler_that_fails_before_any_effect_handles_the_message_later_once(app):
    sent = []

    @app.action
    async def thank(ctx) -> None:
        sent.append(ctx.key)

    @app.inbox("billing", source=by_topic(), backoff=0.01)
    async def billing(ctx, message):
        if ctx.attempt < 3:
            raise OSError("not yet")
        await thank.once(ctx.child_key("thanks")).run()

    async with app:
        await deliver(client_of(app), "evt_1")
        assert len((await reaches(app, billing, "evt_1", "succeeded")).attempts) == 3
    assert len(sent) == 1


async def test_deliveries_at_the_same_moment_make_one_message(app):
    seen, client = recording(app), client_of(app)
    async with app:
        answers = await asyncio.gather(*(deliver(client, "evt_1", n=n) for n in range(20)))
        await app.drain()
    assert [answer.json()["replayed"] for answer in answers].count(False) == len(seen) == 1


async def test_a_topic_keeps_its_order_and_a_dead_letter_frees_it(app):
    seen, dead, client = [], [], client_of(app)

    @app.inbox("billing", source=by_topic(), max_attempts=2, backoff=0.05)
    async def billing(ctx, message):
        if message.id == "a1":
            raise ValueError("cannot be understood")
        if message.id == "a0":
            await eventually(lambda: "b0" in seen)
        seen.append(message.id)

    @billing.on("failed")
    async def alert(ctx, command):
        dead.append((command.key, command.reason))

    async with app:
        for name in ("a0", "a1", "a2", "a3", "b0"):
            await deliver(client, name, topic=name[0])
        await eventually(lambda: len(seen) == 4 and dead)
        assert (await deliver(client, "a1", topic="a")).json() == {"replayed": True}
        assert [command.key for command in await app.list(state="failed")] == ["a1"]
    assert seen == ["b0", "a0", "a2", "a3"]
    assert dead == [("a1", "ValueError: cannot be understood")]


async def test_bodies_come_back_byte_for_byte_and_large_ones_stay_out_of_listings(app):
    seen, client = recording(app, StandardWebhooks(SECRET, max_bytes=3_000_000)), client_of(app)
    large = random.Random(1).randbytes(3_000_000)
    samples = {"empty": b"", "text": "nul\0 é 🙂".encode(), "binary": b"\xff\0", "large": large}
    async with app:
        for name, body in samples.items():
            assert (await deliver(client, name, body)).status_code == 200
        assert (await deliver(client, "large", large[::-1])).json() == {"replayed": True}
        await app.drain()
        assert len(json.dumps(as_json(await app.get("inbox:billing", "large")))) < 2_000
    assert {message.id: message.body for message in seen} == samples


async def test_pruning_drops_a_large_body_and_keeps_its_id(app):
    seen, client = recording(app), client_of(app)
    async with app:
        await deliver(client, "large", text="x" * 100_000)
        command = await reaches(app, "inbox:billing", "large", "succeeded")
        ledger = app._binding.engine.ledger
        await ledger.transact(lambda session: pruning.prune_batch(session.tx, session.now + 1))
        assert await ledger.read(lambda tx: bodies.read(tx, command.id)) == b""
        assert (await deliver(client, "large")).json() == {"replayed": True}
    assert len(seen) == 1


async def test_ids_and_topics_that_fit_no_key_stay_distinct(app):
    seen, client = recording(app), client_of(app)
    async with app:
        for last in "ab":
            for _ in range(2):
                await deliver(client, "x" * 400 + last, topic="\0\ud800" * 200 + last)
        await app.drain()
    assert len({m.id for m in seen}) == len({m.topic for m in seen}) == len(seen) == 2


async def test_a_topic_function_that_fails_loses_no_message(sqlite_url, caplog):
    app = semel.App("shop", url=sqlite_url)
    seen = recording(app)
    async with app:
        assert (await deliver(client_of(app), "evt_1", b"not JSON")).status_code == 200
        await app.drain()
    assert [message.topic for message in seen] == [None]
    assert "topic= failed" in caplog.text


async def test_sizes_are_refused_whether_declared_or_streamed(sqlite_url, monkeypatch):
    app = semel.App("shop", url=sqlite_url)
    recording(app, StandardWebhooks(SECRET, max_bytes=100))
    client = client_of(app)

    async def endless():
        while True:
            yield b"x" * 30

    async with app:
        assert (await deliver(client, "big", b"x" * 101)).status_code == 413
        assert (await client.post("/inbox/billing", content=endless())).status_code == 413
        assert (await deliver(client, "evt", inbox="nothing")).status_code == 404
        monkeypatch.setattr(inbox_routes, "HELD_BYTES", 50)
        assert (await deliver(client, "busy", b"x" * 51)).status_code == 503
        assert await app.list() == []
        assert (await deliver(client, "fits", b"x" * 50)).status_code == 200


async def test_a_ledger_that_is_down_gives_503_and_the_redelivery_is_handled(monkeypatch):
    monkeypatch.setattr("semel.store.writer.PATIENCE_SECONDS", 0.2)
    with Postgres() as server:
        app = semel.App("shop", url=server.url())
        seen, client = recording(app), client_of(app)
        async with app:
            server.stop()
            answer = await client.post(
                "/inbox/billing", content=b"{}", headers=standard_headers("evt_1", b"{}")
            )
            assert (answer.status_code, answer.headers["retry-after"]) == (503, "1")
            assert "127.0.0.1" not in answer.text
            server.start()

            async def is_taken():
                return (await deliver(client, "evt_1")).status_code == 200

            await eventually(is_taken)
            await reaches(app, "inbox:billing", "evt_1", "succeeded")
    assert len(seen) == 1


async def test_a_ledger_that_cannot_be_opened_is_not_the_senders_fault():
    app = semel.App("shop", url="mysql://nowhere")
    recording(app)
    assert (await deliver(client_of(app), "evt_1")).status_code == 503


async def test_a_renamed_inbox_remembers_its_messages(sqlite_url):
    old, new = semel.App("shop", url=sqlite_url), semel.App("shop", url=sqlite_url)
    recording(old)

    @new.inbox("payments", source=by_topic(), renamed_from="billing")
    async def payments(ctx, message): ...

    async with old:
        await deliver(client_of(old), "evt_1")
    async with new:
        assert (await deliver(client_of(new), "evt_1", inbox="payments")).json()["replayed"]


def test_mistakes_in_a_declaration_are_named():
    app = semel.App("shop")

    async def no_message(ctx): ...

    with pytest.raises(semel.InvalidInput, match="an inbox's name"):
        app.inbox("a/b", source=by_topic())
    with pytest.raises(semel.InvalidInput, match="source must be"):
        app.inbox("a", source=StandardWebhooks)
    with pytest.raises(semel.InvalidInput, match="must be async"):
        app.inbox("a", source=by_topic())(lambda ctx, message: None)
    with pytest.raises(semel.InvalidInput, match=r"\(ctx, message\)"):
        app.inbox("a", source=by_topic())(no_message)
    recording(app)
    with pytest.raises(semel.InvalidInput, match="already uses"):
        recording(app)
    assert app._registry.public() == {}
