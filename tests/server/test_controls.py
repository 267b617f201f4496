import asyncio

import semel
from semel.core.errors import Unavailable
from semel.store.session import Session
from tests.support.waiting import reaches


async def test_a_control_is_applied_once_and_replayed_exactly(api, shop, both_stores):
    failed = await api.settled("picky", "k")
    state = await api.runner(failed)
    assert (state["stateVersion"], state["retryable"]) == (failed["version"], True)
    assert (state["stopRequested"], state["unresolved"]) == (False, False)

    answers = await asyncio.gather(*(api.control("retry", failed, "a-1") for _ in range(8)))
    assert {(answer.status_code, answer.content) for answer in answers} == {
        (200, answers[0].content)
    }
    assert sum("idempotent-replayed" not in answer.headers for answer in answers) == 1
    assert (answers[0].json()["state"], answers[0].json()["workerAvailable"]) == ("pending", True)

    command = await shop.app.wait(failed["id"])
    assert (await api.control("retry", failed, "a-1")).content == answers[0].content
    assert [line.actor for line in command.history if line.event == "retried"] == ["the operator"]
    assert (await shop.app.command(failed["id"])).version == command.version


async def test_a_refusal_is_replayed_even_once_it_would_be_allowed(api, shop, both_stores):
    running = (await api.submit("slow", "k", {"answers": False})).json()
    await shop.entered.wait()
    control = {"outcome": "happened", "result": 7, "stateVersion": None}
    refused = await api.control("resolve", running, "a-1", **control)
    assert (refused.status_code, refused.json()["type"]) == (409, "urn:semel:problem:not-allowed")
    shop.release.set()
    await reaches(shop.app, "slow", "k", "in_doubt")

    again = await api.control("resolve", running, "a-1", **control)
    assert (again.status_code, again.content) == (409, refused.content)
    assert again.headers["content-type"] == "application/problem+json"
    assert (await api.control("resolve", running, "a-2", **control)).json()["state"] == "succeeded"
    assert (await shop.app.get("slow", "k")).result == 7


async def test_reused_stale_and_malformed_controls(api, shop):
    held = (await api.submit("refund", "k")).json()
    stale = await api.control("approve", held, "a-1", stateVersion=held["version"] + 1)
    assert (stale.status_code, stale.json()["type"]) == (409, "urn:semel:problem:stale")
    assert (await api.control("approve", held, "a-1")).status_code == 422
    assert (await api.control("approve", {**held, "id": "0" * 32}, "a-2")).status_code == 404
    for id in ("none", held["id"][1:], held["id"] + "\n", "G" * 32):
        assert (await api.control("approve", {**held, "id": id}, "a-3")).status_code == 400
    for action_id in ("", "two words", "x" * 129, "a\n", 7, None):
        assert (await api.control("approve", held, action_id)).status_code == 400
    for action, more in [
        ("explode", {}),
        ("resolve", {}),
        ("resolve", {"outcome": "did-not-happen", "result": 1}),
        ("approve", {"force": True}),
        ("approve", {"interrupt": True}),
        ("cancel-task", {"attempt": 0}),
        ("approve", {"stateVersion": "1"}),
    ]:
        assert (await api.control(action, held, "a-3", **more)).status_code == 400
    assert [c.key for c in await shop.app.list(action="semel.control")] == ["a-1", "a-2"]
    assert not shop.effects

    assert (await api.control("approve", held, "a-3")).status_code == 200
    await reaches(shop.app, "refund", "k", "succeeded")
    assert shop.effects == {"k": 1}


async def test_cancel_attempt_is_lifted_by_retry_and_cancel_task_is_not(api, shop):
    command = (await api.submit("careful", "k")).json()
    await shop.entered.wait()
    stopped = await api.control("cancel-attempt", command, "a-1", stateVersion=None)
    assert stopped.json()["stopRequested"]
    await reaches(shop.app, "careful", "k", "cancelled")
    assert (await api.runner(command))["retryable"]
    assert (await api.control("retry", command, "a-2", stateVersion=None)).status_code == 200
    await reaches(shop.app, "careful", "k", "running")

    await api.control("cancel-task", command, "a-3", stateVersion=None)
    await reaches(shop.app, "careful", "k", "cancelled")
    assert not (await api.runner(command))["retryable"]
    assert (await api.control("retry", command, "a-4", stateVersion=None)).status_code == 409
    assert not shop.effects


async def test_a_doubt_is_retried_only_by_force(api, shop):
    doubt = await api.settled("lost", "k")
    state = await api.runner(doubt)
    assert (state["unresolved"], state["retryable"]) == (True, False)
    assert (await api.control("retry", doubt, "a-1")).status_code == 409
    assert (await api.control("retry", doubt, "a-2", force=True, stateVersion=None)).is_client_error
    for _ in range(2):
        assert (await api.control("retry", doubt, "a-3", force=True)).status_code == 200
        await shop.app.drain()
    assert shop.effects == {"k": 2}


async def test_a_control_that_rolls_back_starts_nothing(api, shop, both_stores, monkeypatch):
    held, flush = (await api.submit("refund", "k")).json(), Session.flush

    async def fail_after_writing(session):
        await flush(session)
        if any(record.action == "semel.control" for record in session.written.values()):
            raise Unavailable("the disk at /secret/place is full")

    with monkeypatch.context() as patch:
        patch.setattr(Session, "flush", fail_after_writing)
        answer = await api.control("approve", held, "a-1")
    assert answer.status_code == 503 and "/secret/place" not in answer.text
    await shop.app.drain()
    assert ((await api.runner(held))["state"], shop.effects) == ("held", {})

    again = await api.control("approve", held, "a-1")
    assert again.status_code == 200 and "idempotent-replayed" not in again.headers


async def test_the_closed_gate_refuses_writes_and_records_no_control(api, shop):
    held = (await api.submit("refund", "k")).json()
    api.engine.ledger.close_gate()
    for answer in (await api.control("approve", held, "a-1"), await api.submit("picky", "j")):
        assert (answer.status_code, answer.json()["type"]) == (
            503,
            "urn:semel:problem:shutting-down",
        )
    assert [c["key"] for c in (await api.http.get("/api/commands")).json()["commands"]] == ["k"]
    assert (await api.runner(held))["state"] == "held"


async def test_the_answer_says_when_no_worker_serves_the_action(served, shop):
    async with served(shop.app, work=False) as api:
        held = (await api.submit("refund", "k")).json()
        answer = (await api.control("approve", held, "a-1")).json()
    assert answer["workerAvailable"] is False and "refund" in answer["warning"]


async def test_a_control_fires_no_hook_and_keeps_no_corrected_argument(api, shop):
    fired = []

    @shop.app.on("succeeded")
    async def remember(ctx: semel.Context, command):
        fired.append(command.action)

    failed = await api.settled("picky", "k")
    shop.refusing = False
    await api.control("retry", failed, "a-1", args={"amount": 987654321}, note="new amount")
    await shop.app.drain()
    assert (await shop.app.get("picky", "k")).result == 987654321
    assert fired == ["picky"]
    control = await api.http.get("/api/commands", params={"action": "semel.control"})
    assert "new amount" in control.text and '"amount"' not in control.text
