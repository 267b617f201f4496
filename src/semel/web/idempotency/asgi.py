"""The middleware for FastAPI, Starlette and any other ASGI app."""

from __future__ import annotations

import asyncio
import inspect
import logging
import sys
import traceback
from collections.abc import Awaitable, Callable, MutableMapping, Sequence
from typing import Any, Unpack

from semel.app import App
from semel.middleware.runner import Runner
from semel.runtime.attempt import Attempt
from semel.web.idempotency import outcomes
from semel.web.idempotency.admission import admit, conclude
from semel.web.idempotency.options import Config, Options
from semel.web.idempotency.outcomes import Ending
from semel.web.idempotency.recording import Recording
from semel.web.idempotency.requests import HEADERS_READ, Request, identify, named_caller
from semel.web.idempotency.responses import Header, Response

log = logging.getLogger("semel")

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
ASGIApp = Callable[[Message, Receive, Send], Awaitable[None]]

_NAMES = {name.encode(): name for name in HEADERS_READ}
# With these ASGI extensions a response would bypass the recording, so they are hidden.
_BYPASSES = frozenset(f"http.response.{name}" for name in ("pathsend", "zerocopysend", "trailers"))
# An error that follows a response's end takes a few turns of the loop to reach us. The wait for it
# is made of several sleeps, so that one stall of the process cannot use it up.
_GRACE_SLEEPS, _GRACE_SLEEP_SECONDS = 25, 0.02


class IdempotencyMiddleware:
    """Runs a request with an `Idempotency-Key` at most once, and replays its response."""

    def __init__(self, app: ASGIApp, ledger: App, **options: Unpack[Options]) -> None:
        self.app = app
        self._config = Config(ledger, **options)
        self._tasks: set[asyncio.Task[None]] = set()

    def close(self) -> None:
        """Give up this process's lease. The server's shutdown does it for you."""
        self._config.runners.close()

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        config = self._config
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, self._closing_at_shutdown(send))
        if scope["type"] != "http" or scope["method"] not in config.methods:
            return await self.app(scope, receive, send)
        headers = _headers_of(scope)
        if (key := config.key_of(headers)) is None:
            return await self.app(scope, receive, send)
        if isinstance(key, Response):
            return await _respond(send, key)
        if (body := await self._whole_body(receive, send)) is None:
            return None
        caller = None
        if config.scope is not None:
            named = config.scope(scope)
            caller = named_caller(await named if inspect.isawaitable(named) else named)
        line = scope["method"], scope["path"], scope.get("query_string", b"")
        request = identify(key, caller, line, headers, body)
        # In a task of its own, because some servers cancel ours when the client hangs up.
        exchange = _Exchange(config, body, receive, send)
        task = asyncio.create_task(exchange.run(self.app, scope, request))
        try:
            await exchange.over
        except asyncio.CancelledError:
            self._tasks.add(task)  # a loop holds its tasks only weakly
            task.add_done_callback(self._tasks.discard)
            raise

    async def _whole_body(self, receive: Receive, send: Send) -> bytes | None:
        """None if the client left, or sent too much. The key is then not reserved."""
        parts, size = [], 0
        while (message := await receive())["type"] == "http.request":
            parts.append(message.get("body", b""))
            size += len(parts[-1])
            if size > self._config.max_request_bytes:
                await _respond(send, self._config.too_large())
                break
            if not message.get("more_body"):
                return b"".join(parts)
        return None

    def _closing_at_shutdown(self, send: Send) -> Send:
        async def closing(message: Message) -> None:
            if message["type"].startswith("lifespan.shutdown."):
                await asyncio.to_thread(self.close)
            await send(message)

        return closing


