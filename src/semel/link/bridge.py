"""The half of the link that lives in the target's process.

This file, dialer.py, keys.py and protocol.py need only each other and the standard library. The
relative imports let a host that cannot install semel copy them into a package of its own.
"""

from __future__ import annotations

import functools
import logging
import time
import uuid
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from . import protocol
from .dialer import Dialer
from .keys import MOST_KEYS, Keys
from .protocol import Frame

log = logging.getLogger("semel.link")

Handler = Callable[["Request"], Any]
H = TypeVar("H", bound=Handler)

COMMANDS_IN_A_POLL = 64
_REASON_CHARS = 1_000
# A replay must fit in a frame too, under the longest id, however that is escaped.
_ROOM_FOR_AN_ID = {"id": "x" * 12 * protocol.NAME_CHARS, "replayed": True}


class Refusal(Exception):
    """Raised by a handler that has done nothing, and will do nothing."""

    def __init__(self, reason: str, status: int = 422) -> None:
        if status not in protocol.REFUSAL_STATUSES:
            raise ValueError(f"a refusal's status is one of {protocol.REFUSAL_STATUSES}")
        super().__init__(reason)
        self.status = status


class Request:
    """One command, as its handler sees it. Only its first answer counts."""

    def __init__(self, bridge: Bridge, frame: Frame, send: Callable[[Frame], None]) -> None:
        self.name: str = frame["name"]
        self.args: dict[str, Any] = frame.get("args", {})
        self.actor: str | None = frame.get("actor")
        self.key: str | None = frame.get("idempotencyKey")
        self._bridge = bridge
        self._send = send
        self._deferred = self._answered = False

    def audit(self, /, **detail: Any) -> None:
        """Tell listeners what was done, and for whom. A replay does not tell them again."""
        self._bridge.emit(protocol.AUDIT, {**detail, "command": self.name, "actor": self.actor})

    def defer(self) -> None:
        """Stay in flight after the handler returns, until `reply` or `fail`."""
        self._deferred = True

    def reply(self, result: Any = None) -> None:
        answer = {"kind": protocol.OK, "result": result}
        try:
            protocol.encode(answer | _ROOM_FOR_AN_ID)
        except ValueError as error:  # it has happened all the same
            answer = {"kind": protocol.OK, "resultLost": str(error)[:_REASON_CHARS]}
        self._answer(answer)

    def fail(self, error: BaseException) -> None:
        """A `Refusal` says that nothing was done. Any other error leaves the outcome unknown."""
        if isinstance(error, Refusal):
            self._answer(_refusal(str(error), error.status))
            return
        log.error("the handler of %r failed", self.name, exc_info=error)
        # Its message may hold the host's secrets, so that stays in the host's log.
        reason = f"the handler raised {type(error).__name__}, so the outcome is unknown"
        self._answer({"kind": protocol.UNKNOWN, "reason": reason})

    def _answer(self, answer: Frame) -> None:
        if self._answered:
            return
        self._answered = True
        self._send(answer)


def _is_deferred(request: Request) -> bool:
    return request._deferred  # noqa: SLF001


def _refusal(reason: str, status: int) -> Frame:
    return {"kind": protocol.REFUSED, "status": status, "reason": reason[:_REASON_CHARS]}


