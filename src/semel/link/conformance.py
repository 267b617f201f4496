"""Plays the sidecar to anyone's bridge, and holds it to docs/reference/bridge.md."""

from __future__ import annotations

import contextlib
import socket
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from semel.link import protocol
from semel.link.protocol import Frame

MOST_KEYS_FILLED = 2_000
_COUNT = "conform.count"


class Finding(NamedTuple):
    rule: str
    verdict: str  # passed, failed or skipped
    detail: str = ""


class _Broken(Exception):
    """The bridge broke the rule."""


class _Untestable(Exception):
    """The rule cannot be tested on this bridge."""


def _require(holds: object, complaint: str) -> None:
    if not holds:
        raise _Broken(complaint)


def _new() -> str:
    return uuid.uuid4().hex


class _Peer:
    """The connection to the bridge under test."""

    def __init__(self, listener: socket.socket, seconds: float) -> None:
        self.hello: Frame = {}
        self.events: list[Frame] = []
        self.connection: socket.socket | None = None
        self._listener = listener
        self.seconds = seconds
        self._replies: dict[str, Frame] = {}
        self._received = b""

    def hang_up(self) -> None:
        if self.connection is not None:
            self.connection.close()
        self.connection, self._received = None, b""

    def pair(self, version: int = protocol.PROTOCOL) -> None:
        self.hang_up()
        self._listener.settimeout(self.seconds)
        try:
            self.connection, _ = self._listener.accept()
        except TimeoutError:
            raise _Broken(f"no bridge dialled within {self.seconds:g} s") from None
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.hello = self._read(time.monotonic() + self.seconds)
        _require(self.hello.get("kind") == protocol.HELLO, "the first frame is no server.hello")
        why = protocol.mismatch("test", "bridge", self.hello.get("protocol"))
        _require(why is None, str(why))
        _require(protocol.is_name(self.hello.get("bootId")), "the hello has no bootId")
        self.write(protocol.encode({"kind": protocol.WELCOME, "protocol": version}))

    def write(self, data: bytes) -> None:
        assert self.connection is not None
        self.connection.sendall(data)

    def line(self, name: str, key: str | None = None, **fields: Any) -> tuple[str, bytes]:
        frame = {"kind": protocol.COMMAND, "id": _new(), "name": name, "args": {}, **fields}
        return frame["id"], protocol.encode(frame | ({"idempotencyKey": key} if key else {}))

    def send(self, name: str, key: str | None = None, **fields: Any) -> str:
        correlation_id, line = self.line(name, key, **fields)
        self.write(line)
        return correlation_id

    def reply(self, correlation_id: str, *kinds: str) -> Frame:
        deadline = time.monotonic() + self.seconds
        while correlation_id not in self._replies:
            frame = self._read(deadline)
            if protocol.is_event(frame.get("kind")):
                self.events.append(frame)
            else:
                self._replies[str(frame.get("id"))] = frame
        reply = self._replies.pop(correlation_id)
        _require(reply.get("kind") in kinds, f"expected {' or '.join(kinds)}, got {reply!r:.300}")
        return reply

    def ask(self, kind: str, name: str, key: str | None = None, **fields: Any) -> Frame:
        return self.reply(self.send(name, key, **fields), kind)

    def count(self) -> int:
        match self.ask(protocol.OK, _COUNT):
            case {"result": {"count": int(count)}}:
                return count
        raise _Broken(f"the result of {_COUNT} has no count")

    @contextlib.contextmanager
    def executing(self, expected: int) -> Iterator[None]:
        before = self.count()
        yield
        executed = self.count() - before - 1
        _require(executed == expected, f"{executed} commands were executed, not {expected}")

    def require_replay(self, original: Frame, name: str, key: str) -> None:
        replay = self.ask(original["kind"], name, key)
        _require(original.get("replayed") is not True, "the first reply is marked as replayed")
        expected = original | {"id": replay["id"], "replayed": True}
        _require(replay == expected, f"expected the replay {expected!r:.300}, got {replay!r:.300}")

    def _read(self, deadline: float) -> Frame:
        assert self.connection is not None
        while b"\n" not in self._received:
            _require(len(self._received) < protocol.FRAME_BYTES, "a line is over the limit")
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            self.connection.settimeout(left)
            if not (chunk := self.connection.recv(65_536)):
                raise ConnectionError("the bridge closed the connection")
            self._received += chunk
        line, _, self._received = self._received.partition(b"\n")
        try:
            return protocol.decode(line)
        except ValueError as error:
            raise _Broken(f"a line is no frame, as {error}") from None


