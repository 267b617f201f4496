"""What a seed decides before the clock starts.

Each seed leaves out some features and some faults. A run with few of them goes deeper into
those few than a run with all of them would.
"""

from __future__ import annotations

import json
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from simulation import controls, itinerary, timetable

BUDGET = "coins"
EVENT = "wakeup"
PLAN = "fair"
UNDOING = "semel.undo"
UNDO = f"{UNDOING}:"
LARGE = 2  # the least amount that needs the approval of named people
PEOPLE = ("ann", "bob", "cy", "di", "ed")  # the first makes the calls
SHAPES = ("chain", "fallback", "fan", "nest")
DOOMED_SHAPES = ("regret", "regret", "nested regret")  # they fail once their steps have happened

# The usual chances: for each statement, commit, request or tenth of a second.
FAULTS = {
    "crash at a write": 0.012,
    "freeze at a write": 0.008,
    "lost commit": 0.05,
    "lost commit answer": 0.08,
    "failed statement": 0.003,
    "slow commit": 0.2,
    "crash in a handler": 0.06,
    "freeze in a handler": 0.06,
    "lost request": 0.2,
    "late request": 0.3,
    "lost reply": 0.25,
    "late reply": 0.2,
    "busy target": 0.25,
    "refusal": 0.15,
    "garbled reply": 0.15,
    "failed preparation": 0.3,
    "slow preparation": 0.3,
    "kill": 0.03,
    "freeze": 0.03,
    "stalled thread": 0.1,
    "shutdown": 0.03,
    "disk outage": 0.015,
    "target restart": 0.04,
    "wrong verdict": 0.3,
}

FEATURES: dict[str, Callable[[Scenario], object]] = {
    "approval": lambda s: "approval" in s.kinds,
    "cap": lambda s: s.controls.cap,
    "careless": lambda s: s.faults["wrong verdict"] and s.decisions_a_second > 2,
    "flood": lambda s: s.controls.is_flood,
    "limits": lambda s: s.controls.limits and not s.controls.is_flood,
    "per": lambda s: any(limit.per for limit in s.controls.limits) and not s.controls.is_flood,
    "priorities": lambda s: any(call.priority for call in s.controls.calls),
    "check": lambda s: any(kind.trust for kind in s.kinds.values()),
    "concurrency": lambda s: any(kind.concurrency for kind in s.kinds.values()),
    "deploys": lambda s: s.itinerary and s.itinerary.deploys,
    "hooks": lambda s: s.hooks,
    "interrupts": lambda s: s.interrupting,
    "lanes": lambda s: any(job.options["lane"] for job in s.jobs),
    "long": lambda s: s.storm_seconds > 6,  # a fault may outlast the ledger's patience
    "operator": lambda s: s.decisions_a_second,
    "plan": lambda s: s.plan,
    "prepares": lambda s: any(kind.prepares for kind in s.kinds.values()),
    "resend": lambda s: "resend" in s.kinds,
    "schedule": lambda s: s.schedule,
    "sync": lambda s: any(kind.sync for kind in s.kinds.values()),
    "people": lambda s: s.order_people or any(kind.people for kind in s.kinds.values()),
    "undo": lambda s: s.orders_undo,
    "waits": lambda s: s.itinerary,
    "windowed": lambda s: "windowed" in s.kinds,
    "workflows": lambda s: s.workflows,
    "doubts-settle": lambda s: any(kind.trust or kind.window for kind in s.kinds.values()),
    "fallbacks": lambda s: any(job.args.get("shape") == "fallback" for job in s.jobs),
    "no-undo": lambda s: not s.orders_undo,
    # The target often refuses, and the operator often retries at once.
    "retried-refusals": lambda s: (
        s.pouncing > 0.2
        and s.faults["refusal"] > FAULTS["refusal"]
        and s.storm_seconds >= 3
        and not (s.plan or s.controls.is_flood)
    ),
    # A check could be believed after a lease has lapsed, and before the attempt's deadline.
    "short-lease": lambda s: (
        s.workers > 1
        and any(kind.trust and kind.timeout > s.lease + kind.trust for kind in s.kinds.values())
    ),
} | {
    # Each fault is a feature of the seeds in which it strikes at least as often as usual.
    name.replace(" ", "-"): lambda s, name=name: s.faults[name] >= FAULTS[name]
    for name in FAULTS
}


