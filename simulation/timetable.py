"""A schedule, as a seed draws it, and the deploy that changes it part of the way through."""

from __future__ import annotations

import random
from dataclasses import dataclass, replace

import semel


@dataclass(frozen=True)
class Timetable:
    action: str
    name: str
    seconds: int  # between two ticks
    grace: float
    missed: str
    overlap: str

    def declare(self, app: semel.App) -> None:
        app.schedule(
            self.action,
            f"*/{self.seconds} * * * * *",
            args=lambda at: {"amount": 1},
            name=self.name,
            grace=self.grace,
            missed=self.missed,
            overlap=self.overlap,
        )


@dataclass(frozen=True)
class Deploy:
    """A process that starts after `at` has the new code, and the others keep the old."""

    old: Timetable
    new: Timetable | None
    at: float

    def version_at(self, now: float) -> Timetable | None:
        return self.old if now <= self.at else self.new


def draw(chance: random.Random, actions: list[str], storm_seconds: float) -> Deploy:
    pick = chance.choice
    how = (pick((0.05, 0.3, 5.0)), pick(("skip", "run_once")), pick(("skip", "allow")))
    old = Timetable(pick(actions), "payday", 1, *how)
    changes = ({}, {"name": "salary"}, {"name": "salary"}, {"seconds": 2}, {"grace": 0.5}, None)
    change = pick(changes)
    new = None if change is None else replace(old, **change)
    return Deploy(old, new, chance.uniform(0, storm_seconds / 2))
