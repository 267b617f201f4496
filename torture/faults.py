"""Brings faults about. Each kind has a loop of its own, so that they overlap."""

import asyncio
import random
import signal
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from multiprocessing.process import BaseProcess

from torture import timing
from torture.activity import PLACES
from torture.calls import CallSource
from torture.disk import Disk
from torture.fleet import Fleet, send
from torture.logbook import NO_ROOM, Logbook
from torture.settings import Settings
from torture.stores import Store

# The first place's workers live longest, and so see the aftermath of the others' deaths.
_SHARES_OF_KILLS = (0.1, 0.5, 0.4)
_SHARE_OF_MASSACRES = 0.02
_SHARE_OF_CLEAN_STOPS = 0.05
_SHARE_AT_ANY_MOMENT = 0.1
_AIMING_SECONDS, _AIM_EVERY_SECONDS = 2.0, 0.01
# Gaps are counted in commands, so that a slow machine gets the same run and not a worse one.
_FREEZE_GAP, _CUT_GAP, _OUTAGE_GAP = 150, 100, 500
_FEWEST_COMMANDS_A_SECOND = 20  # at which a gap is taken to pass while everything is stuck
# Now and then one outlasts the five seconds for which semel keeps its callers waiting.
_OUTAGE_SECONDS = (0.3, 0.5, 1.0, 1.0, 2.0, 2.0, 6.0)
_SOAK_SLOWDOWN = 4  # of every gap, as a soak makes its calls faster
_KILL_GAP_IN_A_SOAK = 250
# A database rewrites its log in place, so a full disk may refuse nothing for a while.
_UNFELT_SECONDS = 10


class Faults:
    def __init__(
        self,
        settings: Settings,
        fleet: Fleet,
        store: Store,
        disk: Disk | None,
        calls: CallSource,
        logbook: Logbook,
    ) -> None:
        self.counts: Counter[str] = Counter()
        self._settings = settings
        self._fleet, self._store, self._disk, self._calls = fleet, store, disk, calls
        self._signs = logbook.signs
        self._chance = random.Random(settings.seed)
        self._over = asyncio.Event()
        self._outages = {
            **{name: self._in_thread(trouble) for name, trouble in store.outages.items()},
            "full disks" if disk else "refused writes (a stand-in for full disks)": self._full_disk,
        }
        self._cuts = {name: self._in_thread(trouble) for name, trouble in store.cuts.items()}

    @property
    def each_kind_has_struck(self) -> bool:
        return all(self.counts[kind] for kind in ("freezes", *self._outages, *self._cuts))

    async def run(self) -> None:
        """Until `stop`, and then until the faults under way have passed."""
        async with asyncio.TaskGroup() as group:
            for place in range(1 if self._settings.soak else 0, PLACES):
                group.create_task(self._keep_killing(place))
            group.create_task(self._repeat({"freezes": self._freeze}, _FREEZE_GAP))
            group.create_task(self._repeat(self._outages, _OUTAGE_GAP))
            group.create_task(self._repeat(self._cuts, _CUT_GAP))

    def stop(self) -> None:
        self._over.set()

    async def _pause(self, seconds: float) -> bool:
        """Whether to go on."""
        try:
            await asyncio.wait_for(self._over.wait(), seconds)
        except TimeoutError:
            return True
        return False

    async def _gap(self, mean_commands: float) -> bool:
        """Whether to go on."""
        slowdown = _SOAK_SLOWDOWN if self._settings.soak else 1
        commands = self._chance.expovariate(1 / mean_commands) * slowdown
        due = self._calls.issued + commands
        latest = time.monotonic() + commands / _FEWEST_COMMANDS_A_SECOND
        while await self._pause(self._chance.uniform(0, 0.04)):
            if self._calls.issued >= due or time.monotonic() >= latest:
                return True
        return False

    async def _repeat(
        self, kinds: dict[str, Callable[[float], Awaitable[object]]], mean_gap: float
    ) -> None:
        """Each kind in turn. The first round is brisk, so that a short run meets them all."""
        while not self._calls.told and await self._pause(0.05):
            pass
        while kinds:
            for name, fault in kinds.items():
                first = not self.counts[name]
                if not await (self._pause(0.3) if first else self._gap(mean_gap)):
                    return
                seconds = 0.5 if first else self._chance.choice(_OUTAGE_SECONDS)
                if await fault(seconds) is not False:
                    self.counts[name] += 1

    @staticmethod
    def _in_thread(trouble: Callable[[float], object]) -> Callable[[float], Awaitable[object]]:
        return lambda seconds: asyncio.to_thread(trouble, seconds)

    async def _keep_killing(self, place: int) -> None:
        settings = self._settings
        gap = settings.commands / max(settings.kills, 1)
        if settings.soak:
            gap = _KILL_GAP_IN_A_SOAK
        while settings.kills:
            # The gap counts from a worker's first effect, so that its work gets somewhere.
            await self._aim(place)
            if not await self._gap(gap / _SHARES_OF_KILLS[place]):
                return
            await self._aim(place)
            self._kill(victim := self._fleet.workers[place])
            while self._fleet.workers[place] is victim and await self._pause(_AIM_EVERY_SECONDS):
                pass

    async def _aim(self, place: int) -> None:
        """Mostly, wait until a handler there is at the target. Otherwise any moment will do."""
        patience = 0 if self._chance.random() < _SHARE_AT_ANY_MOMENT else _AIMING_SECONDS
        give_up_at = time.monotonic() + patience
        while not self._fleet.activity.is_acting(place) and time.monotonic() < give_up_at:
            await asyncio.sleep(_AIM_EVERY_SECONDS)

    def _kill(self, victim: BaseProcess) -> None:
        luck = self._chance.random()
        if luck < _SHARE_OF_MASSACRES and not self._settings.soak:
            self.counts["times that all were killed at once"] += 1
            for worker in self._fleet.workers.values():
                send(worker, signal.SIGKILL)
        elif luck > 1 - _SHARE_OF_CLEAN_STOPS:
            self.counts["clean stops"] += send(victim, signal.SIGTERM)
        else:
            send(victim, signal.SIGKILL)

    async def _freeze(self, seconds: float) -> bool:
        """Mostly of the long-lived, as the others are likely to be killed before they wake."""
        worker = self._fleet.workers[self._chance.choice((0, 0, *range(PLACES)))]
        if not send(worker, signal.SIGSTOP):
            return False
        try:
            await asyncio.sleep(min(seconds * self._chance.uniform(1, 2), timing.LONGEST_FREEZE))
        finally:
            send(worker, signal.SIGCONT)
        return True

    async def _full_disk(self, seconds: float) -> bool:
        return await asyncio.to_thread(self._keep_full, seconds)

    def _keep_full(self, seconds: float) -> bool:
        """For so long after a worker has had a write refused. Says whether one had."""
        if self._disk is None:
            with self._store.refusing_writes(self._fleet):
                time.sleep(seconds)
            return True
        refused, felt = self._signs[NO_ROOM], False
        try:
            self._disk.shrink()
            ends_at = time.monotonic() + _UNFELT_SECONDS
            while time.monotonic() < ends_at and not self._over.is_set():
                self._disk.fill()
                time.sleep(0.02)
                if not felt and self._signs[NO_ROOM] > refused:
                    felt, ends_at = True, time.monotonic() + seconds
        finally:
            self._disk.free()
        self._store.revive()
        return felt
