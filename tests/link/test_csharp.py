"""The C# bridge, compiled with Mono into a small host of ours."""

import asyncio
import json
from pathlib import Path

import pytest

from semel.link import conformance, protocol
from tests.link import mono
from tests.link.support import listen, port_of
from tests.support.waiting import PATIENCE_SECONDS, eventually

WELCOME = protocol.encode({"kind": protocol.WELCOME, "protocol": protocol.PROTOCOL})


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    host = tmp_path_factory.mktemp("csharp") / "host.exe"
    return mono.build(host, mono.BRIDGES / "csharp", Path(__file__).parent / "csharp")


async def paired(rig):
    return await eventually(lambda: rig.sidecar.pairing.state()["bootId"])


async def test_it_passes_every_rule_of_conform(program):
    with listen() as listener:
        async with mono.running(program, port_of(listener)):
            found = await asyncio.to_thread(list, conformance.examine(listener, PATIENCE_SECONDS))
    assert [finding for finding in found if finding.verdict != "passed"] == []
    assert len(found) == 13


async def test_values_come_back_unchanged_and_an_odd_result_is_still_a_success(program, rig):
    args = {
        "numbers": [0, -1, 2**63 - 1, -(10**40), 0.1, 1.0, 1e300, 5e-324, 1234567.891, True, None],
        "text": ["", '"\\/\b\f\n\r\t\x00\x7f', "é\u2028\U0001f409", "\ud800"],
        "": {"nested": [[{}], []]},
    }
    async with mono.running(program, rig.port):
        await paired(rig)
        _, answer = await rig.post("\U0001f409" * 255, "conform.count", args=args)
        assert json.dumps(answer["result"]["args"]) == json.dumps(args)
        for which, cause in {
            "no JSON": "Object is not JSON",
            "not finite": "not finite",
            "too long": "over the limit",
            "a loop": "nested over",
            "throws": "DivideByZeroException",
        }.items():
            status, answer = await rig.post(which, "odd", args={"which": which})
            assert status == 200 and cause in answer["resultLost"]


async def test_a_key_lasts_an_hour_and_a_boot_one_process(program, rig):
    async def count_after(seconds):
        await rig.post(name="skip", args={"seconds": seconds})
        return (await rig.post("k", "conform.count"))[1]["result"]["count"]

    async with mono.running(program, rig.port):
        first = await paired(rig)
        assert [await count_after(seconds) for seconds in (0, 3_400, 201)] == [1, 1, 2]
    await eventually(lambda: not rig.sidecar.pairing.state()["connected"])
    async with mono.running(program, rig.port):
        assert await paired(rig) != first


async def test_a_sidecar_that_sends_rubbish_or_stops_reading_does_not_stop_the_host(program):
    dialled = asyncio.Queue()
    server = await asyncio.start_server(lambda *ends: dialled.put_nowait(ends), sock=listen())

    async def welcome():
        reader, writer = await dialled.get()
        await reader.readline()
        writer.write(WELCOME)
        return reader, writer

    async with mono.running(program, port_of(server.sockets[0])) as host:
        for line, cause in {
            b'{"a":' + b"[" * 100_000 + b"\n": "nested over the limit",
            b"x" * protocol.FRAME_BYTES: "over the limit of 262144",
            b'{"a":1} 2\n': "expected the end",
            b'{"a":"\xff"}\n': "FF",
        }.items():
            reader, writer = await welcome()
            writer.write(line)
            await host.says(cause)
            writer.close()

        reader, writer = await welcome()
        flood = {"kind": protocol.COMMAND, "id": "1", "name": "flood", "args": {"events": 120}}
        writer.write(protocol.encode(flood))
        await host.says("(?s)events are being dropped.*the loop is still running")
        # What the socket took only in part arrives whole, and in order.
        lines = (await reader.readexactly(7_000_000)).splitlines()[1:-1]
        assert [json.loads(line)["seq"] for line in lines] == list(range(1, 35))
        writer.close()
    server.close()
