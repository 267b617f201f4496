"""Requests that are safe to repeat, repeated until they are answered."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import random
import threading
import time
import weakref
from collections.abc import Coroutine, Iterator, Mapping
from typing import Any, TypeVar

from semel.connectors.addresses import http_url
from semel.core import errors
from semel.host import SideLoop
from semel.loops import block_on, on_loop, running_loop
from semel.web.problems import TYPE_PREFIX

try:
    import aiohttp
except ModuleNotFoundError:
    raise errors.missing_extra("semel.Client", "http") from None

T = TypeVar("T")

_ANSWER_SECONDS = 45.0  # on top of any wait; longer than the server waits for its store
_CONNECT_SECONDS = 10.0
_IDLE_SECONDS = 4.0  # below the server's own limit, so that it is we who close idle connections
_MOST_CONNECTIONS = 512
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.05, 2.0
_ERRORS: dict[str, type[errors.Error]] = {
    "not-found": errors.NotFound,
    "not-allowed": errors.NotAllowed,
    "stale": errors.Stale,
    "shutting-down": errors.ShuttingDown,
    "attempt-under-way": errors.Unavailable,
}


class _Connections:
    """The connection pool. It has an event loop of its own, so any loop or thread can use it."""

    def __init__(self, owner: Transport) -> None:
        self.process = os.getpid()
        self.callers = 0
        self.side = SideLoop("semel-client")
        self.session = block_on(self.side.loop, self._open())
        self.close = weakref.finalize(owner, self._close)

    async def _open(self) -> aiohttp.ClientSession:
        pool = aiohttp.TCPConnector(limit=_MOST_CONNECTIONS, keepalive_timeout=_IDLE_SECONDS)
        return aiohttp.ClientSession(connector=pool, cookie_jar=aiohttp.DummyCookieJar())

    def _close(self) -> None:
        # A forked child must leave its parent's sockets alone.
        if self.process == os.getpid():
            if running_loop() is not self.side.loop:  # garbage collection may run on that thread
                block_on(self.side.loop, self.session.close())
            self.side.stop()


class Transport:
    def __init__(self, url: str, token: str, retry_for: float) -> None:
        self.url = _checked_url(url)
        self._authorization = f"Bearer {token}"
        self._retry_for = retry_for
        self._lock = threading.RLock()  # garbage collection may end an abandoned call at any point
        self._connections: _Connections | None = None

    @contextlib.contextmanager
    def _connected(self) -> Iterator[_Connections]:
        with self._lock:
            if self._connections is None or self._connections.process != os.getpid():
                self._connections = _Connections(self)
            connections = self._connections
            connections.callers += 1
        try:
            yield connections
        finally:
            with self._lock:
                connections.callers -= 1
            self._close_if_done(connections)

    def close(self) -> None:
        """Connections that are in use are closed by the last call to leave them."""
        with self._lock:
            connections, self._connections = self._connections, None
        if connections is not None:
            self._close_if_done(connections)

    def _close_if_done(self, connections: _Connections) -> None:
        # Not under the lock: closing waits for the loop, where a sync call may want the lock.
        if connections is not self._connections and not connections.callers:
            connections.close()

    def block_on(self, work: Coroutine[Any, Any, T]) -> T:
        with self._connected() as connections:
            return block_on(connections.side.loop, work)

    async def ask(
        self,
        path: str,
        *,
        body: str | None = None,
        query: Mapping[str, object] | None = None,
        headers: Mapping[str, str] | None = None,
        wait: float | None = None,
        accepted: bool = False,
    ) -> Any:
        """The answer's JSON. With a body it is a POST, which must carry its own key.

        Pass `accepted` if the request is about a command that the server has accepted.
        """
        sent = {"Authorization": self._authorization, **(headers or {})}
        if body is not None:
            sent["Content-Type"] = "application/json"
        if wait is not None:
            sent["Prefer"] = f"wait={wait:.3f}".removesuffix(".000")
        options: dict[str, Any] = {
            "method": "GET" if body is None else "POST",
            "url": self.url + path,
            "params": {k: str(v) for k, v in (query or {}).items() if v is not None},
            "data": body and body.encode(),
            "headers": sent,
            "allow_redirects": False,
            "timeout": aiohttp.ClientTimeout(
                sock_connect=_CONNECT_SECONDS, sock_read=(wait or 0) + _ANSWER_SECONDS
            ),
        }
        with self._connected() as connections:
            sending = self._send_with_retries(connections.session, options, accepted)
            return await on_loop(connections.side.loop, sending)

    async def _send_with_retries(
        self, session: aiohttp.ClientSession, options: dict[str, Any], may_be_accepted: bool
    ) -> Any:
        give_up_at, pause = None, _FIRST_PAUSE_SECONDS
        while True:
            try:
                return await self._send(session, options, may_be_accepted)
            except (errors.Unavailable, errors.ShuttingDown):
                may_be_accepted = may_be_accepted or options["method"] == "POST"
                give_up_at = give_up_at or time.monotonic() + self._retry_for
                if (left := give_up_at - time.monotonic()) <= 0:
                    raise
            await asyncio.sleep(min(left, pause * random.uniform(0.5, 1.0)))
            pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)

    async def _send(
        self, session: aiohttp.ClientSession, options: dict[str, Any], may_be_accepted: bool
    ) -> Any:
        try:
            async with session.request(**options) as response:
                status, content = response.status, await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = str(error) or type(error).__name__
            raise errors.Unavailable(
                f"{self.url} did not answer ({cause}); repeat with the same key"
            ) from None
        answer = None
        with contextlib.suppress(ValueError):  # a proxy may answer in HTML
            answer = json.loads(content)
        if status in (200, 202) and isinstance(answer, dict):
            return answer
        raise self._error(status, answer if isinstance(answer, dict) else {}, may_be_accepted)

    def _error(self, status: int, problem: dict[str, Any], may_be_accepted: bool) -> errors.Error:
        kind = str(problem.get("type")).removeprefix(TYPE_PREFIX)
        detail = str(
            problem.get("detail") or f"{self.url} answered {status}, and not as semel does"
        )
        if kind == "key-conflict":
            return errors.KeyConflict(detail, problem["arguments"])
        if kind in _ERRORS:
            return _ERRORS[kind](detail)
        # Only a refusal shows that nothing was accepted.
        refused = 300 <= status < 500 and status not in (408, 425, 429)
        if refused and may_be_accepted and kind != "invalid-input":
            # A proxy's 404 during a deploy, or a revoked token, says nothing of an earlier try.
            return errors.Unavailable(f"{detail}; it may be accepted, so repeat with the same key")
        return errors.InvalidInput(detail) if refused else errors.Unavailable(detail)


def _checked_url(url: str) -> str:
    if (parts := http_url(url)) and not (parts.query or parts.fragment or parts.username):
        return url.rstrip("/")
    raise errors.InvalidInput(
        "the server's URL must look like http://host:port or https://host/path"
    )
