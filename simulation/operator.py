"""The operator, who meddles during the storm and afterwards does only what needs a person.

Each decision is made from the ledger as it stood a moment before, as from a page left open.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

import semel
from semel.core.decisions import Signature
from semel.operations import cancelling
from simulation.itinerary import JOURNEY
from simulation.node import Node
from simulation.scenario import PEOPLE, PLAN, UNDO
from simulation.truth import BY_HAND, Order, Story
from simulation.witness import DID_NOT_HAPPEN, FINISHED, Row, RunRow

if TYPE_CHECKING:
    from simulation.world import World

Decision = Callable[[semel.App], Awaitable[Any]]


class Operator:
    def __init__(self, world: World) -> None:
        self._world = world
        self._chance = world.chance
        self._witness = world.witness
        self._kinds = world.scenario.kinds
        self._ours = (*self._kinds, "order", JOURNEY)

    def _decide(
        self, name: str, decision: Decision, story: Story | None = None, order: Order | None = None
    ) -> None:
        world = self._world

        async def send(node: Node) -> None:
            world.note(f"operator: {name}", node.process)
            if story and order:
                story.orders.append(order)
            with contextlib.suppress(semel.Unavailable, semel.ShuttingDown):  # it may have counted
                try:
                    await decision(node.app)
                    world.counts["decisions"] += 1
                except (semel.Stale, semel.InvalidInput) as refusal:
                    world.note(f"operator: {name} is refused: {refusal}")
                    if story and order:
                        story.orders.remove(order)
            if story and order:
                row = self._witness.by_key[story.action, story.key]
                order.latest = min(order.latest, row.attempt)

        def start() -> None:
            if (node := world.open_node()) is not None:
                node.spawn(lambda: send(node))

        world.scheduler.after(self._chance.choice((0, 0, 0.05, 0.5)) * world.faults.storm, start)

    def _order(
        self, what: str, row: Row, decision: Decision, *, versioned: bool = True, **more: Any
    ) -> None:
        order = Order(what, row.args, row.attempt, row.attempt if versioned else math.inf, **more)

        async def send(app: semel.App) -> None:
            stale = versioned and self._witness.rows[row.id].version != row.version
            await decision(app)
            if stale:
                self._world.fail("versions", f"{what} {row} was taken, though its version was old")

        self._decide(f"{what} {row}", send, self._world.story(row.action, row.key), order)

    def _resolve(self, row: Row, *, carelessly: bool = False) -> None:
        story = self._world.story(row.action, row.key)
        if story.effects and not carelessly:
            happened = semel.Happened(story.effects[-1][1] + BY_HAND)
            self._order("happened", row, lambda a: a.resolve(row.id, happened, version=row.version))
        elif carelessly or not story.may_yet_act:
            absent = semel.DidNotHappen()
            again = self._world.faults.storm and self._chance.random() < 0.4
            self._order(
                "absent",
                row,
                lambda app: app.resolve(row.id, absent, version=row.version, retry=again),
                retries=again,
            )

    def _approve(self, row: Row) -> None:
        who = self._chance.choice((None, *PEOPLE))
        if not self._world.faults.storm:  # any of them may have corrected it
            who = f"deputy {next(self._world.scheduler.serials)}"
        self._order(
            "approve", row, lambda app: app.approve(row.id, actor=who, version=row.version), who=who
        )

    def _correct(self, row: Row) -> None:
        who, amount = self._chance.choice(PEOPLE), 10 + next(self._world.scheduler.serials)
        self._order(
            "correct",
            row,
            lambda app: app.retry(row.id, args={"amount": amount}, actor=who),
            versioned=False,
            who=who,
            amount=amount,
        )

    # During the storm.

    def meddle(self) -> None:
        world, pick = self._world, self._chance.choice
        if not world.faults.storm or not world.scenario.decisions_a_second:
            return
        pause = self._chance.expovariate(world.scenario.decisions_a_second)
        world.scheduler.after(pause, self.meddle)
        ours = [r for r in self._witness.rows.values() if r.action in self._ours]
        open_rows = [row for row in ours if row.state != "succeeded"]
        luck = self._chance.random()
        if luck < 0.04:
            name = pick(list(self._kinds))
            method = "resume" if name in self._witness.paused else "pause"
            self._decide(f"{method} {name}", lambda app: getattr(app, method)(name))
        elif luck < 0.3 and self._witness.runs:
            self._meddle_with_run(pick(list(self._witness.runs.values())))
        elif ours and world.scenario.undos and luck > 0.85:
            row = pick(ours)
            self._order("undo", row, lambda app: app.undo(row.id), versioned=False)
        elif ours:
            self._meddle_with(pick(open_rows if open_rows and luck < 0.95 else ours))

    def see_change(self, row: Row) -> None:
        """Races are just after a change, so that is when many decisions are made."""
        world = self._world
        if world.faults.storm and row.state != "succeeded" and row.action in self._ours:
            if self._chance.random() < world.scenario.pouncing:
                is_fallback = row.key.endswith("/fallback") and not row.action.startswith(UNDO)
                if is_fallback and self._chance.random() < 0.5:
                    row = self._witness.children(self._witness.rows[row.parent or ""])["first"]
                world.scheduler.after(self._chance.uniform(0, 0.03), lambda: self._meddle_with(row))
            elif row.state == "running" and self._chance.random() < world.scenario.interrupting:
                world.scheduler.after(self._chance.uniform(0, 0.05), lambda: self._interrupt(row))

    def reconcile(self) -> None:
        self._decide("reconcile", lambda app: app.reconcile())

    def _meddle_with(self, row: Row) -> None:
        likely = {
            "in_doubt": ("resolve", "resolve", "resolve", "force"),
            "held": ("approve",) * 8 + ("correct",),
            "failed": ("retry", "retry", "retry", "correct", "correct", "force"),
            "cancelled": ("retry",),
        }.get(row.state, ("watch",) * 5 + ("cancel", "interrupt", "interrupt"))
        anything = ("resolve", "force", "retry", "correct", "approve", "cancel", "cancel")
        what = self._chance.choice(likely if self._chance.random() < 0.65 else anything)
        if row.parent and self._world.scenario.order_people and self._chance.random() < 0.4:
            what = "correct"
        if what == "resolve":
            self._resolve(row, carelessly=self._world.faults.strikes("wrong verdict"))
        elif what == "approve":
            self._approve(row)
        elif what == "cancel":
            self._decide(f"cancel {row}", lambda app: app.cancel(row.id))
        elif what == "interrupt":
            self._interrupt(row)
        elif what == "force":
            self._order(what, row, lambda app: app.retry(row.id, force=True, version=row.version))
        elif what == "retry":
            self._order(what, row, lambda app: app.retry(row.id), versioned=False)
        elif what == "correct" and (row.parent is None or not self._world.scenario.plan):
            self._correct(row)

    def _interrupt(self, row: Row) -> None:
        named = self._chance.choice((None, max(row.attempt - 1, 1), max(row.attempt, 1)))

        async def interrupt(app: semel.App) -> None:
            latest, engine = self._witness.rows[row.id].attempt, await app._binding.ready()
            _, stopping = await cancelling.cancel(
                engine, row.id, Signature(), interrupt=True, attempt=named
            )
            if named is not None and named < latest:
                self._world.fail("interrupts", f"{row} took an interrupt for attempt {named}")
            if row.id not in stopping.running:
                self._world.judge.told_stopped(self._world.story(row.action, row.key), latest)

        self._decide(f"interrupt {row}", interrupt)

    def _meddle_with_run(self, run: RunRow) -> None:
        pick = self._chance.choice
        what = pick(("pause", "resume", "resume", "cancel", "skip", "retry", "force", "reconcile"))
        if what == "reconcile":
            self.reconcile()
        elif what in ("pause", "resume", "cancel"):
            self._control(run, what)
        elif run.open_steps:
            step, command = pick(list(run.open_steps.items()))
            if what == "skip" or command is None:
                self._control(run, "skip" if what == "skip" else "retry", step)
                return
            self._order(
                what,
                self._witness.rows[command],
                lambda app: app.plans.control(run.id, "retry", step=step, force=what == "force"),
                versioned=False,
            )

    def _control(self, run: RunRow, control: Any, step: str | None = None) -> None:
        name = f"{control} {step or 'all'} of the run {run.id}"
        self._decide(name, lambda app: app.plans.control(run.id, control, step=step))

    def hold(self, schedule: str, held: bool) -> None:
        name = f"{'hold' if held else 'release'} {schedule}"
        self._decide(name, lambda app: app.hold_schedule(schedule, held))

    # Afterwards.

    def tidy_up(self) -> None:
        """It never touches what semel must settle by itself, such as a doubt that has a check."""
        witness = self._witness
        for name in witness.paused:
            self._decide(f"resume {name}", lambda app, name=name: app.resume(name))
        for row in witness.rows.values():
            kind = self._kinds.get(row.action)
            if row.state == "held":
                self._approve(row)
            elif row.state == "in_doubt" and not (kind and kind.trust is not None):
                self._resolve(row)
        for run in witness.runs.values():
            self._tidy_run(run)
        if self._world.scenario.scheduled and any("@" in r.key for r in self._unfinished()):
            self._decide("hold the schedule", lambda app: app.plans.hold(PLAN))

    def _unfinished(self) -> list[Row]:
        return [row for row in self._witness.rows.values() if row.state not in FINISHED]

    def _tidy_run(self, run: RunRow) -> None:
        rows = self._witness.rows
        if run.paused and run.state == "paused":
            self._control(run, "resume")
        elif run.state == "paused":
            for step, command in run.open_steps.items():
                if command is None or rows[command].state in DID_NOT_HAPPEN:
                    self._control(run, "skip", step)
        for left in self._witness.resources.values():
            if run.teardown == "stuck" and (left.run, left.state) == (run.id, "in_force"):
                self._decide(f"revert {left.ref}", lambda app, left=left: app.plans.revert(left.id))
