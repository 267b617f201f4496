"""What a pass is waiting for, and when it has waited long enough to be parked.

A workflow may have several branches, as under `asyncio.gather`. Parking it while one of them has
more to do would hold that one up for as long as the others wait. So a pass is parked only once
none of its calls is at work, and it has been so for a while.
"""

from __future__ import annotations

import asyncio
import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from semel.core.intake import Draft
from semel.core.parking import Parking
from semel.core.record import Record
from semel.host import Host
from semel.runtime import branches

# A pass that has only waited for this long leaves memory, and runs again when a child settles.
IDLE_SECONDS = 60.0
LOOK_SECONDS = 1.0
# Some tasks, such as one that nothing awaits, cannot be seen until they make their first call.
BRANCH_SECONDS = 0.1
# A result or an exception takes two or three turns of the event loop to pass through each `gather`.
TURNS_TO_UNWIND = 16


@dataclass(slots=True, eq=False)
class Wait:
    why: str = ""  # empty if it is only waiting for a child to have its turn
    child: Record | None = None
    begun_here: Draft | None = None  # a child that is accepted and begun in one write
    lacks_result: bool = False
    signal: str | None = None
    version: int | None = None  # of the workflow, when no such signal was there
    timer: tuple[float, float] | None = None  # as in `Parking.timers`
    limit: tuple[str, float] | None = None  # the name of a `wait=`, and its monotonic end
    # It holds a new child back. If the pass is parked, this gives the reason and the earlier ones.
    diverges: Callable[[], tuple[str, list[str]]] | None = None
    is_urgent: bool = False  # it needs a person, so its `why` is told first

    def need_a_person(self, why: str) -> None:
        assert self.child is not None
        self.why = f"Waiting for {self.child.action} {self.child.key!r}, which {why}."
        self.is_urgent = True

    def told(self) -> str:
        """Without a `why`, the child may have begun since it was last seen."""
        child = self.child or self.begun_here
        return self.why or (f"Waiting for {child.action} {child.key!r}." if child else "")


class Idling:
    """Lives on the pass's loop. `should_yield` says whether a pass that waits so must make room."""

    def __init__(
        self,
        host: Host,
        should_yield: Callable[[Wait, float], bool],
        park: Callable[[Parking], None],
        *,
        has_branches: bool,
    ) -> None:
        self.waits: dict[Wait, asyncio.Task[Any] | None] = {}
        self.main_task, self._loop = asyncio.current_task(), asyncio.get_running_loop()
        self._host, self._should_yield, self._park = host, should_yield, park
        self._has_branches = has_branches
        self._branches: set[asyncio.Task[Any]] = set()
        self._at_work = 0
        self._activity = self._activity_timed = 0  # the clock is read only if anything waits
        self._active_at = host.monotonic()
        self._long_waits = 0
        self._next_look: asyncio.Handle | None = None
        self._next_look_at = math.inf

    @property
    def will_park(self) -> bool:
        return self._long_waits > 0

    def begin_work(self) -> bool:
        """Returns whether it is in a branch."""
        self._at_work += 1
        task = asyncio.current_task(self._loop)
        if task is self.main_task or task is None or not self._has_branches:
            return False
        if task not in self._branches:
            self._branches.add(task)
            task.add_done_callback(self._branches.discard)
        return True

    def end_work(self) -> None:
        self._at_work -= 1
        self._activity += 1
        if self.waits:
            self.stir()

    @contextlib.contextmanager
    def waiting(self, wait: Wait) -> Iterator[None]:
        if self._activity != self._activity_timed:
            self.stir()
        self.waits[wait] = asyncio.current_task(self._loop)
        self._long_waits += bool(wait.why)
        self._look_in(0.0 if wait.why else LOOK_SECONDS)
        try:
            yield
        finally:
            del self.waits[wait]
            self._long_waits -= bool(wait.why)

    def stir(self) -> None:
        self._activity = self._activity_timed = self._activity + 1
        self._active_at = self._host.monotonic()
        if self._long_waits:
            self._look_in(0.0)

    def stop(self) -> None:
        if self._next_look is not None:
            self._next_look.cancel()
        self._next_look_at = -math.inf
        del self._should_yield, self._park  # so that the pass is freed without the collector

    def _look_in(self, seconds: float) -> None:
        if (at := self._host.monotonic() + seconds) < self._next_look_at:
            if self._next_look is not None:
                self._next_look.cancel()
            self._next_look_at = at
            self._next_look = self._loop.call_later(seconds, self._look)

    def _look(self) -> None:
        self._next_look, self._next_look_at = None, math.inf
        if not self.waits:
            return
        left = LOOK_SECONDS if self._at_work else self._patience_left()
        if left > 0:
            self._look_in(min(left, LOOK_SECONDS))
        else:
            self._next_look_at = self._host.monotonic()
            self._park_if_still(self._activity, set(self.waits), TURNS_TO_UNWIND)

    def _park_if_still(self, activity: int, waits: set[Wait], turns: int) -> None:
        """A branch that has just been answered may need some turns to make its next call."""
        if turns:
            self._next_look = self._loop.call_soon(self._park_if_still, activity, waits, turns - 1)
        elif activity != self._activity or self._at_work or waits != self.waits.keys():
            self._look()
        elif self._is_busy_elsewhere():
            self._next_look_at = math.inf
            self._look_in(BRANCH_SECONDS)
        else:
            self._park(self._parking())

    def _is_busy_elsewhere(self) -> bool:
        """Parking would cut that branch off, and nothing might wake the workflow for it."""
        if not self._has_branches or self._host.monotonic() - self._active_at >= IDLE_SECONDS:
            return False
        tasks = [*self._branches, *([self.main_task] if self.main_task else [])]
        return branches.any_busy(tasks, set(self.waits.values()))

    def _patience_left(self) -> float:
        idle = self._host.monotonic() - self._active_at
        if any(wait.diverges for wait in self.waits):  # a person will be asked, so be sure
            return LOOK_SECONDS - idle
        if self._long_waits:
            return BRANCH_SECONDS - idle if self._branches else 0.0
        if idle < LOOK_SECONDS:
            return LOOK_SECONDS - idle
        return 0.0 if any(self._should_yield(wait, idle) for wait in self.waits) else LOOK_SECONDS

    def _parking(self) -> Parking:
        waits = sorted(self.waits, key=lambda w: (not w.diverges, not w.is_urgent, not w.why))
        parking, now = Parking(waits[0].told()), self._host.monotonic()
        for wait in waits:
            if wait.begun_here is not None:
                parking.children.append(wait.begun_here.id)
            if wait.child is not None:
                parking.children.append(wait.child.id)
                if wait.lacks_result:
                    parking.without_result[wait.child.id] = wait.child.version
            if wait.signal is not None and wait.version is not None:
                parking.signals.append(wait.signal)
                parking.version = min(wait.version, parking.version or wait.version)
            if wait.timer is not None:
                parking.timers.append(wait.timer)
            if wait.limit is not None:
                parking.waits[wait.limit[0]] = max(0.0, wait.limit[1] - now)
        parking.children = list(dict.fromkeys(parking.children))
        parking.signals = sorted(set(parking.signals))
        if waits[0].diverges:
            parking.why, parking.unasked = waits[0].diverges()
        return parking
