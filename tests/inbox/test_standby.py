import json
import logging

import semel
from semel.core.decisions import Signature
from semel.inbox import receiving, sending, standby
from tests.inbox.machines import machines
from tests.inbox.support import deliver
from tests.support.waiting import eventually, reaches

BILLING = "inbox:billing"


async def handled(machine, key, *words, state="succeeded", **fields):
    assert (await deliver(machine.client, key, words=words, **fields)).status_code == 200
    return await reaches(machine.app, BILLING, key, state)


async def markers_of(machine):
    commands = await machine.app.list(action="semel.marker", limit=10_000)
    return [command.args["marker"] for command in commands]


async def test_after_a_handover_no_standby_answers_again(url, tmp_path, sent):
    urls = {"a": url, "b": f"sqlite:///{tmp_path}/b.db", "c": f"sqlite:///{tmp_path}/c.db"}
    async with machines(sent, **urls) as (a, b, c), a.serving(), b.serving(), c.serving():
        await handled(a, "m1", "hello", topic="t")
        await standby.demote(a.engine)
        assert (await deliver(a.client, "m2", words=["late"])).status_code == 503
        await a.flushed()
        for epoch, machine in enumerate((b, c, a), 1):
            assert await standby.promote(machine.engine) == epoch
            await machine.flushed()
            answers = {m: await deliver(m.client, "m1", words=["other"]) for m in (a, b, c)}
            assert [m for m in answers if answers[m].status_code != 503] == [machine]
            assert answers[machine].json() == {"replayed": True}
            await handled(machine, f"new{epoch}", "hi")
            await machine.flushed()
        assert sent == [("a", "hello"), ("b", "hi"), ("c", "hi"), ("a", "hi")]
        assert await a.app.get(BILLING, "m2") is None


async def test_markers_hold_no_content_and_only_the_inbox_queues_them(pair):
    a, _ = pair
    await a.say.once("outside").run("private")
    await deliver(a.client, "m1", words=["hello", "doubtful", "refused"], topic="t", note="private")
    await reaches(a.app, BILLING, "m1", "failed")
    common = {"platform": "billing", "dedupeKey": "m1", "topic": "t", "epoch": 0}
    assert await markers_of(a) == [
        {**common, "action": "say", "replyKey": f"{BILLING}/m1/hello", "state": "succeeded"},
        {**common, "action": "say", "replyKey": f"{BILLING}/m1/doubtful", "state": "in_doubt"},
        {**common, "action": BILLING, "replyKey": None, "state": "failed"},
    ]


async def test_with_no_peers_nothing_is_queued_and_the_route_is_503(sqlite_url, sent):
    async with machines(sent, a=sqlite_url) as (a,):
        await handled(a, "m1", "hello")
        assert await markers_of(a) == []
        assert (await a.client.post(sending.PATH, content=b"{}")).status_code == 503


async def test_a_standby_passes_over_the_replies_already_sent_and_sends_the_rest(pair, sent):
    a, b = pair
    words = ["one", "doubtful", "counted", "stuck"]
    async with b.serving():
        await handled(a, "m0", "warm")
        await a.say.once(f"{BILLING}/m1/stuck", delay="1h").submit("stuck")
        await deliver(a.client, "m1", words=words)
        await reaches(b.app, "count", f"{BILLING}/m1/counted", "succeeded")
    await handled(b, "m1", *words)
    assert sent[1:] == [("a", "one"), ("a", "doubtful"), ("a", "counted"), ("b", "stuck")]
    assert b.results == [None, None, semel.ResultUnavailable, 5]
    assert await b.say.once(f"{BILLING}/m1/one").run("any argument") is None
    assert "doubt" in (await b.app.get("say", f"{BILLING}/m1/doubtful")).reason
    await b.app.drain()
    assert sorted(b.hooks) == [f"{BILLING}/m1/stuck", "m1"]
    assert [marker["replyKey"] for marker in await markers_of(b)] == [f"{BILLING}/m1/stuck", None]


