"""A worker's lease, renewed on the store's thread so that no handler can delay it."""

from __future__ import annotations

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable, Sequence

from semel.core.errors import Error
from semel.loops import Wakeup, on_loop, post
from semel.store import marks, restoring, workers
from semel.store.ledger import Ledger, WritePermit
from semel.store.session import Session
from semel.version import VERSION

log = logging.getLogger("semel")

_SLOWEST_BEAT_SECONDS = 1.0
_BEATS_TO_STEADY = 3

Load = tuple[Sequence[str], int, int]  # actions served, commands running, capacity


class Lease:
    def __init__(
        self,
        ledger: Ledger,
        permit: WritePermit,
        app: str,
        seconds: float,
        load: Callable[[], Load],
    ) -> None:
        self._host = ledger.host
        self.id = f"{self._host.process_name()}-{self._host.new_id()[-8:]}"
        self.state = "active"
        self.valid_until = 0.0  # by the monotonic clock; never later than the database believes
        self.revived_at = float("-inf")  # what was begun before this may have been given up
        # Each is called on the store's loop.
        self.on_drain: Callable[[], object] = lambda: None
        self.on_revival: Callable[[], object] = lambda: None
        self.after_beat: Callable[[], Awaitable[object]] | None = None
        self.chores: list[Callable[[], Awaitable[object]]] = []  # each follows `after_beat`
        self._ledger = ledger
        self.permit = permit
        self._app = app
        self._seconds = seconds
        self._load = load
        self._version = os.environ.get("SEMEL_APP_VERSION") or VERSION
        self._good_beats = _BEATS_TO_STEADY
        self._wakeup = Wakeup()
        self._beaten = Wakeup()
        self._tasks: list[asyncio.Task[None]] = []
        self._give_up_life_lock: Callable[[], None] = lambda: None
        self._marks = ledger.marks = marks.OwnMark(self.id)

    @property
    def steady(self) -> bool:
        """Whether others' leases may be judged. After an outage they first need time to renew."""
        return self._good_beats >= _BEATS_TO_STEADY and self._host.monotonic() < self.valid_until

    async def start(self) -> None:
        ledger, left_here = self._ledger, None
        try:
            self._give_up_life_lock = self._host.hold_life_lock(self._ledger.life_lock(self.id))
        except OSError as error:
            log.warning("if this worker dies, recovery will have to wait for its lease: %s", error)
        else:
            try:
                left_here = self._marks.open(ledger.database.mark_file(ledger.id), ledger.id)
            except OSError as error:
                log.warning("a restore may go unnoticed, as no mark can be kept: %s", error)
        await on_loop(ledger.loop, self._start(left_here))

    async def _start(self, left_here: marks.Mark | None) -> None:
        if left_here is not None:
            if await self._ledger.read(lambda tx: marks.is_ahead(tx, left_here), quick=True):
                await self._meet_restore(left_here)
        await self._beat()
        if self.after_beat is not None:
            await self.after_beat()
        self._tasks = [
            asyncio.create_task(work()) for work in (self._keep_beating, self._do_chores)
        ]

    async def _keep_beating(self) -> None:
        while True:
            await self._wakeup.wait(min(self._seconds / 3, _SLOWEST_BEAT_SECONDS))
            try:
                await self._beat()
            except Exception as error:
                log.warning("the lease of %s could not be renewed: %s", self.id, error)
            self._beaten.set()

    async def _do_chores(self) -> None:
        while self.after_beat is not None:
            await self._beaten.wait()
            try:
                for chore in (self.after_beat, *self.chores):
                    await chore()
            except Error as error:
                log.debug("recovery is put off: %s", error)
            except Exception:
                log.exception("recovery failed")

    async def _beat(self) -> None:
        sent_at = self._host.monotonic()
        beat = workers.Beat(self.id, self._app, self.state, self._version, *self._load())
        seconds = 0.0 if self.state == "left" else self._seconds

        async def renew(session: Session) -> str | None:
            sound = await self._marks.raise_in(session.tx, session.now, session.after_commit)
            return await workers.renew(session.tx, beat, seconds) if sound else None

        ledger = self._ledger
        while not (state := await ledger.transact(renew, permit=self.permit, repeatable=True)):
            # The copy may lack what we have begun, so it counts as a lapse: none of it starts.
            self.valid_until = min(self.valid_until, self._host.monotonic())
            await self._meet_restore(self._marks.last)
        lapsed = 0 < self.valid_until <= self._host.monotonic()
        if lapsed:  # set before `valid_until`, which another thread reads first
            self.revived_at = self._host.monotonic()
        self.valid_until = sent_at + seconds
        self._good_beats = 0 if lapsed else self._good_beats + 1
        if lapsed and self.state != "left":
            log.warning("the lease of %s had lapsed, and is now renewed", self.id)
            self.on_revival()
        if state == "leaving" and self.state == "active":
            self.state = state
            self.on_drain()

    async def _meet_restore(self, mark: marks.Mark) -> None:
        done = await self._ledger.transact(
            lambda session: restoring.mark_if_behind(session, mark, self.id), repeatable=True
        )
        if done is not None:
            log.error(
                "the ledger at %s has lost commits: an older copy was put back, or a replica was "
                "promoted. As after `semel restored`, its %d unfinished commands are now in doubt, "
                "and so will be the further children of %d workflows. Keys first used since the "
                "copy was taken are forgotten, and would run again. %s",
                *(self._ledger.label, done.commands, done.workflows, " ".join(done.notes)),
            )

    def beat_soon(self) -> None:
        post(self._ledger.loop, self._wakeup.set)

    def mark_leaving(self) -> None:
        if self.state == "active":
            self.state = "leaving"
            self.beat_soon()

    async def leave(self, patience: float) -> None:
        if self.state != "left":
            await on_loop(self._ledger.loop, self._leave(patience))

    async def _leave(self, patience: float) -> None:
        self.state = "left"
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        try:
            async with asyncio.timeout(patience):
                await self._beat()
        except (Error, TimeoutError) as error:
            log.warning("%s could not be marked as left; its lease will lapse: %s", self.id, error)

    def release_lock(self) -> None:
        self._give_up_life_lock()
        self._marks.close()
