"""The model target, and the network on the way to it. Effects are counted here.

It is as bad as the promises' assumptions allow and no worse: a request arrives within the check's
waiting time, and a token is remembered for the declared window and not a moment longer.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from simulation.truth import Try

if TYPE_CHECKING:
    from simulation.world import World


class Reply(NamedTuple):
    what: str  # done, busy, refused, garbled or silence
    receipt: str = ""


class Banner(NamedTuple):
    maker: Try
    straggled: bool  # it arrived when its handler had ended, or had been taken for dead


Hear = Callable[[Reply], object]


class Target:
    def __init__(self, world: World) -> None:
        self.boot = 1
        self.banners: dict[str, Banner] = {}
        self.receipts: dict[str, str] = {}  # by token: what a check finds
        self._world = world
        self._chance = world.chance
        self._scheduler = world.scheduler
        self._remembered_until: dict[str, float] = {}
        self._down_until = 0.0

    def restart(self) -> None:
        """It keeps its books, and loses its banners and its connections."""
        self.boot += 1
        self.banners.clear()
        self._down_until = self._scheduler.now + self._chance.uniform(0, 0.4)

    def _hop(self) -> float:
        return self._chance.uniform(0.001, 0.04)

    def send(self, attempt: Try, stamp: int | None, hear: Hear) -> None:
        """`hear` is called once, and with silence if the client gives up first."""
        scheduler, strikes, kind = self._scheduler, self._world.faults.strikes, attempt.kind
        heard: list[Reply] = []

        def hear_once(reply: Reply) -> None:
            if not heard:
                heard.append(reply)
                hear(reply)

        def answer(reply: Reply) -> None:
            if not strikes("lost reply"):
                late = self._chance.uniform(0, 3 * kind.timeout) if strikes("late reply") else 0
                scheduler.after(self._hop() + late, lambda: hear_once(reply))

        def arrive() -> None:
            attempt.in_flight = False
            if boot == self.boot and scheduler.now < expires_at:
                answer(self._serve(attempt))

        patience = max(0.1, kind.timeout * self._chance.choice((0.5, 2, 5)))
        scheduler.after(patience, lambda: hear_once(Reply("silence")))
        boot, expires_at = self.boot, self._expiry(attempt)
        if scheduler.now < self._down_until or stamp not in (None, boot):
            scheduler.after(self._hop(), lambda: hear_once(Reply("busy")))
        elif not strikes("lost request"):
            slowest = 0.99 * (kind.trust or 1.5)
            late = self._chance.uniform(0.3, 1) * slowest if strikes("late request") else 0
            attempt.in_flight = True
            scheduler.after(max(self._hop(), late), arrive)

    def _expiry(self, attempt: Try) -> float:
        """A request that comes later than this is outside the assumptions, and is dropped."""
        kind, moments = attempt.kind, [math.inf]
        if kind.trust is not None and not attempt.known_alive:
            moments.append(attempt.deadline + kind.trust)
        if kind.window is not None:
            moments.append(attempt.deadline + kind.window / 10)
        return min(moments) - 0.001

    def _has_a_fallback(self, attempt: Try) -> bool:
        """Such a step is refused more often, or few seeds would ever take the other path."""
        story, witness = attempt.story, self._world.witness
        if not (self._world.faults.storm and story.key.endswith("/first")):
            return False
        row = witness.by_key.get((story.action, story.key))
        return bool(row and row.parent and '"fallback"' in witness.rows[row.parent].args)

    def _serve(self, attempt: Try) -> Reply:
        strikes, now, token = self._world.faults.strikes, self._scheduler.now, attempt.token
        if strikes("busy target"):
            return Reply("busy")
        if strikes("refusal") or (self._has_a_fallback(attempt) and self._chance.random() < 0.6):
            return Reply("refused")
        if now >= self._remembered_until.get(token, 0.0):
            self._remembered_until[token] = now + (attempt.kind.window or 0.0)
            self.receipts[token] = f"receipt-{next(self._scheduler.serials)}"
            if attempt.kind.tracks:
                self.banners[token] = Banner(attempt, not attempt.known_alive)
            self._world.judge.effect(attempt, self.receipts[token])
        return Reply("garbled") if strikes("garbled reply") else Reply("done", self.receipts[token])

    def ask(self, read: Callable[[], Reply], hear: Hear) -> None:
        """A request that is safe to repeat. Its answer may be stale by the time it is heard."""
        scheduler, strikes = self._scheduler, self._world.faults.strikes

        def arrive() -> None:
            reply = Reply("silence")
            if scheduler.now >= self._down_until and not strikes("lost request"):
                reply = read()
            if strikes("lost reply"):
                reply = Reply("silence")
            late = self._chance.uniform(0, 0.8) if strikes("late reply") else 0
            scheduler.after(self._hop() + late, lambda: hear(reply))

        scheduler.after(self._hop(), arrive)