class _Exchange:
    """One request, from its admission to the handler's return."""

    _runner: Runner
    _attempt: Attempt
    _recording: Recording
    _complete = False  # the handler has sent its last part
    _reported = False
    _started = False  # the client has been sent the response's head
    _answered = False
    _awaiting_answer: asyncio.Event | None = None
    _task: asyncio.Task[Any] | None = None
    _grace: asyncio.Task[None] | None = None  # concludes, unless the handler ends first

    def __init__(self, config: Config, body: bytes, receive: Receive, send: Send) -> None:
        self.over: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._config = config
        self._body: bytes | None = body
        self._receive = receive
        self._send = send

    async def run(self, app: ASGIApp, scope: Message, request: Request) -> None:
        try:
            self._runner = self._config.runners.current()
            admitted = await admit(self._runner, request, self._config.busy_status)
            if isinstance(admitted, Response):
                await _respond(self._to_client, admitted)
            else:
                self._attempt = admitted
                await self._handle(app, scope)
        except Exception as error:
            if self.over.done():
                raise
            self.over.set_exception(error)
        except BaseException:
            self.over.cancel()
            raise
        if not self.over.done():
            self.over.set_result(None)

    async def _handle(self, app: ASGIApp, scope: Message) -> None:
        command = self._attempt.record.id
        self._recording = Recording(self._config, command)
        self._task = asyncio.current_task()
        if (offered := scope.get("extensions")) and not _BYPASSES.isdisjoint(offered):
            scope["extensions"] = {n: v for n, v in offered.items() if n not in _BYPASSES}
        try:
            await app(scope, self._handler_receive, self._handler_send)
        except BaseException as error:
            # After the response it is a background task's error, and changes no outcome.
            await self._end_grace()
            if not self._reported and self._grace and _came_from_background_task(error):
                await self._conclude(self._recording.ending())
            passed_on = self._reported or self._started or not isinstance(error, Exception)
            if not self._reported:
                await self._conclude(self._recording.ending_with(error))
            if passed_on:
                raise
        else:
            await self._end_grace()
            if not self._reported:
                complete = self._complete
                await self._conclude(
                    self._recording.ending() if complete else outcomes.of_error(command, None)
                )

    async def _handler_receive(self) -> Message:
        if self._body is not None:
            body, self._body = self._body, None
            return {"type": "http.request", "body": body, "more_body": False}
        # Frameworks stop a handler whose client has left, so hide that until it has answered.
        if not self._answered:
            self._awaiting_answer = self._awaiting_answer or asyncio.Event()
            await self._awaiting_answer.wait()
        return await self._receive()

    async def _handler_send(self, message: Message) -> None:
        recording, kind = self._recording, message["type"]
        if self._complete:
            raise RuntimeError(f"the handler sent {kind!r} after its response was complete")
        if kind == "http.response.start":
            headers = message.get("headers", ())
            decoded = [(n.decode("latin-1"), v.decode("latin-1")) for n, v in headers]
            recording.start(message["status"], decoded)
        elif kind != "http.response.body":
            await self._to_client(message)
        else:
            if due := recording.add(message.get("body", b"")):
                await self._pass_on(due, more=True)
            if not message.get("more_body"):
                self._complete = True
                # A framework raises after it has sent its 500, and the error may say more.
                if recording.in_doubt:
                    self._stop_holding_back()
                elif self._may_be_cut(message):
                    self._grace = asyncio.create_task(self._conclude_after_grace())
                else:
                    await self._conclude(recording.ending())

    def _may_be_cut(self, last: Message) -> bool:
        """`BaseHTTPMiddleware` ends a body that raised as if it were whole, and only then raises.

        A body that it passed on in parts has kept the handler's own `Content-Length`, if any. One
        that comes in a single part may have been collected, and measured after the cut.
        """
        if not last.get("body") and self._recording.has_its_declared_length:
            return False
        return _is_inside("starlette.middleware.base", self._task)

    async def _conclude_after_grace(self) -> None:
        """Wait briefly for an error. The handler returns only after its background tasks."""
        for _ in range(_GRACE_SLEEPS):
            await asyncio.sleep(_GRACE_SLEEP_SECONDS)
        await self._conclude(self._recording.ending())

    async def _end_grace(self) -> None:
        if self._grace is not None:
            if self._reported:
                await self._grace
            else:
                self._grace.cancel()

    async def _conclude(self, ending: Ending) -> None:
        self._reported = True
        instead = await conclude(self._runner, self._attempt, ending)
        if instead is None:
            await self._pass_on(self._recording.take(), more=False)
        elif not self._started:  # else the response is left unfinished, and the server hangs up
            await _respond(self._to_client, instead)
        self._stop_holding_back()

    def _stop_holding_back(self) -> None:
        self._answered = True
        if self._awaiting_answer is not None:
            self._awaiting_answer.set()

    async def _pass_on(self, part: bytes, *, more: bool) -> None:
        if not self._started:
            self._started = True
            head = self._recording.head
            assert head is not None
            await self._to_client(_start(head.status, head.headers))
        await self._to_client({"type": "http.response.body", "body": part, "more_body": more})

    async def _to_client(self, message: Message) -> None:
        if not self.over.done():
            try:
                await self._send(message)
            except OSError as error:
                log.debug("the client has left: %s", error)


def _is_inside(module: str, task: asyncio.Task[Any] | None) -> bool:
    """By the current call stack, and that of `task` if it is suspended."""
    if module not in sys.modules:
        return False
    its_globals, frame = vars(sys.modules[module]), inspect.currentframe()
    while frame is not None:  # `traceback.walk_stack` would work out each frame's line too
        if frame.f_globals is its_globals:
            return True
        frame = frame.f_back
    awaited: Any = task and task.get_coro()
    while frame := getattr(awaited, "cr_frame", None):
        if frame.f_globals is its_globals:
            return True
        awaited = awaited.cr_await
    return False


def _came_from_background_task(error: BaseException) -> bool:
    frames = traceback.walk_tb(error.__traceback__)
    return any(frame.f_globals.get("__name__") == "starlette.background" for frame, _ in frames)


def _headers_of(scope: Message) -> dict[str, str]:
    found: dict[str, str] = {}
    for raw_name, raw_value in scope["headers"]:
        if name := _NAMES.get(raw_name.lower()):
            value = raw_value.decode("latin-1")
            if found.setdefault(name, value) != value:
                # HTTP/2 splits cookies. No key has a line break, so two keys are refused.
                found[name] += f"; {value}" if name == "cookie" else f"\n{value}"
    return found


def _start(status: int, headers: Sequence[Header]) -> Message:
    encoded = [(name.lower().encode("latin-1"), value.encode("latin-1")) for name, value in headers]
    return {"type": "http.response.start", "status": status, "headers": encoded}


async def _respond(send: Send, response: Response) -> None:
    await send(_start(response.status, response.headers))
    await send({"type": "http.response.body", "body": response.body})