async def test_a_peer_that_was_down_is_logged_once_and_catches_up_in_batches(
    pair, sent, caplog, monkeypatch
):
    a, b = pair
    caplog.set_level(logging.INFO, "semel")
    monkeypatch.setattr(sending, "BATCH_MARKERS", 25)
    monkeypatch.setattr(sending, "_LONGEST_PAUSE_SECONDS", 0.05)
    sizes, receive = [], receiving.receive

    async def counting(engine, headers, body):
        sizes.append(len(json.loads(body)["markers"]))
        return await receive(engine, headers, body)

    async def has_tried_thrice():
        return len((await a.app.list(action="semel.marker", limit=1))[0].attempts) >= 3

    monkeypatch.setattr(receiving, "receive", counting)
    for number in range(30):
        await deliver(a.client, f"m{number}", words=["hi"], topic="t")
    await reaches(a.app, BILLING, "m29", "succeeded")
    await eventually(has_tried_thrice)
    assert len([record for record in caplog.records if "marker" in record.getMessage()]) == 1
    async with b.serving():
        await reaches(b.app, BILLING, "m29", "succeeded")
        await a.app.drain()
    assert sizes == [25, 25, 10]
    assert (await standby.backlog(a.engine)).unsent == {"b": 0}
    assert len(sent) == 30


async def test_a_marker_settles_a_message_that_waits_and_no_other(pair, sent):
    a, b = pair
    await b.app.pause(BILLING)
    for key in ("m1", "m2"):
        await deliver(b.client, key, words=[key], topic="t")
    await handled(a, "m1", "m1", topic="t")
    async with b.serving():
        await a.flushed()
    await b.app.resume(BILLING)
    await reaches(b.app, BILLING, "m2", "succeeded")
    assert sent == [("a", "m1"), ("b", "m2")]


async def test_what_acted_on_both_is_a_conflict_and_keeps_its_own_outcome(pair, caplog):
    a, b = pair
    for machine in (b, a):
        await handled(machine, "m1", "hello", "doubtful")
    async with b.serving():
        await a.flushed()
    found = [await b.app.get("say", f"{BILLING}/m1/{word}") for word in ("hello", "doubtful")]
    assert [(c.state, c.result, c.conflict) for c in found] == [
        ("succeeded", 1, True),
        ("in_doubt", None, True),
    ]
    assert "is in conflict. It was done on the peer a" in caplog.text


async def test_a_dead_letter_is_one_on_the_standby_too_until_it_is_mended(pair, sent):
    a, b = pair
    async with b.serving():
        dead = await handled(a, "m1", "refused", state="failed")
        await a.flushed()
        assert "peer a" in (await handled(b, "m1", "hello", state="failed")).reason
        await a.app.retry(dead.id, args={"body": '{"words": ["mended"]}'})
        assert not (await reaches(b.app, BILLING, "m1", "succeeded")).conflict
    assert sent == [("a", "mended")]


async def test_a_machine_that_missed_the_promotion_stops_when_it_hears_of_it(pair, caplog):
    a, b = pair
    await standby.promote(b.engine)
    await handled(a, "m1")
    async with a.serving():
        await eventually(lambda: "takes no more messages" in caplog.text)
    assert (await deliver(a.client, "m2")).status_code == 503


async def test_finishing_says_what_is_left_and_revoking_cancels_the_markers(pair):
    a, _ = pair
    await handled(a, "m1", "hello")
    await a.app.pause(BILLING)
    await deliver(a.client, "m2", words=[])
    markers, messages = await standby.finish(a.engine, 0)
    assert markers.startswith("2 markers for b (") and messages.startswith("1 unfinished")
    assert await standby.revoke(a.engine, "b", Signature("test")) == 2
    await a.app.resume(BILLING)
    await reaches(a.app, BILLING, "m2", "succeeded")
    await a.app.drain()
    assert [c.state for c in await a.app.list(action="semel.marker")] == ["cancelled"] * 2
