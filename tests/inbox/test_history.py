import secrets

import pytest
from pydantic import SecretStr

import semel
from semel.inbox import recent, sending, standby
from semel.operations import pruning
from tests.inbox.machines import machines
from tests.inbox.support import by_topic, client_of, deliver
from tests.inbox.test_standby import BILLING, handled
from tests.support.waiting import reaches


def words_in(exchanges):
    return [
        (each.message.id, each.message.json()["words"], [r.args["word"] for r in each.replies])
        for each in exchanges
    ]


async def test_a_handler_reads_its_own_topic_oldest_first(url, sent):
    async with machines(sent, a=url) as (a,):
        await handled(a, "m1", "one", "counted", topic="t")
        await handled(a, "elsewhere", "other", topic="u")
        await handled(a, "m2", "doubtful", "refused", topic="t", state="failed")
        await handled(a, "large", topic="t", padding="x" * 70_000)
        await handled(a, "m3", topic="t", recall=20)
        assert words_in(a.recalled) == [
            ("m1", ["one", "counted"], ["one", "counted"]),
            ("m2", ["doubtful", "refused"], []),
        ]
        first = a.recalled[0]
        assert [(r.action, r.result) for r in first.replies] == [("say", 1), ("count", 2)]
        assert first.received_at == (await a.app.get(BILLING, "m1")).created_at
        await handled(a, "m4", topic="t", recall=1)
        assert words_in(a.recalled) == [("m3", [], [])]
        await handled(a, "no topic", recall=20)
        assert a.recalled == []
        assert "limit" in (await handled(a, "m5", topic="t", recall=101, state="failed")).reason


async def test_every_pass_sees_the_same_and_an_action_may_read_it_too(sqlite_url):
    app, seen = semel.App("shop", url=sqlite_url), []

    @app.action(doubt="ignore")
    async def say(ctx, password: SecretStr) -> None:
        raise ConnectionResetError

    @app.action
    async def think(ctx) -> list[dict]:
        return [reply.args for each in await recent(ctx) for reply in each.replies]

    @app.workflow
    async def greet(ctx) -> None:
        await say.once("greeting").run(SecretStr("hunter2"))

    @app.inbox("billing", source=by_topic(), backoff=0)
    async def billing(ctx, message):
        if message.id == "m1":
            return await greet.once(ctx.child_key("greet")).run()
        seen.append([len(each.replies) for each in await recent(ctx)])
        if ctx.attempt == 1:  # the earlier reply is settled between two passes
            await app.resolve((await app.get(say, "greeting")).id, semel.Happened(None))
            raise semel.Retry(after=0)
        return await think.once(ctx.child_key("think")).run()

    async with app:
        for key in ("m1", "m2"):
            await deliver(client_of(app), key, topic="t")
        done = await reaches(app, BILLING, "m2", "succeeded")
        assert seen == [[0], [0]] and done.result == [{"password": "**********"}]
        with pytest.raises(semel.InDoubt, match="is for an inbox's handler"):
            await think.once("outside").run()


async def test_a_conversation_goes_on_after_a_handover_only_if_it_is_shared(pair, monkeypatch):
    a, b = pair
    monkeypatch.setattr(sending, "_SHARED_CHARS", 250)  # so that the batch must be split
    async with b.serving():
        await handled(a, "m1", "unshared", topic="t")
        await a.flushed()
    await standby.share_history(a.engine, True)
    await handled(a, "m2", "one", "zwölf", topic="t")
    await a.say.once(f"{BILLING}/m3/late", delay="1h").submit("late")
    await deliver(a.client, "m3", words=["early", "late"], topic="t")
    await reaches(a.app, "say", f"{BILLING}/m3/early", "succeeded")
    async with b.serving():
        assert await standby.flush(a.engine) == {}
    await handled(b, "m3", "early", "late", topic="t")
    await handled(b, "m4", topic="t", recall=20)
    assert words_in(b.recalled) == [
        ("m2", ["one", "zwölf"], ["one", "zwölf"]),
        ("m3", ["early", "late"], ["early", "late"]),
    ]
    assert [reply.result for reply in b.recalled[0].replies] == [2, 3]


async def shared_rows(machine):
    def read(tx):
        return getattr(tx, "as_stored", tx).rows("SELECT data FROM semel_peer_history")

    return [row[0] for row in await machine.engine.ledger.read(read)]


async def test_what_is_shared_is_encrypted_erased_and_pruned(url, tmp_path, sent, monkeypatch):
    monkeypatch.setenv("SEMEL_ENCRYPTION_KEYS", secrets.token_urlsafe(32))
    async with machines(sent, a=f"sqlite:///{tmp_path}/a.db", b=url) as (a, b):
        await standby.share_history(a.engine, True)
        for person in ("ann", "bob", "cy"):
            await handled(a, person, "counted", topic="t", person=person)
        await a.app.drain()
        assert not (await a.app.erase("cy")).unfinished  # before its markers have gone
        async with b.serving():
            await a.flushed()
        stored = await shared_rows(b)
        assert len(stored) == 4 and not any("counted" in text or "{" in text for text in stored)

        assert (await b.app.erase("ann")).erased == 2
        await handled(b, "next", topic="t", recall=20)
        assert words_in(b.recalled) == [("bob", ["counted"], ["counted"])]
        await pruning.prune(b.engine, 0)
        assert await shared_rows(b) == []


async def test_a_reply_whose_doubt_is_settled_is_shared_and_can_be_erased(pair):
    a, b = pair
    await standby.share_history(a.engine, True)
    await handled(a, "m1", "doubtful", topic="t", person="ann")
    async with b.serving():
        await a.flushed()
        doubt = await a.app.get("say", f"{BILLING}/m1/doubtful")
        await a.app.resolve(doubt.id, semel.Happened(7))
        await a.flushed()
    await handled(b, "m2", topic="t", recall=20)
    assert words_in(b.recalled) == [("m1", ["doubtful"], ["doubtful"])]
    await b.app.erase("ann")
    assert await shared_rows(b) == []


@pytest.mark.parametrize("erased_before", [False, True])
async def test_no_second_marker_leaves_what_erasing_cannot_reach(pair, erased_before):
    a, b = pair
    await standby.share_history(a.engine, erased_before)
    await handled(a, "m1", "refused", topic="t", person="ann", state="failed")
    async with b.serving():
        await a.flushed()
        await b.app.erase("ann")  # which finds it only if its first marker had content
        await standby.share_history(a.engine, True)
        refused = await a.app.get("say", f"{BILLING}/m1/refused")
        await a.app.retry(refused.id, args={"word": "mended"})
        await reaches(a.app, BILLING, "m1", "succeeded")
        await a.flushed()
    assert len(await shared_rows(b)) == (1 if erased_before else 2)
    await b.app.erase("ann")
    assert await shared_rows(b) == []
