"""Sends journeys their signals, deploys under them, and holds what they are told to the truth."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from simulation.itinerary import JOURNEY, SIGNAL, Release
from simulation.node import Node
from simulation.process import EPOCH, Process
from simulation.program import action_named

if TYPE_CHECKING:
    from simulation.auditor import Change
    from simulation.world import World

SAME_ANSWER = "every pass is told the same"
_SLACK_SECONDS = 1e-5  # floats near the epoch are this coarse
_ROLLING_SECONDS = 1.5  # how long old code may go on beside new


@dataclass
class Sent:
    began_at: float = math.inf
    acknowledged_at: float = math.inf
    were_new: int = 0


class WaitAuditor:
    def __init__(self, world: World) -> None:
        self.releases: dict[Process, Release] = {}
        self._world = world
        self._fail = world.fail
        self._itinerary = world.scenario.itinerary
        self._sent: dict[str, dict[int, Sent]] = {}  # by key, and then by value
        self._sent_when_asked: set[tuple[str, int]] = set()  # by key and leg
        self._answers: dict[tuple[str, int], Any] = {}  # by key and leg
        self._earliest_end: dict[tuple[str, int], float] = {}
        self._timers: dict[tuple[str, str], float] = {}  # as on disk, by key and question
        self._receivers: dict[tuple[str, int], int] = {}  # the leg, by key and value
        self._accepted_by: dict[str, set[int]] = {}  # the versions of processes that submitted it
        self._versions: dict[str, int] = {}

    def _count(self, key: str, *orders: str) -> int:
        return self._world.story(JOURNEY, key).count(*orders)

    # What people do.

    def arrive(self) -> None:
        if self._itinerary is None:
            return
        world, storm = self._world, self._world.scenario.storm_seconds
        chance, deploys = world.chance, self._itinerary.deploys
        for key, legs in self._itinerary.legs.items():
            start = chance.uniform(0, 0.3 * storm)
            if deploys and chance.random() < 0.3:  # while old and new code are both at work
                start += deploys[-1][0]
            world.people.insist(f"journey {key}", lambda n, key=key: self._submit(n, key), start)
            self._sent[key] = {}
            for number, leg in enumerate(legs):
                if leg.what == "race":
                    self._send_in(start + chance.uniform(0, storm), key, f"race {number}")
                elif leg.what == "receive" and chance.random() < 0.4:
                    self._send_in(chance.uniform(0, storm), key, SIGNAL)
                elif leg.what == "receive":
                    self._sent_when_asked.add((key, number))
        for at, _ in self._itinerary.deploys:
            world.scheduler.at(at, lambda: self._replace_old_nodes(share=0.6))

    def _send_in(self, seconds: float, key: str, name: str) -> None:
        world, value = self._world, next(self._world.scheduler.serials)
        if name == SIGNAL:
            self._sent[key][value] = Sent()
        for again in (0, world.chance.uniform(0, 1))[: world.chance.choice((1, 2))]:
            send = functools.partial(self._send, key=key, name=name, value=value)
            world.people.insist(f"signal {value} to {key}", send, seconds + again)

    async def _submit(self, node: Node, key: str) -> None:
        self._accepted_by.setdefault(key, set()).add(self.releases[node.process].version)
        if (JOURNEY, key) not in self._world.witness.by_key:  # or it may have been corrected
            await action_named(node.app, JOURNEY).once(key).submit(amount=1)

    async def _send(self, node: Node, key: str, name: str, value: int) -> None:
        sent, world = self._sent[key].get(value, Sent()), self._world
        sent.began_at = min(sent.began_at, world.scheduler.now)
        world.note(f"signal {name} {value} to {key}", node.process)
        sent.were_new += await action_named(node.app, JOURNEY).signal(
            key, name, value, id=str(value)
        )
        sent.acknowledged_at = min(sent.acknowledged_at, world.scheduler.now)
        world.counts["signals"] += 1
        if sent.were_new > 1:
            self._fail("a signal counts once", f"two senders of {value} were told that it was new")

    def _replace_old_nodes(self, share: float) -> None:
        for node in self._old_nodes():
            if self._world.chance.random() < share:
                node.leave(grace=self._world.chance.choice((None, 0.2)))

    def _old_nodes(self) -> list[Node]:
        if self._itinerary is None:
            return []
        newest = self._itinerary.release_at(self._world.scheduler.now)
        return [node for node in self._world.nodes if self.releases[node.process] != newest]

    def unsettled(self) -> Iterator[str]:
        for node in self._old_nodes():
            yield f"{node.process.name} has old code"

    def tidy_up(self) -> None:
        """Only the deploy is finished. A workflow that has diverged must go on by itself."""
        deploys, now = self._itinerary.deploys if self._itinerary else [], self._world.scheduler.now
        if not any(at <= now < at + _ROLLING_SECONDS for at, _ in deploys):
            self._replace_old_nodes(share=1.0)

    # What passes are told.

    def pass_began(self, key: str, version: int, release: Release) -> None:
        if (
            self._versions.setdefault(key, version) != version
            or version not in self._accepted_by[key]
        ):
            self._fail(
                "versions", f"{key} has version {version}; accepted: {self._accepted_by[key]}"
            )
        if version > release.version:
            self._fail("versions", f"{key} has version {version}, and older code runs it")

    def answered(self, key: str, leg: int, answer: Any) -> None:
        self._world.note(f"{key} is told {answer!r} in leg {leg}")
        self._world.counts["answers to passes"] += 1
        if (first := self._answers.setdefault((key, leg), answer)) != answer:
            self._fail(SAME_ANSWER, f"leg {leg} of {key} got {first!r}, and now {answer!r}")

    def asks(self, key: str, leg: int, seconds: float | None) -> None:
        end = math.inf if seconds is None else self._world.scheduler.now + seconds
        self._earliest_end.setdefault((key, leg), end)
        if (key, leg) in self._sent_when_asked:
            self._sent_when_asked.remove((key, leg))
            chance = self._world.chance  # races are as it is parked, and as it times out
            around = chance.choice((0.0, 0.5, max(0.0, (seconds or 0.0) - 0.02)))
            self._send_in(around + chance.uniform(0, chance.choice((0.003, 0.03))), key, SIGNAL)

    def woke(self, key: str, leg: int) -> None:
        if self._world.scheduler.now < self._earliest_end[key, leg] - _SLACK_SECONDS:
            self._fail("timers", f"leg {leg} of {key} ended before its time")

    def received(self, key: str, leg: int, value: int | None) -> None:
        if (key, leg) not in self._answers:
            waiting = {v: s for v, s in self._sent[key].items() if (key, v) not in self._receivers}
            if value is None:
                self._check_timeout(key, leg, waiting)
            elif value not in waiting:
                self._fail("a signal counts once", f"leg {leg} of {key} got {value} again")
            else:
                self._receivers[key, value] = leg
                self._check_order(key, leg, waiting.pop(value), waiting)
        self.answered(key, leg, value)

    def _check_timeout(self, key: str, leg: int, waiting: dict[int, Sent]) -> None:
        self.woke(key, leg)
        self._world.counts["timeouts"] += 1
        for value, sent in waiting.items():
            if sent.acknowledged_at < self._earliest_end[key, leg] - _SLACK_SECONDS:
                self._fail("no signal is lost", f"leg {leg} of {key} timed out despite {value}")

    def _check_order(self, key: str, leg: int, got: Sent, waiting: dict[int, Sent]) -> None:
        assert self._itinerary is not None
        for value, other in waiting.items():
            if other.acknowledged_at < got.began_at:
                self._fail("signals in order", f"leg {leg} of {key} went past {value}")
        nth = sum(each.what == "receive" for each in self._itinerary.legs[key][: leg + 1])
        end = self._timers.get((key, f"receive/{SIGNAL}/{nth}"), math.inf)
        if got.began_at > end - EPOCH + _SLACK_SECONDS and not self._count(key, "correct"):
            self._fail("timers", f"leg {leg} of {key} got a signal that came after its timeout")

    # What is on disk, and at the target.

    def commit(self, changes: list[Change], timers: list[tuple[str, str, float]]) -> None:
        assert self._itinerary is not None
        rows = self._world.witness.rows
        for workflow, question, ends_at in timers:
            key = rows[workflow].key
            first = self._timers.setdefault((key, question), ends_at)
            if first != ends_at and not self._count(key, "correct"):
                self._fail("timers", f"{question} of {key} was started again")
        for _, row in changes:
            if row.action == JOURNEY and (row.reason or "").startswith("Diverged"):
                self._world.counts["divergences"] += 1
                is_renamed = re.search("asked for '[^']*/(charge|capture)'", row.reason or "")
                if not (is_renamed and self._itinerary.deploys):
                    self._fail("deploys", f"{row} diverged over a step that was never renamed")

    def effect(self) -> None:
        """The renamed step is one piece of work, under whichever name."""
        for key in self._itinerary.legs if self._itinerary else ():
            assert self._itinerary is not None
            keys = [f"{JOURNEY}/{key}/{name}" for name in ("charge", "capture")]
            stories = [self._world.story(self._itinerary.action, its_key) for its_key in keys]
            if all(story.undisputed_effects for story in stories):
                if not self._count(key, "force", "correct"):
                    self._fail("at most once", f"{key} has both charged and captured")
