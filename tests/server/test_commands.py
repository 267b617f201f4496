import asyncio
import json

import pytest

from semel.web.api import wire
from tests.server.processes import Wire

PAYOUT = {"account": "A-7", "cents": 5000}


def assert_problem(response, status, words):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == status
    assert words in response.json()["detail"]


async def test_a_command_is_accepted_awaited_and_replayed(api, shop, both_stores):
    first = await api.submit("payout", "invoice-1", PAYOUT, role="caller")
    assert first.status_code == 202
    assert "idempotent-replayed" not in first.headers
    assert first.json()["actor"] == "the caller"

    again = await api.submit("payout", '"invoice-1"', {"cents": 5000, "account": "A-7"}, wait=60)
    assert (again.status_code, again.headers["idempotent-replayed"]) == (200, "true")
    assert (again.json()["id"], again.json()["result"]) == (first.json()["id"], "A-7:5000")
    assert (await api.http.get(first.headers["location"])).json()["state"] == "succeeded"

    other = await api.submit("payout", "invoice-1", {**PAYOUT, "cents": 1})
    assert_problem(other, 422, "cents")
    assert other.json()["arguments"] == ["cents"]
    assert shop.effects == {"invoice-1": 1}


async def test_racing_repeats_have_one_effect(api, shop, both_stores):
    answers = await asyncio.gather(*(api.submit("payout", "k", PAYOUT, wait=60) for _ in range(20)))
    assert {answer.json()["result"] for answer in answers} == {"A-7:5000"}
    assert sum("idempotent-replayed" not in answer.headers for answer in answers) == 1
    assert shop.effects == {"k": 1}


async def test_a_wait_that_runs_out_is_202_and_stops_nothing(api, shop):
    answer = await api.submit("slow", "k", wait=0.3)
    assert answer.status_code == 202
    place = answer.headers["location"]
    assert (await api.http.get(place, headers={"Prefer": "wait=0"})).status_code == 202
    shop.release.set()
    done = await api.http.get(place, headers={"Prefer": "respond-async, Wait=60"})
    assert (done.status_code, done.json()["state"]) == (200, "succeeded")


async def test_refusals_and_doubts_are_settled_answers(api):
    refused = await api.settled("picky", "k")
    assert (refused["state"], refused["code"]) == ("failed", "funds")
    assert (await api.settled("lost", "k"))["state"] == "in_doubt"
    assert (await api.settled("semel.ping", "k"))["result"] == "pong"


async def test_options_come_from_the_query(api, shop):
    past = "2001-01-01T00:00:00Z"
    late = await api.submit("payout", "a", PAYOUT, wait=60, notBefore=past, startWithin="5s")
    assert late.json()["state"] == "cancelled"
    delayed = await api.submit("payout", "b", PAYOUT, wait=0, delay="3600", lane="A-7")
    assert (delayed.json()["state"], delayed.json()["lane"]) == ("pending", "A-7")
    assert not shop.effects


async def test_bad_requests_name_their_cause_and_store_nothing(api, shop):
    @shop.app.on("failed")
    async def alert(ctx, command):
        pass

    good, key = json.dumps(PAYOUT), [("Idempotency-Key", "k")]
    for path, headers, body, status, words in [
        ("payout", [], good, 400, "Idempotency-Key"),
        ("payout", key * 2, good, 400, "one Idempotency-Key"),
        ("payout", [("Idempotency-Key", "k" * 256)], good, 400, "1 to 255"),
        ("payout", [("Idempotency-Key", '"open')], good, 400, "quote"),
        ("payout", [("Idempotency-Key", '%"%ff"')], good, 400, "UTF-8"),
        ("payout", [("Idempotency-Key", '%"%00"')], good, 400, "NUL"),
        ("payout", key, "{", 400, "Invalid JSON"),
        ("payout", key, "[]", 400, "object"),
        ("payout", key, b"\xff\xfe", 400, "Invalid JSON"),
        ("payout", key, '{"account":' + "[" * 50_000, 400, "Invalid JSON"),
        ("payout", key, '{"account": "A"}', 400, "cents"),
        ("payout", key, json.dumps({**PAYOUT, "cent": 1}), 400, "cent"),
        ("payout", key, json.dumps({**PAYOUT, "memo": "x" * 2**20}), 400, "over the limit"),
        ("payout?start_within=1", key, good, 400, "startWithin"),
        ("payout?delay=soon", key, good, 400, "delay"),
        ("payout?notBefore=2030-01-01T00:00", key, good, 400, "timezone"),
        ("payuot", key, good, 404, "did you mean 'payout'"),
        ("hook:alert", key, good, 404, "hook:alert"),
        ("semel.control", key, good, 404, "semel.control"),
    ]:
        answer = await api.http.post(f"/api/commands/{path}", headers=headers, content=body)
        assert_problem(answer, status, words)
    for query in ("state=lost", "limit=0", "limit=1001"):
        assert_problem(await api.http.get(f"/api/commands?{query}"), 400, query.split("=")[0])
    for query, meant in [
        ("commands?key_prefix=a", "keyPrefix"),
        ("events?actoin=a", "action"),
        ("runs?plans=a", "plan"),
        ("resources?status=a", "state"),
    ]:
        assert_problem(await api.http.get(f"/api/{query}"), 400, f"did you mean {meant!r}")
    assert_problem(await api.http.get("/api/commands/nothing"), 404, "nothing")
    assert_problem(await api.http.delete("/api/commands"), 405, "Method")
    assert await shop.app.list() == []


