import asyncio
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import semel.link
from semel.link import Bridge, dialer, keys, protocol
from tests.link.support import frames_until, listen, port_of, ticking
from tests.support.waiting import eventually


async def test_a_repeat_gets_the_original_reply_and_no_second_audit(rig):
    await rig.boot()
    async with rig.http.ws_connect("/events") as stream:
        (_, first), (status, second) = await rig.post("k", actor="a"), await rig.post("k")
        rig.bridge.emit("end")
        frames = await frames_until(stream, "end")
    assert (status, second["result"], second["replayed"], len(rig.heard)) == (200, 1, True, 1)
    assert first["id"] != second["id"] and "replayed" not in first
    audits = [frame["data"] for frame in frames if frame["kind"] == "admin.audit"]
    assert audits == [{"command": "say", "actor": "a"}]


async def test_a_handler_that_throws_keeps_its_key_and_its_message(rig):
    await rig.boot()
    rig.trouble = ["throw"]
    for status, answer in (await rig.post("k"), await rig.post("k")):
        assert (status, answer["kind"]) == (500, "bridge.unknown")
        assert "outcome is unknown" in answer["reason"] and "hunter2" not in answer["reason"]
    assert len(rig.heard) == 1


async def test_a_full_store_refuses_loudly_until_its_keys_are_an_hour_old(rig, caplog):
    await rig.boot(key_capacity=1)
    await rig.post("old")
    rig.skipped_seconds = 3_400
    status, answer = await rig.post("new")
    assert (status, answer["kind"]) == (429, "bridge.full") and "store is full" in caplog.text
    assert (await rig.post("old"))[1]["replayed"]
    assert [(await rig.post())[1]["result"] for _ in range(2)] == [2, 3]
    rig.skipped_seconds = 3_600
    assert (await rig.post("new"))[1]["result"] == 4


async def test_the_store_is_bounded_by_the_size_of_its_replies_too(rig, monkeypatch):
    monkeypatch.setattr(keys, "REPLY_BYTES", 10)
    await rig.boot()
    assert [(await rig.post(key))[0] for key in "aba"] == [200, 429, 200]


async def test_a_key_in_flight_is_busy_however_old(rig):
    await rig.boot()
    rig.trouble = ["hold"]
    first = asyncio.create_task(rig.post("k"))
    await eventually(lambda: rig.held)
    rig.skipped_seconds = 7_200
    status, answer = await rig.post("k")
    assert (status, answer["kind"]) == (425, "bridge.busy")
    rig.held[0].reply("done")
    rig.held[0].reply("again")
    assert (await first)[1]["result"] == (await rig.post("k"))[1]["result"] == "done"
    assert len(rig.heard) == 1


async def test_events_wait_for_the_connection_up_to_a_limit(rig, monkeypatch, caplog):
    monkeypatch.setattr(dialer, "OUTBOX_BYTES", 50)
    async with rig.http.ws_connect("/events") as stream:
        rig.start()
        assert [rig.bridge.emit("tick") for _ in range(3)] == [True, True, False]
        assert "being dropped" in caplog.text
        frames = await frames_until(stream, "tick")
        assert rig.bridge.emit("end")
        frames += await frames_until(stream, "end")
    assert [frame["seq"] for frame in frames if "seq" in frame] == [1, 2, 4]


async def test_poll_returns_with_no_sidecar_and_with_one_that_never_reads():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        bridge = Bridge(port_of(listener))
        async with ticking(bridge.poll):
            await eventually(lambda: bridge.problem)
            listener.listen()
            connection, _ = await asyncio.to_thread(listener.accept)
            with connection:
                connection.sendall(
                    b'{"kind": "link.welcome", "protocol": %d}\n' % protocol.PROTOCOL
                )
                await eventually(lambda: bridge.connected)
                while bridge.emit("noise", {"text": "x" * 200_000}):
                    bridge.poll()
                assert bridge.connected
        bridge.close()


async def test_a_bridge_refuses_another_version_and_names_both():
    with listen() as listener:
        bridge = Bridge(port_of(listener))
        async with ticking(bridge.poll):
            connection, _ = await asyncio.to_thread(listener.accept)
            with connection:
                connection.sendall(b'{"kind": "link.welcome", "protocol": 99}\n')
                problem = await eventually(lambda: bridge.problem)
        bridge.close()
    assert problem == f"the sidecar speaks protocol 99 and the bridge protocol {protocol.PROTOCOL}"


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: Bridge(host="0.0.0.0"), "loopback"),
        (lambda: Bridge(key_capacity=0), "key_capacity"),
        (lambda: Bridge().emit("server.hello"), "no name for an event"),
        (lambda: Bridge().emit("big", {"text": "x" * 300_000}), "over the limit"),
        (lambda: semel.link.Refusal("no", 409), "status"),
    ],
)
def test_a_hosts_mistake_is_named(mistake, cause):
    with pytest.raises(ValueError, match=cause):
        mistake()


def test_the_bridge_needs_only_the_standard_library(tmp_path):
    (tmp_path / "copied").mkdir()
    for name in ("bridge", "dialer", "keys", "protocol"):
        shutil.copy(Path(semel.link.__file__).with_name(f"{name}.py"), tmp_path / "copied")
    code = "from copied.bridge import Bridge; print(Bridge().boot_id != Bridge().boot_id)"
    output = subprocess.check_output([sys.executable, "-E", "-S", "-c", code], cwd=tmp_path)
    assert output.strip() == b"True"
