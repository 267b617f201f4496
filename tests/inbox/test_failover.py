import asyncio
import json
import secrets
import socket

import pytest

import semel
from semel.inbox import epochs, failover, readiness, sending, signing, standby, status
from semel.inbox.tables import markers, peers
from semel.runtime.engine import open_existing
from tests.inbox.machines import machines
from tests.inbox.support import by_topic, client_of, deliver
from tests.inbox.test_standby import BILLING, handled
from tests.support.waiting import eventually, reaches

NEVER = 3600  # a failover time that no test waits out


async def group_of(machine):
    return peers.group_in(await machine.engine.ledger.refresh_policy())


async def receivers(*group):
    return [machine for machine in group if (await group_of(machine)).takes_messages("shop")]


async def has_stood_still(machine, seconds):
    """Turn failover on, in a process that finds that it was frozen for longer than that."""
    state = machine.app._registry.services[readiness.READINESS]
    await standby.set_failover(machine.engine, seconds)
    await group_of(machine)
    state._seen_at = (state._seen_at[0] - seconds, state._seen_at[1])
    assert readiness.is_catching_up(machine.engine)


async def test_a_tie_is_broken_the_same_way_on_both_sides(url, tmp_path, sent):
    async with machines(sent, a=url, b=f"sqlite:///{tmp_path}/b.db") as (a, b):
        assert [await standby.promote(machine.engine) for machine in (a, b)] == [1, 1]
        async with a.serving(), b.serving():
            await asyncio.gather(a.flushed(), b.flushed())
        assert await receivers(a, b) == [max(a, b, key=lambda machine: machine.key)]


async def test_a_machine_that_was_demoted_wins_no_tie(pair):
    lesser, greater = sorted(pair, key=lambda machine: machine.key)
    await standby.promote(lesser.engine)

    # In one commit, or a claim from before the demotion could be on its way, and would count.
    async def promote_and_demote(session, group):
        await peers.set_role(session.tx, await epochs.promote(session, group), demoted=True)

    await epochs.change(greater.engine, promote_and_demote)
    async with lesser.serving():
        await greater.flushed()
    assert await receivers(*pair) == [lesser]


async def test_after_a_demotion_one_other_standby_takes_over(tmp_path, sent, monkeypatch):
    monkeypatch.setattr(failover, "_ANSWER_SHARE", 60)  # or a slow answer would be a partition
    urls = {name: f"sqlite:///{tmp_path}/{name}.db" for name in "abc"}
    async with machines(sent, **urls) as (a, b, c), a.serving(), b.serving(), c.serving():
        await standby.promote(a.engine)
        await a.flushed()
        await standby.demote(a.engine)
        # The one that is to go is set first, so that no other can look before it is a rival.
        for machine in (*sorted((b, c), key=lambda machine: machine.key), a):
            await standby.set_failover(machine.engine, 1)

        async def all_have_heard():
            return {(await group_of(machine)).highest_epoch for machine in (a, b, c)} == {2}

        await eventually(all_have_heard)
        assert await receivers(a, b, c) == [min(b, c, key=lambda machine: machine.key)]
        assert sorted([(await group_of(machine)).epoch for machine in (a, b, c)]) == [0, 1, 2]


async def test_a_machine_that_was_away_waits_for_markers_and_for_the_peers_copy(pair, sent):
    a, b = pair
    for machine in pair:
        await machine.app.pause(BILLING)
    for key in ("done", "begun", "own"):
        await deliver(a.client, key, words=[key])
    await standby.promote(b.engine)
    await b.app.resume(BILLING)
    await handled(b, "done", "done")
    await b.app.pause("say")
    await deliver(b.client, "begun", words=["begun"])

    await has_stood_still(a, NEVER)
    await a.app.resume(BILLING)
    assert (await deliver(a.client, "new", words=["new"])).status_code == 503
    async with a.serving(), b.serving():
        await reaches(a.app, BILLING, "done", "succeeded")
        assert readiness.is_catching_up(a.engine) and sent == [("b", "done")]
        await b.app.resume("say")
        await reaches(a.app, BILLING, "own", "succeeded")
    assert sent == [("b", "done"), ("b", "begun"), ("a", "own")]
    assert not any(command.conflict for command in await a.app.list())


