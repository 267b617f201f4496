"""A remote backend reports by the token that it was sent."""

import asyncio

from tests.support.declared import action_named
from tests.support.waiting import eventually, reaches


async def report(api, command, outcome, **more):
    path, body = f"/api/outcomes/{command['token']}", {"outcome": outcome, **more}
    return await api.http.post(path, json=body, headers=api.as_("caller"))


async def test_the_first_report_counts_and_repeats_replay(api, shop, both_stores):
    doubt = await api.settled("lost", "k")
    answers = await asyncio.gather(*(report(api, doubt, "happened", result=7) for _ in range(8)))
    assert {(a.status_code, a.content) for a in answers} == {(200, answers[0].content)}
    assert sum("idempotent-replayed" not in answer.headers for answer in answers) == 1
    assert (await report(api, doubt, "happened", result=8)).status_code == 422

    denial = (await report(api, doubt, "did-not-happen")).json()
    assert (denial["state"], denial["conflict"]) == ("succeeded", True)
    command = await shop.app.get("lost", "k")
    assert (command.result, shop.effects) == (7, {"k": 1})
    assert [line.actor for line in command.history if line.event == "happened"] == ["the caller"]


async def test_a_late_repeat_of_a_denial_does_not_clear_the_next_doubt(api, shop):
    doubt = await api.settled("lost", "k")
    assert (await report(api, doubt, "did-not-happen")).json()["state"] == "failed"
    await shop.app.retry(doubt["id"])
    await reaches(shop.app, "lost", "k", "in_doubt")

    await report(api, doubt, "did-not-happen")
    assert (await api.runner(doubt))["state"] == "in_doubt"
    done = (await report(api, doubt, "happened", result=1)).json()
    assert (done["state"], done["conflict"]) == ("succeeded", False)


async def test_an_effect_reported_after_it_was_ruled_out_is_a_conflict(api, shop, both_stores):
    doubt = await api.settled("lost", "k")
    await api.control("resolve", doubt, "a-1", outcome="did-not-happen")
    late = (await report(api, doubt, "happened", result=1)).json()
    assert (late["state"], late["conflict"]) == ("succeeded", True)


async def test_a_report_may_overtake_its_handler(api, shop, both_stores):
    running = (await api.submit("slow", "k", {"answers": False})).json()
    await shop.entered.wait()
    early = await report(api, running, "did-not-happen")
    assert (early.status_code, early.headers["retry-after"]) == (409, "1")
    assert await shop.app.list(action="semel.report") == []

    assert (await report(api, running, "happened", result=5)).json()["state"] == "succeeded"
    shop.release.set()
    await shop.app.drain()
    command = await shop.app.get("slow", "k")
    assert (command.state, command.result, command.conflict) == ("succeeded", 5, False)


async def test_a_result_of_the_wrong_type_still_counts_as_happened(api, shop):
    await report(api, await api.settled("lost", "k"), "happened", result="seven")
    command = await shop.app.get("lost", "k")
    assert (command.state, command.result) == ("succeeded", None)
    assert "could not be stored" in command.reason


async def test_only_users_attempted_commands_can_be_reported(api, shop):
    @shop.app.on("in_doubt")
    async def alert(ctx, command):
        await shop.release.wait()

    held = (await api.submit("refund", "k")).json()
    await api.settled("lost", "k")
    (hook,) = await shop.app.list(action="hook:alert")
    await reaches(shop.app, "hook:alert", hook.key, "running")
    for token in (held["token"], hook.token, "0" * 32):
        assert (await report(api, {"token": token}, "happened")).status_code == 404
    assert (await report(api, {"token": "short"}, "happened")).status_code == 400
    assert await shop.app.list(action="semel.report") == []


async def test_a_report_cannot_finish_a_workflow(shop, served):
    refund = action_named(shop.app, "refund")

    @shop.app.workflow
    async def take_back(ctx) -> None:
        await refund.once(ctx.child_key("refund")).run()

    async with served(shop.app) as api:
        flow = await take_back.once("k").submit()
        await eventually(lambda: shop.app.list(action="refund"))
        assert (await report(api, {"token": flow.token}, "happened")).status_code == 404
        assert (await shop.app.command(flow.id)).state != "succeeded"


async def test_the_oldest_of_many_doubts_is_found(api, shop, monkeypatch):
    monkeypatch.setattr("semel.operations.finder._PAGE_ROWS", 2)
    doubts = [await api.settled("lost", f"k{n}") for n in range(5)]
    for doubt in doubts:
        assert (await report(api, doubt, "happened", result=1)).json()["command"] == doubt["id"]
