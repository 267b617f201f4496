import asyncio

import pytest

from semel.link import PROTOCOL, feed, pairing, protocol
from tests.link.support import Rig, bearer, frames_until
from tests.support.waiting import eventually


async def test_every_route_needs_the_token(rig):
    await rig.boot()
    for method, path in (("GET", "/status"), ("GET", "/events"), ("POST", "/commands/say")):
        for token in ("", "wrong", "é"):
            async with rig.http.request(method, path, headers=bearer(token)) as response:
                assert response.status == 401
    assert rig.heard == []


async def test_not_connected_differs_from_no_reply(rig):
    status, answer = await rig.post("k")
    assert (status, answer["kind"]) == (503, "link.notConnected")
    await rig.boot()
    rig.trouble = ["cut"]
    status, answer = await rig.post("k")
    assert (status, answer["kind"], len(rig.heard)) == (504, "link.noReply", 1)


async def test_a_silent_bridge_is_no_reply():
    async with Rig().open(reply_seconds=0.01) as rig, rig.raw_bridge():
        status, answer = await rig.post()
    assert (status, answer["reason"]) == (504, "sent, and no reply within 0.01 s")


async def test_a_refusal_keeps_its_reason(rig):
    await rig.boot()
    rig.trouble = ["refuse"]
    status, answer = await rig.post("k")
    assert (status, answer["reason"]) == (403, "admin write plane disabled")
    assert (await rig.post(name="shout"))[0] == 404
    assert (await rig.post("new", bootId="another"))[0] == 412
    assert rig.heard == []


async def test_bad_requests_are_named_and_not_sent(rig):
    await rig.boot()
    for cause, parts in {
        "not JSON": {"data": b"{"},
        "not a JSON object": {"data": b"[]"},
        "Out of range": {"data": b'{"args": {"n": NaN}}'},
        "over the limit": {"data": b" " * 300_000},
        "'idempotencykey'": {"json": {"idempotencykey": "k"}},
        "idempotencyKey must be text": {"json": {"idempotencyKey": ""}},
        "args must be an object": {"json": {"args": 1}},
        "not in a header": {"headers": {"Idempotency-Key": "k"}},
        f"99 and the sidecar protocol {PROTOCOL}": {"headers": {"Semel-Link-Protocol": "99"}},
    }.items():
        async with rig.http.post("/commands/say", **parts) as response:
            assert response.status == 400 and cause in (await response.json())["reason"]
    assert rig.heard == []


async def test_commands_past_the_limit_are_not_sent(rig, monkeypatch):
    monkeypatch.setattr(pairing, "MOST_AWAITED", 1)
    await rig.boot()
    rig.trouble = ["hold"]
    first = asyncio.create_task(rig.post())
    await eventually(lambda: rig.held)
    assert (await rig.post())[0] == 429
    rig.held[0].reply()
    assert ((await first)[0], len(rig.heard)) == (200, 1)


async def test_another_version_does_not_pair_and_callers_are_told(rig):
    both = f"the bridge speaks protocol 99 and the sidecar protocol {PROTOCOL}"
    async with rig.raw_bridge(protocol=99) as (answer, reader, _):
        assert (answer["kind"], answer["reason"]) == ("link.rejected", both)
        assert await reader.read() == b""
    assert both in (await rig.post())[1]["reason"]


async def test_a_second_bridge_does_not_displace_the_first(rig):
    await rig.boot()
    async with rig.raw_bridge() as (answer, _, _):
        assert answer["reason"] == "another bridge is connected"
    assert (await rig.post())[0] == 200


@pytest.mark.parametrize("line", [b"nonsense\n", b"x" * 300_000], ids=["garbled", "long"])
async def test_a_broken_line_ends_the_connection_and_not_the_sidecar(rig, line):
    async with rig.raw_bridge() as (_, _, writer):
        writer.write(line)
        await eventually(lambda: "a line is" in str(rig.sidecar.pairing.state()["reason"]))
    await rig.boot()
    assert (await rig.post())[0] == 200


async def test_a_listener_gets_recent_frames_as_backfill_then_the_state(rig):
    boot_id = await rig.boot()
    for _ in range(300):
        rig.bridge.emit("old")
    await rig.post(name="missing")  # its reply follows the events
    async with rig.http.ws_connect("/events") as stream:
        rig.bridge.emit("new")
        *old, state, new = await frames_until(stream, "new")
    assert [(f["seq"], f["backfill"]) for f in old] == [(n, True) for n in range(45, 301)]
    assert (state["kind"], state["bootId"], state["backfill"]) == ("link.state", boot_id, False)
    assert new == {"kind": "new", "bootId": boot_id, "seq": 301, "data": {}, "backfill": False}


async def test_a_slow_listener_is_dropped_and_a_quick_one_misses_nothing(rig, monkeypatch):
    monkeypatch.setattr(feed, "LISTENER_BYTES", 2 * protocol.FRAME_BYTES)
    await rig.boot()
    async with rig.http.ws_connect("/events"), rig.http.ws_connect("/events") as quick:
        await frames_until(quick, "link.state")
        for seq in range(1, 1_000):
            rig.bridge.emit("big", {"text": "x" * 250_000})
            assert (await quick.receive_json())["seq"] == seq
            if len(rig.sidecar.feed.listeners) == 1:
                break
        assert len(rig.sidecar.feed.listeners) == 1
        rig.bridge.emit("end")
        assert (await quick.receive_json())["kind"] == "end"