async def test_a_body_as_an_editor_saves_it_is_read(api):
    body = b"\xef\xbb\xbf" + json.dumps(PAYOUT, indent=2).replace("\n", "\r\n").encode()
    headers = {"Idempotency-Key": "fattura-è".encode(), "Prefer": "wait=60"}
    told = (await api.http.post("/api/commands/payout", content=body, headers=headers)).json()
    assert (told["key"], told["result"]) == ("fattura-è", "A-7:5000")


@pytest.mark.parametrize("path", ["/api/commands/payout", "/api/runner"])
async def test_a_large_body_is_refused_before_it_has_been_sent(api, path):
    declared = await Wire.to(api.port, api.tokens["operator"])
    declared.send(f"POST {path}", "Idempotency-Key: k", f"Content-Length: {10**10}")
    assert await declared.status() == 413

    endless = await Wire.to(api.port, api.tokens["operator"])
    endless.send(f"POST {path}", "Idempotency-Key: k", "Transfer-Encoding: chunked")
    endless.writer.write(b"ffffffff\r\n" + b" " * (wire.BODY_BYTES + 1))
    assert await endless.status() == 413


async def test_a_body_that_never_comes_is_given_up(api, monkeypatch):
    monkeypatch.setattr(wire, "BODY_SECONDS", 0.01)
    stalled = await Wire.to(api.port, api.tokens["caller"])
    await stalled.begin_post("/api/commands/payout", 10, "Idempotency-Key: k")
    assert await stalled.status() == 408


async def test_requests_past_the_limit_are_refused_at_once(api, monkeypatch):
    monkeypatch.setattr("semel.web.api.admission.MOST_REQUESTS", 1)
    inside = await Wire.to(api.port, api.tokens["caller"])
    await inside.begin_post("/api/commands/picky", 2, "Idempotency-Key: k")
    refused = await api.http.get("/api/commands")
    assert_problem(refused, 503, "under way")
    assert refused.headers["retry-after"] == "1"
    assert (await api.http.get("/healthz")).status_code == 200


async def test_listing_filters_and_pages(api, shop, both_stores):
    await shop.app.submit_many("payout", [(f"k{n}", PAYOUT) for n in range(6)], delay="1d")
    await api.settled("picky", "other")

    async def pages(**query):
        found = []
        while True:
            page = (await api.http.get("/api/commands", params=query)).json()
            found.append([command["key"] for command in page["commands"]])
            if page["nextCursor"] is None:
                return found
            query["cursor"] = page["nextCursor"]

    assert await pages(action="payout", limit=3) == [["k0", "k1", "k2"], ["k3", "k4", "k5"]]
    assert await pages(keyPrefix="k", newestFirst=True, limit=4) == [
        ["k5", "k4", "k3", "k2"],
        ["k1", "k0"],
    ]
    assert await pages(state="failed") == await pages(actor="the operator") == [["other"]]


async def test_secrets_reach_the_handler_and_no_answer(api, shop):
    told = await api.settled("login", "k", {"password": "hunter2"})
    assert told["resultMasked"] and shop.effects == {"hunter2": 1}
    wrong = await api.submit("login", "j", {"password": ["hunter2"]})
    assert "hunter2" not in wrong.text + (await api.http.get("/api/commands")).text


async def test_actions_and_workers_are_described(api, shop):
    await shop.app.pause("picky")
    actions = {a["name"]: a for a in (await api.http.get("/api/actions")).json()["actions"]}
    assert actions["payout"]["arguments"]["required"] == ["account", "cents"]
    assert actions["payout"]["description"] == "Pays an account."
    assert actions["payout"]["workerAvailable"]
    assert [name for name in actions if actions[name]["paused"]] == ["picky"]
    (worker,) = (await api.http.get("/api/workers")).json()["workers"]
    assert (worker["state"], worker["alive"]) == ("active", True) and "payout" in worker["actions"]
    assert_problem(await api.http.post("/api/workers/nobody/drain"), 404, "nobody")
