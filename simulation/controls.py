"""The shared limits, priorities and budget that a seed gives its actions."""

from __future__ import annotations

import random
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import semel
from semel.core.periods import ALL_TIME, Period

CASH = "cash"
PERIOD_SECONDS = 2.0  # stands in for an hour, which no seed lasts
FLOOD_PRIORITY = 5
_FLOOD = 80  # commands of a high priority: enough for one of a low priority to wait long


def short_period(moment: float, every: str | None, timezone: str | None) -> Period:
    start = moment - moment % PERIOD_SECONDS
    return Period(start, start + PERIOD_SECONDS) if every else ALL_TIME


class Shared(NamedTuple):
    name: str
    actions: tuple[str, ...]
    rate: int | None  # starts in a second
    concurrency: int | None
    per: str | None


class Cap(NamedTuple):
    cap: int
    every: str | None
    per: str | None
    over: str


class Call(NamedTuple):
    at: float
    action: str
    amount: int
    priority: int | None


@dataclass
class Controls:
    """Only an action's `amount` varies, so that is both its cost and what limits are `per`."""

    limits: list[Shared] = field(default_factory=list)
    cap: Cap | None = None
    calls: list[Call] = field(default_factory=list)  # beside the scenario's own
    is_flood: bool = False

    def declare(self, app: semel.App) -> dict[str, list[Any]]:
        """Returns each action's `limits`."""
        found: dict[str, list[Any]] = {}
        for name, actions, rate, concurrency, per in self.limits:
            limit = app.limit(name, rate=rate and f"{rate}/s", concurrency=concurrency, per=per)
            for action in actions:
                found.setdefault(action, []).append(limit)
        if self.cap:
            app.budget(CASH, **self.cap._asdict())
        return found


def draw(chance: random.Random, actions: list[str], seconds: float, *, may_cap: bool) -> Controls:
    """A plan's run would have none of the budget, and a schedule would never stop asking."""
    pick, controls = chance.choice, Controls()
    called = [action for action in actions if action != "quorum"]
    if not called or chance.random() < 0.5:
        return controls
    if chance.random() < 0.03:
        action, per = pick(called), pick((None, "amount"))
        calls = [Call(0.0, action, 1, FLOOD_PRIORITY)] * _FLOOD + [Call(0.0, action, 1, -1)]
        return Controls([Shared("pipe", (action,), 8, None, per)], None, calls, is_flood=True)
    for name, per in (("pipe", None), ("each", "amount")):
        if chance.random() < 0.5:
            sharing = tuple(chance.sample(actions, chance.randint(1, len(actions))))
            numbers = pick(((3, None), (6, None), (None, 1), (None, 2), (4, 2)))
            controls.limits.append(Shared(name, sharing, *numbers, per))
    if may_cap and chance.random() < 0.7:
        every = pick((None, "hour"))
        over = pick(("wait", "wait", "hold", "refuse") if every else ("hold", "refuse"))
        controls.cap = Cap(pick((3, 5, 8, 14)), every, pick((None, None, "amount")), over)
    priorities, bursts = pick(((None,), (None, None, 5, 2, -3))), (0.0, chance.uniform(0, seconds))
    controls.calls = [
        Call(
            pick(bursts) + chance.uniform(0, 0.1),
            pick(called),
            pick((1, 1, 2, 3)),
            pick(priorities),
        )
        for _ in range(chance.randint(2, 12))
    ]
    return controls
