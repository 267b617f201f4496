"""Sends journeys their signals, deploys under them, and holds what they are told to the truth."""

from __future__ import annotations

import math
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
        insist, moment = world.people.insist, lambda share: world.chance.uniform(0, share * storm)
        for key, legs in self._itinerary.legs.items():
            insist(f"journey {key}", lambda node, key=key: self._submit(node, key), moment(0.3))
            receives = sum(leg.what == "receive" for leg in legs)
            self._sent[key] = {next(world.scheduler.serials): Sent() for _ in range(receives)}
            signals = [(SIGNAL, value) for value in self._sent[key]]
            signals += [(f"race {n}", 0) for n, leg in enumerate(legs) if leg.what == "race"]
            for signal in signals * world.chance.choice((1, 2)):
                send = lambda node, key=key, signal=signal: self._send(node, key, *signal)  # noqa: E731
                insist(f"signal {key} {signal}", send, moment(1.2))
        for at, _ in self._itinerary.deploys:
            world.scheduler.at(at, lambda: self._replace_old_nodes(share=0.7))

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
                if len(self._itinerary.deploys) < 1:
                    self._fail("deploys", f"{row} diverged, and no code had changed")

    def effect(self) -> None:
        """The renamed step is one piece of work, under whichever name."""
        for key in self._itinerary.legs if self._itinerary else ():
            assert self._itinerary is not None
            keys = [f"{JOURNEY}/{key}/{name}" for name in ("charge", "capture")]
            stories = [self._world.story(self._itinerary.action, its_key) for its_key in keys]
            if all(story.undisputed_effects for story in stories):
                if not self._count(key, "force", "correct"):
                    self._fail("at most once", f"{key} has both charged and captured")