async def test_a_receiver_whose_peer_stays_silent_goes_on_after_the_failover_time(pair):
    a, _ = pair
    await has_stood_still(a, 1)
    await eventually(lambda: not readiness.is_catching_up(a.engine))
    await handled(a, "m1", "hello")


async def test_a_new_setting_does_not_wait_for_a_question_that_hangs(pair):
    a, b = pair
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        deaf.setblocking(False)
        await standby.add(b.engine, "a", f"http://127.0.0.1:{deaf.getsockname()[1]}", a.key)
        await standby.demote(b.engine)
        await standby.set_failover(b.engine, NEVER)
        question, _ = await asyncio.get_running_loop().sock_accept(deaf)
        with question:
            await standby.set_failover(b.engine, 1)
            await eventually(lambda: receivers(b))


async def test_a_message_that_a_frozen_worker_has_in_hand_is_asked_about(url):
    app, begun = semel.App("shop", url=url), asyncio.Event()

    @app.inbox("billing", source=by_topic())
    async def billing(ctx, message):
        begun.set()
        await asyncio.Event().wait()

    async with app:
        for key in ("running", "waiting"):
            await deliver(client_of(app), key, topic="t")
        await begun.wait()
        found = await app._binding.engine.ledger.read(lambda tx: markers.unfinished(tx, "shop", 9))
        assert found == [(BILLING, "running"), (BILLING, "waiting")]


async def test_a_handover_without_the_keys_leaves_the_markers_to_the_server(
    tmp_path, sent, monkeypatch
):
    monkeypatch.setenv("SEMEL_ENCRYPTION_KEYS", secrets.token_urlsafe(32))
    urls = {name: f"sqlite:///{tmp_path}/{name}.db" for name in "ab"}
    async with machines(sent, **urls) as (a, b):
        await handled(a, "m1", "hello")
        monkeypatch.delenv("SEMEL_ENCRYPTION_KEYS")
        async with open_existing(urls["a"]) as keyless:
            assert "SEMEL_ENCRYPTION_KEYS" in (await standby.flush(keyless))["b"]
            async with b.serving():
                assert await standby.finish(keyless, 60) == []


async def test_only_the_peers_own_fresh_status_is_believed(pair, monkeypatch):
    a, b = pair
    group, answer, answers = await group_of(a), status.answer, []

    async def ask():
        return await status.ask(a.engine, group, group.trusted["b"], 30, flush=True, unfinished=())

    async def remembering(*args):
        answers.append(await answer(*args))
        return answers[0]

    async def under_another_key(*args):
        text, _ = await answer(*args)
        return text, signing.sign_status(text, signing.new_keys()[0])

    async def of_an_older_release(*args):
        return None, None

    async with b.serving():
        monkeypatch.setattr(status, "answer", remembering)
        assert (await ask()).receiving and json.loads(answers[0][0])["flushed"]
        for wrong in (remembering, under_another_key, of_an_older_release):
            monkeypatch.setattr(status, "answer", wrong)
            with pytest.raises(sending.Undelivered, match="status"):
                await ask()


async def test_a_reply_that_resends_is_not_counted_as_sent_while_in_doubt(pair, sent):
    a, b = pair
    a.loses_replies = True
    await deliver(a.client, "m1", words=["eager"])
    key = f"{BILLING}/m1/eager"
    assert (await reaches(a.app, "insist", key, "in_doubt")).resent
    assert await a.app.list(action="semel.marker") == []

    await handled(b, "m1", "eager")
    assert sent == [("a", "eager"), ("a", "eager"), ("b", "eager")]
    async with a.serving():
        await b.flushed()
    settled = await a.app.get("insist", key)
    assert (settled.state, settled.resent, settled.conflict) == ("succeeded", True, False)
