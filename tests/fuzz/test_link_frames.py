import asyncio
import contextlib
import json
import logging
import socket
from collections import Counter

import pytest

from semel.link import Bridge, protocol
from semel.link.feed import Feed
from semel.link.pairing import Pairing
from tests.support.waiting import PATIENCE_SECONDS, eventually_sync

HELLO = {"kind": protocol.HELLO, "protocol": protocol.PROTOCOL, "bootId": "b1", "keyCapacity": 9}
WELCOME = {"kind": protocol.WELCOME, "protocol": protocol.PROTOCOL}
EVENT = {"kind": "town.news", "seq": 1, "data": {"text": "é\n", "at": 1.5}}
REPLY = {"kind": protocol.OK, "id": "c1", "result": {"count": 1}}
COMMAND = {
    "kind": protocol.COMMAND,
    "id": "c1",
    "name": "echo",
    "args": {"text": "é\n", "at": 1.5},
    "idempotencyKey": "k1",
    "actor": "operator",
}


@pytest.fixture(autouse=True)
def _quiet(caplog):
    caplog.set_level(logging.CRITICAL, "semel.link")


def spoiled(fuzz, frame):
    if fuzz.random() < 0.5:
        return fuzz.damaged(protocol.encode(frame)[:-1]) + b"\n"
    return json.dumps(fuzz.reshaped(frame)).encode() + b"\n"


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_a_spoiled_line_is_refused_or_survives_the_round_trip(fuzz):
    for _ in fuzz.rounds(4_000):
        try:
            frame = protocol.decode(spoiled(fuzz, fuzz.choice([HELLO, EVENT, REPLY, COMMAND])))
            line = protocol.encode(frame)
        except ValueError as error:
            assert str(error).startswith("it")
        else:
            assert line.index(b"\n") == len(line) - 1
            assert protocol.decode(line) == strict_json(line) == frame
            assert "\n" not in (protocol.fault_in_command(frame) or "")


def test_a_bridge_outlives_any_stream_and_runs_each_key_once(fuzz):
    runs, now = Counter(), 0.0

    def echo(request):
        runs[request.key] += 1
        request.audit()
        return request.args

    def exchange(sidecar, stream):
        """All that the bridge says until it hangs up."""
        heard = bytearray()

        def hung_up():
            bridge.poll()
            try:
                while chunk := sidecar.recv(1 << 20, socket.MSG_DONTWAIT):
                    heard.extend(chunk)
            except BlockingIOError:
                return False
            except ConnectionError:
                pass
            return True

        with contextlib.suppress(ConnectionError):
            cut = fuzz.randint(0, len(stream))
            for piece in (stream[:cut], stream[cut:]):
                sidecar.sendall(piece)
                bridge.poll()
        with contextlib.suppress(OSError):
            sidecar.shutdown(socket.SHUT_WR)
        if not any(hung_up() for _ in range(20)):
            eventually_sync(hung_up)
        return bytes(heard).split(b"\n")[:-1]

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(PATIENCE_SECONDS)
        for number in fuzz.rounds(300):
            if number % 100 == 0:  # before its clock reaches the age at which it forgets keys
                bridge = Bridge(listener.getsockname()[1], clock=lambda: now)  # noqa: B023
                bridge.command("echo")(echo)
                runs.clear()
            now += 5  # past its wait between dials
            bridge.poll()
            command = COMMAND | {"idempotencyKey": f"k{number}"}
            first = spoiled(fuzz, WELCOME) if number % 10 == 9 else protocol.encode(WELCOME)
            lines = [first, protocol.encode(command), *(spoiled(fuzz, command) for _ in range(3))]
            fuzz.last = lines
            with listener.accept()[0] as sidecar:
                said = [strict_json(line) for line in exchange(sidecar, b"".join(lines))]
            assert all(protocol.is_name(frame["kind"]) for frame in said)
            assert runs[f"k{number}"] == 1 or number % 10 == 9
            assert all(count == 1 for key, count in runs.items() if key is not None)


async def test_a_sidecar_outlives_any_stream_and_passes_on_only_json(fuzz):
    feed = Feed()
    pairing = Pairing(feed, PATIENCE_SECONDS)
    listener = feed.join(pairing.state(), lambda: pytest.fail("the listener was dropped"))
    await listener.next()
    for number in fuzz.rounds(400):
        first = spoiled(fuzz, HELLO) if number % 4 == 3 else protocol.encode(HELLO)
        lines = [first, *(spoiled(fuzz, fuzz.choice([EVENT, REPLY])) for _ in range(3))]
        fuzz.last = lines
        ours, theirs = socket.socketpair()
        with ours:
            reader, writer = await asyncio.open_connection(sock=theirs, limit=protocol.FRAME_BYTES)
            accepted = asyncio.create_task(pairing.accept(reader, writer))
            with contextlib.suppress(ConnectionError):
                ours.setblocking(False)
                await asyncio.get_running_loop().sock_sendall(ours, b"".join(lines))
                ours.shutdown(socket.SHUT_WR)
            await accepted
        assert not strict_json(protocol.encode(pairing.state()))["connected"]
        kinds = []
        while listener.behind_bytes:
            kinds.append(strict_json(await listener.next())["kind"])
        assert kinds[:1] == [protocol.HELLO] or number % 4 == 3
        assert all(map(protocol.is_event, kinds[1:-1]))
