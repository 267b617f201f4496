"""Holds each committed change of a command against the truth, and says what is left to settle."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from simulation.judge import AT_MOST_ONCE, NO_GUESSING, NOTHING_LOST, SAME_ANSWER
from simulation.program import HOOKED
from simulation.scenario import PEOPLE, UNDOING, Kind
from simulation.truth import BY_HAND, Story
from simulation.witness import DID_NOT_HAPPEN, FINISHED, Row

if TYPE_CHECKING:
    from simulation.world import World

Change = tuple[Row | None, Row]
_SLACK_SECONDS = 1e-5  # floats near the epoch are this coarse


class Auditor:
    def __init__(self, world: World) -> None:
        self._world = world
        self._fail = world.fail
        self._kinds = world.scenario.kinds
        self._hooks_owed: set[tuple[str, str]] = set()
        self._has_settled: set[str] = set()
        self._starts: dict[str, list[float]] = {}

    def _story(self, row: Row) -> Story:
        return self._world.story(row.action, row.key)

    def commit(self, changes: list[Change], was_paused: list[str]) -> None:
        for before, row in changes:
            self._record(before, row)
        for before, row in changes:
            if before is not None:
                self._check_step(before, row)
            if row.attempt > (before.attempt if before else 0):
                self._check_begin(before, row, was_paused)
            if kind := self._kinds.get(row.action):
                self._check_state(kind, row)
            elif row.action == "order":
                self._check_workflow(row)
            if row.parent and (parent := self._world.witness.rows[row.parent]).action == "order":
                self._check_one_path(parent)
            if before is None and row.parent:
                self._check_child(row)

    def _record(self, before: Row | None, row: Row) -> None:
        world, story, kind = self._world, self._story(row), self._kinds.get(row.action)
        if before is None or before[4:8] != row[4:8]:
            about = f"v{row.version}, attempt {row.attempt}{', live' * row.live}"
            world.note(f"on disk: {row} is {row.state} ({about}) {row.reason or ''}")
        if before is None or before.state != row.state:
            story.states.append(row.state)
            world.counts[row.state] += 1
            if world.scenario.hooks and row.state in HOOKED and (kind or row.action == "order"):
                self._hooks_owed.add((row.id, row.state))
        if before is None or before.args != row.args:
            story.arguments.append(row.args)
        story.begun_at.setdefault(row.attempt, world.scheduler.now)
        if row.fact("entered"):
            story.entered.add(row.attempt)
        if row.state in FINISHED or (row.state == "in_doubt" and kind and kind.ignore_doubt):
            self._has_settled.add(row.id)

    def _retries(self, row: Row) -> int:
        """How often a person has ordered it tried again: itself, its workflow or a step of that."""
        rows = self._world.witness.rows
        while row.parent and not row.action.startswith("semel.revert"):
            row = rows[row.parent]
        family = [row]
        for member in family:
            family += self._world.witness.children(member).values()
        if row.action == UNDOING:  # which goes on when any undo that it waits for is retried
            family = [other for other in rows.values() if other.action.startswith(UNDOING)]
        return sum(self._story(each).count("retry", "force", "correct") for each in family)

    def _was_corrected(self, row: Row) -> bool:
        """Itself, or a workflow above it that then passed it other arguments."""
        parent = self._world.witness.rows.get(row.parent or "")
        return bool(self._story(row).count("correct") or (parent and self._was_corrected(parent)))

    def _check_step(self, before: Row, row: Row) -> None:
        step = f"{row} went from {before.state} to {row.state}"
        if before.state == "succeeded" and (row.state, row.result) != (before.state, before.result):
            self._fail(SAME_ANSWER, f"{step}, and from {before.result} to {row.result}")
        if row.version < before.version + (row.state != before.state):
            self._fail("versions", f"{step}, and its version did not rise")
        if row.args != before.args and not self._was_corrected(row):
            self._fail(SAME_ANSWER, f"the arguments of {row} changed, and nobody corrected them")
        if before.state in DID_NOT_HAPPEN and row.state != before.state:
            if row.state == "succeeded" and not row.conflict:
                self._fail(SAME_ANSWER, f"{step}, and no conflict is reported")
            if row.state != "succeeded" and not self._retries(row):
                if not row.action.startswith("semel.revert"):
                    self._fail(SAME_ANSWER, f"{step}, and nobody retried it")
        if before.fact("stop") == "cancelled":
            entered = row.fact("entered") and not before.fact("entered")
            if row.attempt > before.attempt or entered or row.fact("stop") != "cancelled":
                self._fail("a cancel is final", f"{step} after it was cancelled")

    def _check_begin(self, before: Row | None, row: Row, was_paused: list[str]) -> None:
        world, story, kind = self._world, self._story(row), self._kinds.get(row.action)
        assert row.began_at is not None
        if row.action in was_paused:
            self._fail("pauses", f"{row} began while its action was paused")
        if row.lane:
            self._check_lane(row)
        if kind is None:
            return
        if kind.approval and ("approve", row.args) not in [(o.what, o.args) for o in story.orders]:
            self._fail("approval", f"{row} began, and nobody had approved these arguments")
        if not self._retries(row):
            self._check_timing(row, world.people.options_of(row))
        unknown = [t for t in story.tries if t.sent and not t.did_nothing]
        if len(unknown) >= kind.max_attempts * (1 + self._retries(row)):
            self._fail(AT_MOST_ONCE, f"{row} began with no attempts left")
        same = [r for r in world.witness.rows.values() if r.action == row.action]
        if kind.concurrency and sum(r.state == "running" for r in same) > kind.concurrency:
            self._fail("concurrency", f"{row} began, past its action's concurrency")
        (starts := self._starts.setdefault(row.action, [])).append(row.began_at)
        if kind.rate and sum(at > row.began_at - 1 + _SLACK_SECONDS for at in starts) > kind.rate:
            self._fail("rate", f"{row} began, past its action's rate")

    def _check_timing(self, row: Row, options: dict[str, Any]) -> None:
        assert row.began_at is not None
        late_by = row.began_at - row.created_at - (options.get("delay") or 0)
        if late_by < -_SLACK_SECONDS:
            self._fail("delay", f"{row} began before its delay was over")
        if options.get("start_within") and late_by > options["start_within"] + _SLACK_SECONDS:
            self._fail("start_within", f"{row} began after its start_within")

    def _check_lane(self, row: Row) -> None:
        for other in self._world.witness.rows.values():
            if other.lane == row.lane and other.id != row.id:
                if other.state == "running":
                    self._fail("lane order", f"{row} began while {other} was running")
                # One that was settled and then retried has gone back into the queue.
                overtaken = other.seq < row.seq and other.id not in self._has_settled
                if overtaken and not self._story(other).count("force"):
                    self._fail("lane order", f"{row} began before {other}, which is {other.state}")

    def _check_state(self, kind: Kind, row: Row) -> None:
        story = self._story(row)
        if row.state == "succeeded":
            result = json.loads(row.result or '""').removesuffix(BY_HAND)
            if result not in [receipt for _, receipt in story.effects]:
                self._fail(NO_GUESSING, f"{row} succeeded with {row.result}: no receipt of its own")
        elif row.state in DID_NOT_HAPPEN:
            for attempt in story.undisputed_effects:
                self._fail(NO_GUESSING, f"{row} is {row.state}, and {attempt} took effect")
            for attempt in story.tries:
                if attempt.sent and not (attempt.did_nothing or attempt.cleared_by_check()):
                    if not story.ruled_out(attempt.number):
                        self._fail(NO_GUESSING, f"{row} is {row.state}, and {attempt} is unknown")

    def _check_workflow(self, row: Row) -> None:
        children = self._world.witness.children(row)
        if row.state == "in_doubt":
            self._fail("workflows", f"{row} is in doubt, and has no effect of its own")
        if row.state == "succeeded":
            results = [json.loads(c.result) for c in children.values() if c.result]
            if not all(part in "+".join(results) for part in json.loads(row.result).split("+")):
                self._fail("workflows", f"{row} succeeded with {row.result}; children: {results}")
        if row.state == "failed" and row.actor in (
            None,
            *PEOPLE,
        ):  # a plan's step may also run out of budget
            if not any(child.id in self._has_settled for child in children.values()):
                self._fail("workflows", f"{row} failed, and no child of it had")

    def _check_one_path(self, row: Row) -> None:
        children = self._world.witness.children(row)
        if "fallback" in children and children["first"].state in ("pending", "running"):
            if not self._story(children["first"]).count("force"):
                self._fail("workflows", f"{row} retries a child that it had moved past")

    def _check_child(self, row: Row) -> None:
        witness = self._world.witness
        parent = witness.rows[row.parent or ""]
        if parent.action != "order":
            return
        if parent.fact("stop") == "cancelled":
            self._fail("a cancel is final", f"{parent} was cancelled, and then accepted {row}")
        needed = {"second": "succeeded", "fallback": "failed"}.get(row.key.rpartition("/")[2])
        if needed and needed not in self._story(witness.children(parent)["first"]).states:
            self._fail("workflows", f"{row} was accepted before the first child had {needed}")
        if needed == "failed" and (first := witness.children(parent)["first"]).state != needed:
            self._fail("workflows", f"{row} was accepted, though {first} is now {first.state}")

    def unsettled(self) -> Iterator[str]:
        """Everything that must come to rest once the faults have stopped."""
        for row in self._world.witness.rows.values():
            if row.state not in FINISHED or row.live:
                yield f"{row} is {row.state}{', live' * row.live} ({row.reason})"
        for story in self._world.stories.values():
            if story.may_yet_act:
                yield f"a handler or a request of {story} is still under way"

    def close(self) -> None:
        world = self._world
        for command, state in sorted(self._hooks_owed - world.judge.hooks_run):
            hooks = [r for r in world.witness.rows.values() if r.key.startswith(f"{command}/")]
            if all(hook.state == "succeeded" for hook in hooks):
                self._fail("hooks", f"no hook heard that {world.witness.rows[command]} was {state}")
        for command, events in world.witness.history().items():
            row = world.witness.rows[command]
            told = events.count("began"), "happened" in events
            if told != (row.attempt, row.state == "succeeded"):
                self._fail(
                    "history", f"{row} is {row.state} after {row.attempt} attempts: {events}"
                )
        for row in world.witness.rows.values():
            acted = [attempt.number for attempt in self._story(row).undisputed_effects]
            by_order = acted and self._story(row).ordered_again(min(acted), max(acted))
            if len(acted) > 1 and not (by_order or row.fact("resent")):
                self._fail(AT_MOST_ONCE, f"{row} acted in attempts {acted}, and does not say so")
            for attempt in self._story(row).tries:
                if attempt.returned and attempt.process.alive and row.state != "succeeded":
                    self._fail(NOTHING_LOST, f"{attempt} returned, and the command is {row.state}")