class Bridge:
    """Use it from one thread, the host's main loop, and call `poll` at every tick."""

    def __init__(
        self,
        port: int = protocol.BRIDGE_PORT,
        *,
        host: str = "127.0.0.1",
        key_capacity: int = MOST_KEYS,
        conformance: bool = False,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        if key_capacity < 1:
            raise ValueError(f"key_capacity must be 1 or more, not {key_capacity}")
        if conformance not in (True, False, None):  # "false" would open the probes
            raise TypeError(f"conformance must be True or False, not {conformance!r:.80}")
        self.boot_id = uuid.uuid4().hex
        hello = {
            "kind": protocol.HELLO,
            "protocol": protocol.PROTOCOL,
            "bootId": self.boot_id,
            "keyCapacity": key_capacity,
        }
        self._dialer = Dialer(host, port, protocol.encode(hello), clock)
        self._keys = Keys(key_capacity, clock)
        self._handlers: dict[str, Handler] = _Probes().handlers() if conformance else {}
        self._seq = 0
        self._closed = self._said_full = self._said_backed_up = False

    @property
    def connected(self) -> bool:
        return self._dialer.paired

    @property
    def problem(self) -> str | None:
        """Why the last connection failed or ended. None once it is paired again."""
        return self._dialer.problem

    def command(self, name: str) -> Callable[[H], H]:
        """Declare `handler(request)`. What it returns is the command's result."""
        if not protocol.is_name(name) or name in self._handlers:
            raise ValueError(f"{name!r:.80} is no name for a command, or is declared already")

        def register(handler: H) -> H:
            self._handlers[name] = handler
            return handler

        return register

    def emit(self, kind: str, data: Mapping[str, Any] | None = None) -> bool:
        """Queue an event. False says that it was dropped, as the outbox is full."""
        if not protocol.is_event(kind):
            raise ValueError(f"{kind!r:.80} is no name for an event")
        try:
            line = protocol.encode({"kind": kind, "seq": self._seq + 1, "data": dict(data or {})})
        except ValueError as error:
            raise ValueError(f"the event {kind} cannot be sent: {error}") from None
        self._seq += 1  # for a dropped one too, so that listeners can see the gap
        backed_up = self._dialer.backed_up
        if not backed_up:
            self._dialer.queue(line)
        elif not self._said_backed_up:
            log.error("the bridge's outbox is full, so events are being dropped")
        self._said_backed_up = backed_up
        return not backed_up

    def poll(self) -> None:
        """Dial, run the commands that have come, and write what the socket takes. Never waits."""
        if self._closed:
            return
        self._keys.forget_some_old()
        for _ in range(COMMANDS_IN_A_POLL):
            if (frame := self._dialer.receive()) is None:
                break
            if frame.get("kind") == protocol.COMMAND and protocol.is_name(frame.get("id")):
                self._take(frame)
        self._dialer.flush()

    def disconnect(self) -> None:
        """Cut the connection, to rehearse a lost reply. Keys stay, and `poll` dials again."""
        self._dialer.drop(None)

    def close(self) -> None:
        self._dialer.flush()
        self._dialer.drop(None)
        self._closed = True

    def _take(self, frame: Frame) -> None:
        if (answer := self._answer_without_running(frame)) is not None:
            self._send(frame["id"], answer)
            return
        request = Request(self, frame, functools.partial(self._answer, frame))
        if request.key is not None:
            self._keys.reserve(request.key)
            self._said_full = False
        try:
            result = self._handlers[request.name](request)
        except BaseException as error:
            request.fail(error)
            if not isinstance(error, Exception):
                raise
        else:
            if not _is_deferred(request):
                request.reply(result)

    def _answer_without_running(self, frame: Frame) -> Frame | None:
        if fault := protocol.fault_in_command(frame):
            return _refusal(fault, 400)
        if frame.get("bootId") not in (None, self.boot_id):
            reason = f"the command is aimed at boot {frame['bootId']}, and this is {self.boot_id}"
            return {"kind": protocol.WRONG_BOOT, "bootId": self.boot_id, "reason": reason}
        key = frame.get("idempotencyKey")
        if key in self._keys.replies:
            if (original := self._keys.replies[key]) is None:
                return {"kind": protocol.BUSY, "reason": "a command with this key is in flight"}
            return protocol.decode(original) | {"replayed": True}
        if frame["name"] not in self._handlers:
            return _refusal(f"there is no command {frame['name']!r}", 404)
        if key is not None and self._keys.full:
            reason = f"the key store is full, with {len(self._keys.replies):,} keys"
            if not self._said_full:
                log.error("%s, so new keys are refused", reason)
            self._said_full = True
            return {"kind": protocol.FULL, "reason": reason}
        return None

    def _answer(self, command: Frame, answer: Frame) -> None:
        if (key := command.get("idempotencyKey")) is not None:
            self._keys.answer(key, protocol.encode(answer))
        self._send(command["id"], answer)

    def _send(self, correlation_id: str, answer: Frame) -> None:
        if self._dialer.paired:  # else nobody is waiting for it any more
            self._dialer.queue(protocol.encode(answer | {"id": correlation_id}))


class _Probes:
    """The commands through which `semel link conform` sees what a bridge has executed."""

    def __init__(self) -> None:
        self._count = 0
        self._held: list[Request] = []

    def handlers(self) -> dict[str, Handler]:
        probes = (self.count, self.throw, self.refuse, self.hold, self.release)
        return {f"conform.{probe.__name__}": probe for probe in probes}

    def count(self, request: Request) -> Frame:
        self._count += 1
        request.audit()
        return {"count": self._count, "args": request.args}

    def throw(self, request: Request) -> None:
        self._count += 1
        raise RuntimeError("conform.throw was asked to")

    def refuse(self, request: Request) -> None:
        raise Refusal(str(request.args.get("reason")), 403)

    def hold(self, request: Request) -> None:
        self._count += 1
        request.defer()
        self._held.append(request)

    def release(self, request: Request) -> None:
        while self._held:
            self._held.pop().reply("released")
