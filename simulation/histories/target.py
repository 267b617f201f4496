"""The outside system. It alone knows what really happened."""

from __future__ import annotations

import asyncio
from collections import Counter, defaultdict
from random import Random
from typing import TYPE_CHECKING, NamedTuple

import semel

if TYPE_CHECKING:
    from simulation.histories.history import History

TOO_MUCH = 100_000  # cents; always refused, so that there is something to correct
LATEST_SECONDS = 8.0  # a request lands within this time, or never
WINDOW_SECONDS = 40.0  # for which "mail" remembers a token, from its first sight
_FATES = {
    "acts": 10,
    "refuses": 5,
    "is busy": 2,
    "acts, but its reply is lost": 2,
    "never hears": 2,
    "acts late": 2,
    "acts slowly": 1,
    "never hears, as the worker crashes": 0.5,
    "acts, and the worker crashes": 0.5,
}


class Args(NamedTuple):
    cents: int
    currency: str


class Effect(NamedTuple):
    at: float
    token: str
    receipt: str


class Target:
    def __init__(self, history: History) -> None:
        self._history = history
        self._calls: Counter[str] = Counter()
        self.effects: defaultdict[str, list[Effect]] = defaultdict(list)
        self.on_the_way: Counter[str] = Counter()

    async def call(self, role: str, work: str, args: Args, token: str) -> str:
        history = self._history
        self._calls[work] += 1
        chance = Random(f"{history.seed}/{work}/{self._calls[work]}")
        [fate] = chance.choices(list(_FATES), list(_FATES.values()))
        if history.calm or ("crashes" in fate and not history.may_crash):
            fate = "acts"
        if args.cents >= TOO_MUCH:
            fate = "refuses"
        history.say(f"  {work} is sent {args.cents} {args.currency}; the target {fate}")
        if fate == "refuses":
            raise semel.Refused("declined", code="declined")
        if fate == "is busy":
            raise semel.Retry("busy")
        if fate in ("acts late", "acts slowly"):
            delay = chance.uniform(0.5, LATEST_SECONDS)
            self.on_the_way[work] += 1
            history.machine.scheduler.after(delay, lambda: self._arrive(role, work, token))
            if fate == "acts slowly":
                await asyncio.sleep(delay + 0.01)
                return self.effects[work][-1].receipt
        elif fate.startswith("acts"):
            receipt = self._act(role, work, token)
            if fate == "acts":
                return receipt
        if "crashes" in fate:
            history.machine.process.kill()
        raise ConnectionError("no reply")

    def _arrive(self, role: str, work: str, token: str) -> None:
        self.on_the_way[work] -= 1
        self._history.say(f"  the request for {work} arrives")
        self._act(role, work, token)

    def _act(self, role: str, work: str, token: str) -> str:
        now, effects = self._history.machine.now, self.effects[work]
        for effect in effects if role == "mail" else ():
            if effect.token == token and now < effect.at + WINDOW_SECONDS + LATEST_SECONDS:
                return effect.receipt
        effects.append(Effect(now, token, f"receipt {len(effects) + 1} for {work}"))
        self._history.counts["effects"] += 1
        (self._history.undoing if role == "semel.undo" else self._history.model).acted(work)
        return effects[-1].receipt

    def look_up(self, work: str, token: str) -> semel.Happened | semel.DidNotHappen:
        """As real targets do, it finds an effect only by the token that it was sent with."""
        found = [effect.receipt for effect in self.effects[work] if effect.token == token]
        return semel.Happened(found[-1]) if found else semel.DidNotHappen()
