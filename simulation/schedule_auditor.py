"""Holds a schedule to its times: each has one command at most, and none goes by unrecorded."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING

from simulation.process import EPOCH
from simulation.witness import FINISHED, Row, ScheduleRow

if TYPE_CHECKING:
    from simulation.auditor import Change
    from simulation.world import World

RULE = "schedules"


class ScheduleAuditor:
    def __init__(self, world: World) -> None:
        self._world = world
        self._deploy = world.scenario.schedule
        self._row: ScheduleRow | None = None
        self._by_time: dict[float, Row] = {}
        self._last_started: str | None = None

    def _fail(self, text: str) -> None:
        self._world.fail(RULE, text)

    def arrive(self) -> None:
        """Someone may hold it for a while."""
        world = self._world
        if self._deploy and world.chance.random() < 0.3:
            start = world.chance.uniform(0, world.scenario.storm_seconds / 2)
            world.scheduler.after(start, lambda: self._hold(True))
            world.scheduler.after(start + world.chance.uniform(0, 2), lambda: self._hold(False))

    def _hold(self, held: bool) -> None:
        if (row := self._row) is not None:
            self._world.operator.hold(row.name, held)

    def commit(self, changes: list[Change], rows: list[ScheduleRow]) -> None:
        assert self._deploy is not None
        if len(rows) > 1:
            self._fail(f"one schedule is stored twice: {rows}")
        before, self._row = self._row, rows[0] if rows else None
        made = [r for old, r in changes if old is None and (r.actor or "").startswith("schedule:")]
        made = [row for row in made if row.action == self._deploy.old.action]
        for row in made:
            self._check_command(row, before)
        if before is None or self._row is None or before.state == "held":
            return
        if self._row.ticked_at < before.ticked_at:
            self._fail(f"it went back from {before} to {self._row}")
        # New times count from the change, so what fell while it was removed is not theirs.
        if before.state == "active" or before.cron == self._row.cron:
            told = sum(map(_ticks_in, made))
            if told != (passed := before.ticks_until(self._row.ticked_at)):
                self._fail(f"{passed} ticks went by after {before}, and {told} are on record")

    def _check_command(self, row: Row, schedule: ScheduleRow | None) -> None:
        assert self._deploy is not None and self._row is not None
        world, declared = self._world, self._deploy.old
        instant = datetime.fromisoformat(row.key.partition("@")[2]).timestamp()
        world.counts["skipped ticks" if row.state == "cancelled" else "ticks"] += 1
        if (other := self._by_time.setdefault(instant, row)).id != row.id:
            self._fail(f"{row} is for the same time as {other}")
        if row.created_at < instant:
            self._fail(f"{row} was accepted before its time")
        if schedule is None or schedule.state == "held":
            self._fail(f"{row} was accepted while its schedule was held, or before it was stored")
        elif row.state != "cancelled":
            makes_up = declared.missed == "run_once" and schedule.state == "active"
            if row.created_at - instant > max(schedule.grace, self._row.grace) and not makes_up:
                self._fail(f"{row} was started {row.created_at - instant:.2f} s late")
            if (last := world.witness.rows.get(self._last_started or "")) is not None:
                ignored = (
                    last.state == "in_doubt" and world.scenario.kinds[last.action].ignore_doubt
                )
                if declared.overlap == "skip" and not (last.state in FINISHED or ignored):
                    self._fail(f"{row} was started while {last} was {last.state}")
            self._last_started = row.id

    def _has_fired_in_the_calm(self) -> bool:
        calm_from = EPOCH + self._world.scenario.storm_seconds
        return self._row is not None and self._row.ticked_at > calm_from

    def unsettled(self) -> Iterator[str]:
        if self._row is not None and self._row.state == "active":
            yield f"the schedule has {'fired' if self._has_fired_in_the_calm() else 'stopped'}"

    def tidy_up(self) -> None:
        """Once it has shown that it outlived the faults, it is held so that the work can end."""
        if any(self.unsettled()) and self._has_fired_in_the_calm():
            self._hold(True)


def _ticks_in(row: Row) -> int:
    missed = re.match(r"Missed (\d+) tick", row.reason or "")
    return int(missed[1]) if missed else 1
