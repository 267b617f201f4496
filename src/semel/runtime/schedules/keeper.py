"""Keeps the ledger's schedules in line with a worker's code, through deploys.

One rule serves a change, a rename and a removal: the ledger's version of a schedule stands for as
long as a live worker has it. So in a rolling deploy the old one fires until the last old worker
leaves, the new one from then on, and never both.
"""

from __future__ import annotations

import dataclasses
import logging
import math
from collections.abc import Mapping

from semel.runtime.app_ledger import AppLedger
from semel.runtime.schedules import ticks
from semel.runtime.schedules.declared import TICK_PREFIX, ActionTarget, Declared, declared_in
from semel.store import schedules, workers
from semel.store.schedules import HELD, REMOVED, LogLine, Schedule
from semel.store.session import Session

log = logging.getLogger("semel")

# How often to look again while the ledger agrees with the code. Another worker may take us for
# dead, and change it.
_LOOK_SECONDS = 10.0


class Keeper:
    def __init__(self, app: AppLedger, worker: str) -> None:
        self._app, self._worker = app, worker
        self._next_look = 0.0
        self._waiting: set[str] = set()
        self._known: Mapping[str, Declared] = {}

    async def look_if_declared_anew(self) -> None:
        if declared_in(self._app.registry) != self._known:
            await self.look()

    async def look_if_due(self) -> None:
        if self._app.host.monotonic() >= self._next_look:
            await self.look()

    async def look(self) -> None:
        app, ours = self._app, declared_in(self._app.registry)
        if not ours:  # most apps write nothing here, and look only once
            found = await app.ledger.read(
                lambda tx: schedules.find(tx, app.registry.name), quick=True
            )
            if not any(map(self._is_ours_to_remove, found)):
                self._next_look = math.inf
                return
        waiting = await app.ledger.transact(lambda s: self._align(s, ours), repeatable=True)
        for name in sorted(waiting - self._waiting):
            log.info("the schedule %s stays as other workers have it, until they leave", name)
        self._waiting, self._known = waiting, ours
        self._next_look = app.host.monotonic() + (0.0 if waiting else _LOOK_SECONDS)

    def _is_ours_to_remove(self, row: Schedule) -> bool:
        """A worker that lacks the action as well may just be another part of the app."""
        declared = row.tick_action.startswith(TICK_PREFIX) and row.state != REMOVED
        return declared and row.action in self._app.by_stored_name

    async def _align(self, session: Session, ours: Mapping[str, Declared]) -> set[str]:
        """Returns the names of the schedules that must wait for other workers to leave."""
        tx, app = session.tx, self._app.registry.name
        await tx.lock([f"schedules/{app}"])
        found = await schedules.find(tx, app, lock=True)
        rows = {row.name: row for row in found if row.tick_action.startswith(TICK_PREFIX)}
        fleet = await workers.read_all(tx, app)
        others = [w for w in fleet if w.alive and w.state == "active" and w.id != self._worker]
        served = {action for other in others for action in other.actions}
        dropped = [row for row in rows.values() if row.name not in ours and row.state != REMOVED]
        waiting = set()
        for name, declared in ours.items():
            stored = self._app.stored_name(declared.action.name)
            wanted, former = dataclasses.replace(declared.row, action=stored), rows.get(name)
            if former is None or former.state == REMOVED:
                if renamed := next((row for row in dropped if _same_work(row, wanted)), None):
                    dropped.remove(former := renamed)
            is_there = former is not None and former.state != REMOVED
            if former and is_there and former.tick_action == wanted.tick_action:
                await ticks.save(session, former)  # in case its tick has failed
            elif former and is_there and former.tick_action in served:
                waiting.add(name)
            else:
                await self._put(session, wanted, former, declared)
        for row in filter(self._is_ours_to_remove, dropped):
            if row.tick_action in served:
                waiting.add(row.name)
            elif row.state != HELD:  # or it would come back released
                words = "Removed, as no live worker declares it."
                await remove(session, row, words)
        return waiting

    async def _put(
        self, session: Session, wanted: Schedule, former: Schedule | None, declared: Declared
    ) -> None:
        verb = "Declared" if former is None or former.state == REMOVED else "Changed"
        if former is not None:
            await _call_off_ticks(session, former)
        if former is not None and former.name != wanted.name:
            verb = f"Renamed from {former.name}"
            await schedules.rename(session.tx, former, wanted.name)
        words = f"{verb}: {declared.action.name} at {wanted.cron!r} in {wanted.timezone}."
        await schedules.log(session.tx, wanted, LogLine(session.now, words))
        await ticks.put(session, wanted, former, ActionTarget(self._app, declared))


def _same_work(one: Schedule, other: Schedule) -> bool:
    """Under another name, it is the same schedule renamed."""
    return all(getattr(one, n) == getattr(other, n) for n in ("action", "args", "cron", "timezone"))


async def remove(session: Session, schedule: Schedule, words: str) -> None:
    """For a locked schedule that code had declared."""
    await _call_off_ticks(session, schedule)
    await ticks.set_state(session, schedule, REMOVED, words)


async def _call_off_ticks(session: Session, former: Schedule) -> None:
    """No worker may have this version again, so a tick that a crash interrupted would never end."""
    unfinished = await schedules.unfinished_ticks(session.tx, former)
    for tick in (await session.load(unfinished)).values():
        ticks.call_off(tick, session.now)