def _keyless(peer: _Peer) -> None:
    nulls = dict.fromkeys(("idempotencyKey", "bootId", "actor"))
    with peer.executing(4):
        for fields in ({}, {}, nulls, nulls):
            peer.ask(protocol.OK, _COUNT, **fields)


def _minds_the_fields(peer: _Peer) -> None:
    """To take a bad key for no key, or to cut a long one, would end at-most-once unseen."""
    keys = ("", 7, "k" * (protocol.NAME_CHARS + 1))
    malformed: list[Frame] = [*({"idempotencyKey": key} for key in keys), {"args": []}]
    with peer.executing(0):
        for fields in malformed:
            refusal = peer.ask(protocol.REFUSED, _COUNT, **fields)
            _require(refusal.get("status") == 400, f"the status for {fields!r:.60} is not 400")


def _framing(peer: _Peer) -> None:
    args = {"text": 'Vesper\n"é" \U0001f409', "long": "x" * 200_000}
    (first, one), (second, two) = peer.line(_COUNT, args=args, later=1), peer.line(_COUNT)
    peer.write(protocol.encode({"kind": "link.later"}) + one[:20])
    peer.write(one[20:] + two)
    result = peer.reply(first, protocol.OK).get("result")
    _require(isinstance(result, dict) and result.get("args") == args, "args came back changed")
    peer.reply(second, protocol.OK)


def _replays(peer: _Peer) -> None:
    with peer.executing(1):
        peer.require_replay(peer.ask(protocol.OK, _COUNT, key := _new()), _COUNT, key)


def _audits_once(peer: _Peer) -> None:
    key, actor = _new(), _new()
    for _ in range(2):
        peer.ask(protocol.OK, _COUNT, key, actor=actor)
    peer.count()
    audits = [event.get("data") for event in peer.events if event["kind"] == protocol.AUDIT]
    ours = [data for data in audits if isinstance(data, dict) and data.get("actor") == actor]
    _require(len(ours) == 1, f"{len(ours)} audit frames name the actor, not 1")
    numbers: list[Any] = [event.get("seq") for event in peer.events]
    rising = all(type(n) is int for n in numbers) and numbers == sorted(set(numbers))
    _require(rising, "the events' seq is not a rising integer")


def _throws(peer: _Peer) -> None:
    with peer.executing(1):
        original = peer.ask(protocol.UNKNOWN, "conform.throw", key := _new())
        peer.require_replay(original, "conform.throw", key)


def _refuses(peer: _Peer) -> None:
    key, reason = _new(), _new()
    refusal = peer.ask(protocol.REFUSED, "conform.refuse", key, args={"reason": reason})
    kept = (refusal.get("status"), refusal.get("reason")) == (403, reason)
    _require(kept, f"expected status 403 and the reason given, got {refusal!r:.300}")
    peer.require_replay(refusal, "conform.refuse", key)
    missing = peer.ask(protocol.REFUSED, "conform.missing")
    _require(missing.get("status") == 404, "an unknown command's status is not 404")


def _busy(peer: _Peer) -> None:
    with peer.executing(1):
        held = peer.send("conform.hold", key := _new())
        peer.ask(protocol.BUSY, "conform.hold", key)
        peer.ask(protocol.OK, "conform.release")
        peer.require_replay(peer.reply(held, protocol.OK), "conform.hold", key)


def _aims(peer: _Peer) -> None:
    key, boot_id = _new(), peer.hello["bootId"]
    with peer.executing(1):
        refusal = peer.ask(protocol.WRONG_BOOT, _COUNT, key, bootId=_new())
        _require(refusal.get("bootId") == boot_id, "the refusal does not name the current boot")
        peer.ask(protocol.OK, _COUNT, key, bootId=boot_id)