@dataclass(frozen=True)
class Kind:
    """An action's declaration, which the model target lives up to."""

    name: str
    sync: bool
    timeout: float
    max_attempts: int
    trust: float | None = None  # it has a check, with this `trust_absence_after`
    window: float | None = None  # how long the target remembers a token
    prepares: bool = False
    approval: bool = False
    people: int = 0  # who must approve a large amount
    tracks: bool = False
    ignore_doubt: bool = False
    resend: bool = False
    concurrency: int | None = None
    rate: int | None = None  # starts in a second
    pause_after: int | None = None
    risk: str = "change"


@dataclass(frozen=True)
class Job:
    """A caller's unit of work, which it repeats under one key until it is answered."""

    at: float
    action: str
    key: str
    args: dict[str, Any]
    options: dict[str, Any]
    method: str


class Scenario:
    def __init__(self, chance: random.Random) -> None:
        self._chance = chance
        pick, odds = chance.choice, self._odds
        self.storm_seconds = pick((1.5, 2.0, 3.0, 3.0, 4.0)) if odds(0.93) else 9.0
        self.workers = pick((1, 2, 2, 2, 3))
        self.slots = pick((1, 2, 4, 8))
        self.lease = pick((0.45, 0.9, 1.5))
        self.share_locks = pick((0.0, 0.7, 1.0, 1.0))  # of processes whose death can be proven
        self.decisions_a_second = pick((0, 2, 2, 6, 12))
        self.pouncing = pick((0.0, 0.15, 0.4)) if self.decisions_a_second else 0.0
        self.interrupting = pick((0.0, 0.0, 0.3)) if self.decisions_a_second else 0.0
        self.hooks = odds(0.25)
        self.faults = {
            name: usual * pick((0, 0, 0, 0.4, 1, 1, 2.5)) for name, usual in FAULTS.items()
        }
        has_plan = odds(0.35)
        self.kinds = {kind.name: kind for kind in self._kinds(has_plan)}
        self.cap = pick((2, 4, 5, 6, 9))
        self.scheduled = has_plan and odds(0.2)
        self.plan = self._plan() if has_plan else None
        self.runs = pick((1, 2, 3)) if has_plan else 0
        self.workflows = has_plan or odds(0.5)
        self.undos = odds(0.45)
        self.orders_undo = self.undos and self.workflows and odds(0.8)
        self.order_people = pick((0, 0, 1, 2)) if self.workflows and not has_plan else 0
        self.jobs = self._jobs(chance.randint(0, 4) if has_plan else chance.randint(4, 14))
        if self.undos:
            self._add_undos()
        actions = [name for name in self.kinds if not name.startswith(UNDO)]
        self.schedule = timetable.draw(chance, actions, self.storm_seconds) if odds(0.15) else None
        self._add_controls(actions, may_cap=not (has_plan or self.schedule))
        waits = not has_plan and odds(0.35)
        self.itinerary = itinerary.draw(chance, actions, self.storm_seconds) if waits else None
        if waits and not self.controls.calls:  # so that more of the faults fall on the journeys
            del self.jobs[pick((0, 4)) :]

    def _add_controls(self, actions: list[str], *, may_cap: bool) -> None:
        chance, seconds = self._chance, 0.7 * self.storm_seconds
        self.controls = controls.draw(chance, actions, seconds, may_cap=may_cap)
        for number, (at, action, amount, priority) in enumerate(self.controls.calls):
            options = {"lane": None, "priority": priority}
            method = "submit" if self.controls.is_flood else chance.choice(("run", "submit"))
            self.jobs.append(Job(at, action, f"c{number}", {"amount": amount}, options, method))

    def _add_undos(self) -> None:
        """They come last, so that no job or step is drawn from them."""
        pick, odds = self._chance.choice, self._odds
        traits = ({}, {"trust": 0.2}, {"window": 1e9}, {"prepares": True}, {"approval": True})
        for name in [name for name, kind in self.kinds.items() if not kind.tracks and odds(0.8)]:
            shape = odds(0.4), pick((0.15, 0.3, 0.6)), pick((1, 2, 3))
            self.kinds[UNDO + name] = Kind(UNDO + name, *shape, **pick(traits))

    def has(self, feature: str) -> bool:
        return bool(FEATURES[feature](self))

    def _odds(self, share: float) -> bool:
        return self._chance.random() < share

    def _kinds(self, has_plan: bool) -> list[Kind]:
        pick, odds = self._chance.choice, self._odds
        timeout = pick((0.15, 0.3, 0.6))
        traits: dict[str, dict[str, Any]] = {
            "plain": {},
            "checked": {"trust": pick((0.05, 0.2, 1.0))},
            "idempotent": {"window": 1e9},
            "windowed": {"window": timeout * pick((3, 3, 6))},
            "prepares": {"prepares": True, "trust": pick((None, None, 0.05, 0.4))},
            "approval": {"approval": True, "trust": pick((None, None, 0.05, 0.4))},
            "quorum": {"people": pick((1, 2))},
            "cheap": {"ignore_doubt": True},
            "resend": {"resend": True, "trust": pick((None, 0.05, 0.4)), "prepares": odds(0.3)},
            "both": {"window": 1e9, "trust": 0.4, "prepares": odds(0.5)},
        }
        names = self._chance.sample(list(traits), pick((1, 2, 3)))
        if has_plan:
            traits["banner"] = {**pick(list(traits.values())[:5]), "tracks": True}
            names.append("banner")
        return [
            Kind(
                name,
                sync=odds(0.4),
                timeout=timeout if name == "windowed" else pick((0.15, 0.3, 0.6, 1.2)),
                max_attempts=pick((1, 2, 3, 4)),
                concurrency=pick((1, 2)) if odds(0.15) else None,
                rate=pick((3, 6)) if odds(0.1) else None,
                risk=pick(("notify", "change")),
                pause_after=2 if odds(0.1) else None,
                **traits[name],
            )
            for name in names
        ]

    def _order(self, amount: int, shapes: tuple[str, ...] = SHAPES) -> dict[str, Any]:
        first, second = self._chance.choices(list(self.kinds), k=2)
        shape = self._chance.choice(shapes)
        return {"amount": amount, "shape": shape, "first": first, "second": second}

    def _jobs(self, count: int) -> list[Job]:
        chance, pick, odds = self._chance, self._chance.choice, self._odds
        in_lanes, bursts = pick((0, 0, 0.5, 0.9)), [self._moment() for _ in range(3)]
        jobs = []
        for number in range(count):
            action, args = pick(list(self.kinds)), {"amount": 1}
            if self.workflows and odds(0.7 if self.orders_undo else 0.35):
                action, args = "order", self._order(1, SHAPES + DOOMED_SHAPES * self.orders_undo)
            if (action == "quorum" or (action == "order" and self.order_people)) and odds(0.5):
                args["amount"] = LARGE + 1
            options = {
                "actor": PEOPLE[0] if args["amount"] > LARGE else None,
                "lane": pick(("east", "west")) if odds(in_lanes) else None,
                "delay": chance.uniform(0, 1) if odds(0.15) else None,
                "start_within": chance.uniform(0.05, 1) if odds(0.12) else None,
            }
            for repeat in range(pick((1, 1, 2, 3))):
                at = pick(bursts) if odds(0.5) else self._moment()
                asked = {**args, "amount": 2} if repeat and odds(0.25) else args
                waits = {**options, "wait": chance.uniform(0, 0.5) if odds(0.15) else None}
                method = pick(("run", "run", "run", "run_sync", "submit", "submit", "submit_many"))
                jobs.append(Job(at, action, f"k{number}", asked, waits, method))
        return jobs

    def _moment(self) -> float:
        return self._chance.uniform(0, 0.7 * self.storm_seconds)

    def _plan(self) -> str:
        """Every cost comes from the event, so that the dry run cannot refuse it for its budget."""
        pick, odds = self._chance.choice, self._odds

        def step() -> dict[str, Any]:
            action, args = pick([*self.kinds, "banner"]), {}
            amount = f"${{event.{pick(('small', 'large'))}}}"
            if odds(0.2):
                action, args = "order", self._order(0, SHAPES[:3])
            on_failure = pick(("skip", "skip", "pause", "abort"))
            args["amount"] = 1 if self.scheduled else amount
            return {"action": action, "args": args, "on_failure": on_failure}

        phases = [
            {
                "name": f"phase{number}",
                "parallel": odds(0.5),
                "steps": [step() for _ in range(pick((1, 2, 3)))],
                "until": pick((None, {"after": 0.3}, {"event": EVENT, "timeout": 0.8})),
            }
            for number in range(pick((1, 2)))
        ]
        plan = {"name": PLAN, "phases": phases, "overlap": pick(("skip", "allow"))}
        if self.scheduled:
            self.cap = 6
            plan["schedule"] = {"cron": "*/2 * * * * *"}
        else:
            plan["trigger"] = {"event": "opening"}
        return json.dumps({**plan, "budgets": {BUDGET: self.cap}})
