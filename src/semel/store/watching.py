"""Waiting for commands to change. Our own commits tell at once; others' are found by polling."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, NamedTuple

from semel.core.errors import Error, NotFound, ShuttingDown, Unavailable
from semel.core.record import Record
from semel.core.rule import State
from semel.host import Host
from semel.loops import Wakeup, post, settle
from semel.store import rows
from semel.store.database import Work

FIRST_POLL_SECONDS = 0.01
SLOWEST_POLL_SECONDS = 0.1
_FEW_WATCHES = 16
_MANY_WATCHES = 256


class _Watch(NamedTuple):
    version: int
    future: asyncio.Future[Record]
    past_running: bool


def _answer(answers: list[tuple[_Watch, Record]]) -> None:
    for watch, record in answers:
        settle(watch.future, record)


class Watcher:
    """All but `changed` and `is_watching` runs on the store's loop."""

    def __init__(
        self,
        read: Callable[[Work[Any]], Awaitable[Any]],
        loop: asyncio.AbstractEventLoop,
        host: Host,
    ) -> None:
        self._read = read
        self._loop = loop
        self._host = host
        self._watches: dict[str, list[_Watch]] = {}
        self._waiting: set[asyncio.Future[Record]] = set()
        self._arrivals: deque[tuple[str, _Watch]] = deque()
        self._told_of_arrivals = False
        self._wakeup = Wakeup()
        self._task: asyncio.Task[None] | None = None
        self._soon: asyncio.TimerHandle | None = None
        self._closed = False

    async def changed(self, command: str, version: int, past_running: bool) -> Record:
        """The command, once it is past this version. With `past_running`, and is not running."""
        if self._closed:
            raise ShuttingDown
        watch = _Watch(version, asyncio.get_running_loop().create_future(), past_running)
        self._waiting.add(watch.future)
        try:
            self._arrivals.append((command, watch))
            if not self._told_of_arrivals:  # waking the store's thread costs more than all the rest
                self._told_of_arrivals = True
                post(self._loop, self._add_arrivals)
            return await watch.future
        finally:
            self._waiting.discard(watch.future)

    @property
    def is_watching(self) -> bool:
        return bool(self._waiting)

    def _add_arrivals(self) -> None:
        self._told_of_arrivals = False
        while self._arrivals:
            command, watch = self._arrivals.popleft()
            self._watches.setdefault(command, []).append(watch)
        if self._closed:
            self._fail(list(self._watches), ShuttingDown)
        elif self._task is None:
            self._task = self._loop.create_task(self._poll())
        if self._soon is None:  # its caller has only just read it
            self._soon = self._loop.call_later(FIRST_POLL_SECONDS, self.look_now)

    def look_now(self) -> None:
        if self._soon is not None:
            self._soon.cancel()
            self._soon = None
        self._wakeup.set()

    def tell(self, records: Iterable[Record]) -> None:
        if not self._watches:
            return
        by_loop: dict[asyncio.AbstractEventLoop, list[tuple[_Watch, Record]]] = {}
        for record in records:
            for watch in self._watches.pop(record.id, ()):
                # The version is read first, as another thread may be finishing this very record.
                if (version := record.version) <= watch.version:
                    self._watches.setdefault(record.id, []).append(watch)
                elif watch.past_running and record.state == State.RUNNING:
                    self._watches.setdefault(record.id, []).append(watch._replace(version=version))
                else:
                    by_loop.setdefault(watch.future.get_loop(), []).append((watch, record))
        for loop, answers in by_loop.items():
            post(loop, _answer, answers)

    def _fail(self, commands: Iterable[str], error: Callable[[], Exception]) -> None:
        for command in commands:
            for watch in self._watches.pop(command, ()):
                post(watch.future.get_loop(), settle, watch.future, None, error())

    async def _poll(self) -> None:
        pause = FIRST_POLL_SECONDS
        while True:
            woken = await self._wakeup.wait(pause if self._watches else None)
            pause = FIRST_POLL_SECONDS if woken else min(pause * 1.5, SLOWEST_POLL_SECONDS)
            began = self._host.monotonic()
            await self._look()
            # However many are waiting, polling takes only a share of the store's time.
            if len(self._watches) > _FEW_WATCHES:
                took = self._host.monotonic() - began
                rest = SLOWEST_POLL_SECONDS if len(self._watches) > _MANY_WATCHES else 2 * took
                await asyncio.sleep(min(rest, SLOWEST_POLL_SECONDS))

    async def _look(self) -> None:
        self._watches = {
            command: wanted
            for command, watches in self._watches.items()
            if (wanted := [watch for watch in watches if not watch.future.done()])
        }
        seen = {c: min(watch.version for watch in watches) for c, watches in self._watches.items()}

        if not seen:
            return
        try:
            moved = await self._read(lambda tx: rows.past_versions(tx, seen))
        except Exception as error:  # or polling would end, and every later wait with it
            kind, message = type(error) if isinstance(error, Error) else Unavailable, str(error)
            self._fail(seen, lambda: kind(message))
        else:
            missing = [command for command, record in moved.items() if record is None]
            self._fail(missing, lambda: NotFound("the command is not in the ledger"))
            self.tell(record for record in moved.values() if record is not None)

    async def close(self) -> None:
        self._closed = True
        if self._task is not None:
            self._task.cancel()
            await asyncio.wait([self._task])
        self._fail(list(self._watches), ShuttingDown)