def _reconnects(peer: _Peer) -> None:
    key, held, boot_id = _new(), _new(), peer.hello["bootId"]
    with peer.executing(2):
        original = peer.ask(protocol.OK, _COUNT, key)
        peer.send("conform.hold", held)
        peer.ask(protocol.BUSY, _COUNT, held)
        peer.write(peer.line(_COUNT)[1].rstrip())  # no line end, so no command
        peer.pair()
        _require(peer.hello["bootId"] == boot_id, "the bootId changed without a restart")
        peer.require_replay(original, _COUNT, key)
        # The key in flight outlives its connection, and gets the reply that nobody waits for.
        peer.ask(protocol.BUSY, _COUNT, held)
        peer.ask(protocol.OK, "conform.release")
        _require(_once_answered(peer, held).get("replayed") is True, "a key in flight was released")


def _once_answered(peer: _Peer, key: str) -> Frame:
    """A held command may return a few ticks after its release."""
    deadline = time.monotonic() + peer.seconds
    while time.monotonic() < deadline:
        reply = peer.reply(peer.send(_COUNT, key), protocol.OK, protocol.BUSY)
        if reply["kind"] == protocol.OK:
            return reply
        time.sleep(0.01)
    raise _Broken("a key stayed in flight after its release")


def _minds_the_version(peer: _Peer) -> None:
    with peer.executing(0):
        peer.pair(protocol.PROTOCOL + 1)
        with contextlib.suppress(ConnectionError):
            peer.ask(protocol.OK, _COUNT)
            raise _Broken("it took a command from a sidecar of another version")
        peer.pair()


def _fills(peer: _Peer) -> None:
    capacity = peer.hello.get("keyCapacity")
    if type(capacity) is not int or capacity > MOST_KEYS_FILLED:
        raise _Untestable(f"start the bridge with a keyCapacity of 20 to {MOST_KEYS_FILLED:,}")
    original = peer.ask(protocol.OK, _COUNT, key := _new())
    for _ in range(capacity):
        if peer.reply(peer.send(_COUNT, _new()), protocol.OK, protocol.FULL)["kind"] != protocol.OK:
            break
    with peer.executing(0):
        peer.ask(protocol.FULL, _COUNT, _new())
        peer.require_replay(original, _COUNT, key)


_RULES: dict[str, Callable[[_Peer], None]] = {
    "greets with its protocol and bootId": _Peer.pair,
    "executes every command that has no key": _keyless,
    "reads split, joined and long lines, and ignores what it does not know": _framing,
    "refuses a malformed command": _minds_the_fields,
    "answers a repeat with the original reply, under the repeat's id": _replays,
    "sends an audit frame once": _audits_once,
    "keeps the key of a handler that threw": _throws,
    "keeps a refusal's reason": _refuses,
    "answers a repeat in flight with bridge.busy": _busy,
    "refuses a command aimed at another boot": _aims,
    "reconnects with the same bootId and keys": _reconnects,
    "refuses to pair with another protocol version": _minds_the_version,
    "refuses new keys when full, and keeps the old": _fills,
}


def examine(listener: socket.socket, seconds: float) -> Iterator[Finding]:
    """A finding for each rule. `seconds` is how long the bridge has for each dial and reply."""
    peer, lost = _Peer(listener, seconds), False
    try:
        for rule, check in _RULES.items():
            if lost:
                yield Finding(rule, "skipped", "there is no bridge to test")
                continue
            try:
                if peer.connection is None and check is not _Peer.pair:
                    lost = True
                    peer.pair()
                    lost = False
                check(peer)
            except _Untestable as why:
                yield Finding(rule, "skipped", str(why))
            except (_Broken, OSError) as error:
                lost |= check is _Peer.pair
                peer.hang_up()
                silent = isinstance(error, TimeoutError)
                detail = (
                    f"no reply with the command's id in {seconds:g} s" if silent else str(error)
                )
                yield Finding(rule, "failed", detail)
            else:
                yield Finding(rule, "passed")
    finally:
        peer.hang_up()
