"""LISTEN and NOTIFY, used only to cut short the wait for the next poll.

NOTIFY takes a cluster-wide lock until its commit, so it is sent outside our transactions, and at
most once every few milliseconds. A lost hint costs time and nothing else.
"""

from __future__ import annotations

import asyncio
import contextvars
import logging
import secrets
import threading
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, cast

import asyncpg

from semel.loops import Wakeup, call_on
from semel.store.database import Hint

if TYPE_CHECKING:
    Connection = asyncpg.Connection[asyncpg.Record]

log = logging.getLogger("semel")

_QUIET_SECONDS = 0.001
_LONGEST_QUIET_SECONDS = 0.016  # under steady load
_PING_SECONDS = 5.0
_RECONNECT_SECONDS = 0.5
_FAULTS = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)


class Hints:
    """Its methods may be called from any thread."""

    def __init__(self, connect: Callable[[], Awaitable[Connection]]) -> None:
        self._connect = connect
        self._loop: asyncio.AbstractEventLoop | None = None
        self._sender = secrets.token_hex(4)
        self._on_hint: Callable[[Hint], None] | None = None
        self._unsent: set[Hint] = set()
        self._wakeup = Wakeup()
        self._task: asyncio.Task[None] | None = None
        self._moving = threading.Lock()
        self._begun = self._closed = False

    def live_here(self) -> None:
        """On the running loop, unless hints have already begun on another."""
        with self._moving:
            if not self._begun:
                self._loop = asyncio.get_running_loop()

    def listen(self, on_hint: Callable[[Hint], None]) -> None:
        self._on_hint = on_hint
        self._at_home(self._wake)

    def announce(self, hint: Hint) -> None:
        self._at_home(self._wake, hint)

    def _at_home(self, step: Callable[..., object], *args: object) -> None:
        with self._moving:
            self._begun = True
        if self._loop is not None:
            call_on(self._loop, step, *args)

    def _wake(self, *hints: Hint) -> None:
        self._unsent.update(hints)
        if self._task is None and not self._closed:
            self._task = asyncio.create_task(self._stay_connected(), context=contextvars.Context())
        self._wakeup.set()

    async def _stay_connected(self) -> None:
        while True:
            try:
                connection = await self._connect()
                try:
                    await self._serve(connection)
                finally:
                    connection.terminate()
            except _FAULTS as error:
                log.debug("polling without hints for now: %s", error)
            await asyncio.sleep(_RECONNECT_SECONDS)

    async def _serve(self, connection: Connection) -> None:
        connection.add_termination_listener(lambda _: self._wakeup.set())
        listening, quiet = False, _QUIET_SECONDS
        while not connection.is_closed():
            if self._on_hint is not None and not listening:
                await connection.add_listener("semel", self._hear)
                listening = True
            if self._unsent:
                words, self._unsent = " ".join([self._sender, *sorted(self._unsent)]), set()
                await connection.execute(
                    f"SET LOCAL synchronous_commit=off; NOTIFY semel, '{words}'",
                    timeout=_PING_SECONDS,
                )
                await asyncio.sleep(quiet)
                quiet = min(2 * quiet, _LONGEST_QUIET_SECONDS) if self._unsent else _QUIET_SECONDS
            elif not await self._wakeup.wait(_PING_SECONDS):
                ping = "LISTEN semel" if listening else "SELECT 1"
                await connection.execute(ping, timeout=_PING_SECONDS)

    def _hear(self, connection: object, pid: int, channel: str, payload: object) -> None:
        sender, *hints = str(payload).split(" ")
        if sender != self._sender and self._on_hint is not None:
            for hint in hints:
                self._on_hint(cast(Hint, hint))

    async def close(self) -> None:
        self._closed = True
        if self._task is not None:
            self._at_home(self._task.cancel)
            if self._loop is asyncio.get_running_loop():
                await asyncio.wait([self._task])
