"""Holds runs to their budgets, and teardown to what the target really has up."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING

import semel
from simulation.auditor import Change
from simulation.judge import SAME_ANSWER
from simulation.truth import Try
from simulation.witness import DID_NOT_HAPPEN, ResourceRow, Row, RunRow

if TYPE_CHECKING:
    from simulation.world import World


class PlanAuditor:
    def __init__(self, world: World) -> None:
        self._world = world
        self._fail = world.fail
        self._cap = world.scenario.cap
        self._run_ids: dict[str, str] = {}
        self._asked: set[tuple[str, int]] = set()  # resources, each at a version

    def told_run(self, key: str, run: str) -> None:
        if self._run_ids.setdefault(key, run) != run or run not in self._world.witness.runs:
            self._fail(SAME_ANSWER, f"starting a run under {key!r} gave {run}")

    def asked_about(self, banners: list[semel.Resource]) -> None:
        known = self._world.witness.resources
        self._asked.update((b.id, known[b.id].version) for b in banners if b.id in known)

    def effect(self, attempt: Try) -> None:
        if not (attempt.actor or "").startswith("run:"):
            return
        acted = [s.undisputed_effects for s in self._world.stories.values()]
        spent = sum(tries[0].amount for tries in acted if tries and tries[0].actor == attempt.actor)
        if spent > self._cap:
            self._fail("budgets", f"{attempt} took its run to {spent}, past the cap of {self._cap}")

    def commit(
        self, changes: list[Change], runs: dict[str, RunRow], resources: dict[str, ResourceRow]
    ) -> None:
        """`runs` and `resources` are as they were before it."""
        witness = self._world.witness
        for before, row in changes:
            run = runs.get((row.actor or "").removeprefix("run:"))
            if run is not None and row.action in self._world.scenario.kinds:
                self._check_step(before, row, run)
            if before is None and run is not None and row.action.startswith("semel.revert"):
                self._check_revert(row, resources)
            if before and row.parent and row.action.startswith("semel.revert"):
                if (before.attempt, row.attempt) == (0, 1):
                    self._check_its_turn(row)
        for run in witness.runs.values():
            if run != runs.get(run.id):
                self._world.note(f"on disk: run {run.id} is {run.state}, teardown {run.teardown}")
                if run.teardown in ("reverting", "done"):
                    self._check_steps_have_stopped(run)
                if run.teardown == "done":
                    self._world.counts["teardowns"] += 1
                    self._check_nothing_left(run)
        for resource in witness.resources.values():
            # Only as it becomes so: a revert that was already on its way still raises its version.
            if resource.state == "orphaned" and resources[resource.id].state != "orphaned":
                self._world.counts["orphans"] += 1
                if resource.ref in self._world.target.banners:
                    self._fail("teardown", f"{resource.ref} is called orphaned, and is up")
                if (resource.id, resources[resource.id].version) not in self._asked:
                    self._fail("teardown", f"{resource.ref} is called orphaned on a stale answer")

    def _check_step(self, before: Row | None, row: Row, run: RunRow) -> None:
        if row.attempt > (before.attempt if before else 0) and run.teardown in (
            "reverting",
            "done",
        ):
            self._fail("teardown", f"{row} began when its run's teardown was {run.teardown}")
        world = self._world
        reserved = sum(
            json.loads(step.args)["amount"]
            for step in world.witness.rows.values()
            if step.actor == row.actor
            and step.action in world.scenario.kinds
            and step.state not in DID_NOT_HAPPEN
            and not world.story(step.action, step.key).count("absent")
        )
        if (parent := world.witness.rows[row.parent or ""]).action == "order":
            if len(world.witness.children(parent)) > json.loads(parent.args)["amount"]:
                self._fail("budgets", f"{parent} has more children than its cost pays for")
        if reserved > self._cap:
            self._fail("budgets", f"with {row}, {reserved} may be spent of {self._cap}")

    def _check_revert(self, revert: Row, resources: dict[str, ResourceRow]) -> None:
        witness = self._world.witness
        resource = resources[json.loads(revert.args)["resource"]]
        if resource.state != "in_force":
            self._fail("teardown", f"{resource.ref} is {resource.state}, and was sent to revert")
        if witness.rows[resource.command].state in DID_NOT_HAPPEN:
            self._fail("teardown", f"{resource.ref} was never put up, and was sent to revert")
        for other in witness.resources.values():
            newer = other.run == resource.run and other.ordinal > resource.ordinal
            if newer and other.state == "in_force" and other.revert_command is None:
                self._fail("teardown", f"{resource.ref} was reverted before the newer {other.ref}")

    def _check_its_turn(self, revert: Row) -> None:
        """A newer resource's revert has had its try, though it may have failed or be retried."""
        world, resources = self._world, self._world.witness.resources
        resource = resources.get(json.loads(revert.args)["resource"])
        for other in resources.values() if resource else ():
            newer = world.witness.rows.get(other.revert_command or "")
            if newer and other.run == resource.run and other.ordinal > resource.ordinal:
                if {*world.story(newer.action, newer.key).states} <= {"pending", "running"}:
                    if newer.parent == revert.parent:
                        self._fail("teardown", f"{revert} began before {newer} had ended")

    def _check_steps_have_stopped(self, run: RunRow) -> None:
        for story in self._world.stories.values():
            for attempt in story.tries:
                if attempt.actor == f"run:{run.id}" and attempt.known_alive:
                    self._fail("teardown", f"teardown has begun, and {attempt} is still running")

    def _check_nothing_left(self, run: RunRow) -> None:
        """Teardown waits for handlers, but not for a request that is still on its way."""
        for ref, (maker, straggled) in self._world.target.banners.items():
            if maker.actor == f"run:{run.id}" and not straggled:
                if not maker.story.ruled_out(maker.number):
                    self._fail("teardown", f"teardown is done, and {maker} has left {ref} up")

    def unsettled(self) -> Iterator[str]:
        for run in self._world.witness.runs.values():
            if run.teardown != "done":
                yield f"the run {run.id} is {run.state}, and its teardown is {run.teardown}"

    def close(self) -> None:
        for run in self._world.witness.runs.values():
            self._check_nothing_left(run)
