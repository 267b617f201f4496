"""Holds what handlers do, what the target does and what callers hear against the promises.

Nothing here or in the auditors asks semel's own rule: a fault in it would excuse itself.
"""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

import semel
from simulation.truth import Story, Try
from simulation.witness import DID_NOT_HAPPEN, Row

if TYPE_CHECKING:
    from simulation.world import World

AT_MOST_ONCE = "at most once"
SAME_ANSWER = "same key, same answer"
NOTHING_LOST = "nothing is lost"
NO_GUESSING = "no guessing"


class Judge:
    def __init__(self, world: World) -> None:
        self.hooks_run: set[tuple[str, str]] = set()
        self._world = world
        self._fail = world.fail

    def _row(self, story: Story) -> Row | None:
        return self._world.witness.by_key.get((story.action, story.key))

    def handler_started(self, attempt: Try) -> None:
        world, story, row = self._world, attempt.story, self._row(attempt.story)
        world.note(f"{attempt} starts", attempt.process)
        if row is None or row.attempt < attempt.number:
            self._fail(AT_MOST_ONCE, f"{attempt} started before its begin was on disk")
        if any(other.number == attempt.number for other in story.tries):
            self._fail(AT_MOST_ONCE, f"{attempt} started twice")
        running = [other for s in world.stories.values() for other in s.tries if other.alive]
        if sum(other.process is attempt.process for other in running) >= world.scenario.slots:
            self._fail("concurrency", f"{attempt} started on a worker with no free slot")
        for other in running:
            if other.known_alive and not attempt.process.lapsed_since(attempt.began_at):
                if other.story is story:
                    self._fail(AT_MOST_ONCE, f"{attempt} started while {other} was still running")
                if row and row.lane and row.lane == getattr(self._row(other.story), "lane", None):
                    self._fail("lane order", f"{attempt} started beside {other}")
        story.tries.append(attempt)

    def effect_started(self, attempt: Try) -> None:
        story, kind, now = attempt.story, attempt.kind, self._world.scheduler.now
        if kind.prepares and attempt.number not in story.entered:
            self._fail(NO_GUESSING, f"{attempt} is in its block, and its entry is not on disk")
        if kind.prepares and now > attempt.deadline + 0.001:
            self._fail(AT_MOST_ONCE, f"{attempt} entered its block after its deadline")
        for other in story.tries:
            earlier, later = sorted((other, attempt), key=lambda t: t.number)
            if other.sent and not self._may_follow(earlier, later):
                self._fail(AT_MOST_ONCE, f"{later} began, and attempt {earlier.number} is unknown")
            doubted = earlier.sent and not earlier.did_nothing
            if doubted and earlier.token != later.token and len(story.arguments) == 1:
                self._fail(AT_MOST_ONCE, f"{later} has a new token, and the old one was in doubt")
        attempt.sent = True

    def _may_follow(self, earlier: Try, later: Try) -> bool:
        story, window = earlier.story, earlier.kind.window
        return (
            earlier.did_nothing
            or earlier.cleared_by_check(before=later.number)
            or earlier.may_be_resent(later)
            or story.ordered_again(earlier.number, later.number)
            or (
                window is not None
                and earlier.token == later.token
                and later.deadline < story.begun_at[earlier.number] + window
            )
        )

    def effect(self, attempt: Try, receipt: str) -> None:
        story, row = attempt.story, self._row(attempt.story)
        self._world.note(f"{attempt} TAKES EFFECT: {receipt}")
        self._world.counts["effects"] += 1
        for other, _ in story.effects:
            if story.ordered_again(*sorted((other.number, attempt.number))):
                continue
            if not attempt.kind.resend:
                self._fail(AT_MOST_ONCE, f"{attempt} took effect, as had attempt {other.number}")
            self._world.counts["effects repeated by a resend"] += 1
        story.effects.append((attempt, receipt))
        if row and row.state in DID_NOT_HAPPEN and not story.ruled_out(attempt.number):
            self._fail(NO_GUESSING, f"{attempt} took effect, and the command is {row.state}")
        self._world.plan_auditor.effect(attempt)
        self._world.wait_auditor.effect()
        self._world.control_auditor.effect(attempt)

    def hook_ran(self, command: semel.Command) -> None:
        self.hooks_run.add((command.id, command.state))
        states = self._world.story(command.action, command.key).states
        # A run that aborts cancels its held steps in the commit that made them.
        held_within_a_commit = command.state == "held" and states == ["cancelled"]
        if command.state not in states and not held_within_a_commit:
            self._fail("hooks", f"a hook was told of {command}, which was never so on disk")

    def told_result(self, story: Story, result: str) -> None:
        row = self._row(story)
        if row is None or row.state != "succeeded":
            self._fail(NOTHING_LOST, f"a caller of {story} got a result that is not on disk")
        elif json.dumps(result) != row.result:
            self._fail(SAME_ANSWER, f"a caller of {story} got {result}, and not {row.result}")

    def told_state(self, story: Story, state: str, since: int) -> None:
        """`since` counts the states that it had been in when the call was made."""
        if state not in story.states[max(since - 1, 0) :]:
            self._fail(SAME_ANSWER, f"a caller of {story} heard {state}; on disk: {story.states}")

    def told_stopped(self, story: Story, attempt: int) -> None:
        """An interrupt's answer has said that this attempt's effect is no longer under way."""
        self._world.counts["interrupts"] += 1
        for each in story.tries:
            if each.number == attempt and each.sent and each.known_alive:
                self._fail("interrupts", f"{each} is said to be over, and its handler still runs")

    def told_accepted(self, story: Story, command: semel.Command) -> None:
        row = self._row(story)
        if row is None or row.id != command.id:
            self._fail(NOTHING_LOST, f"{story} was acknowledged, and is not on disk")

    def told_of_arguments(self, story: Story, args: object, *, conflict: bool) -> None:
        if not any((json.loads(held) != args) == conflict for held in story.arguments):
            what = "refused" if conflict else "taken"
            self._fail(SAME_ANSWER, f"{story} with {args} was {what}; on disk: {story.arguments}")
