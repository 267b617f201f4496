"""Holds undos, repairs and approvals against the target's books and what people really ordered."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING

import semel
from simulation.scenario import LARGE, UNDO, UNDOING
from simulation.truth import BY_HAND, Story
from simulation.witness import DID_NOT_HAPPEN, FINISHED, Row

if TYPE_CHECKING:
    from simulation.auditor import Change
    from simulation.world import World


class UndoAuditor:
    def __init__(self, world: World) -> None:
        self._world = world
        self._fail = world.fail
        self._scenario = world.scenario
        self._commits = 0
        self._succeeded_in: dict[str, int] = {}  # the number of the commit, by command
        self._has_rested: set[str] = set()  # it has been finished or in doubt
        self._undo_of: dict[str, str] = {}
        self._final: set[str] = set()  # an undoing of it has been accepted

    def _story(self, row: Row) -> Story:
        return self._world.story(row.action, row.key)

    def _subject(self, undo: Row) -> Row:
        return self._world.witness.rows[json.loads(undo.args.partition("\n")[0])["command"]]

    def _above(self, row: Row) -> Iterator[Row]:
        while row.parent:
            yield (row := self._world.witness.rows[row.parent])

    def _below(self, root: Row) -> list[Row]:
        rows = self._world.witness.rows.values()
        return [row for row in rows if any(above.id == root.id for above in self._above(row))]

    def commit(self, changes: list[Change]) -> None:
        self._commits += 1
        for _, row in changes:
            if row.state == "succeeded":
                self._succeeded_in.setdefault(row.id, self._commits)
            if row.state in (*FINISHED, "in_doubt"):
                self._has_rested.add(row.id)
        for before, row in changes:
            if row.attempt > (before.attempt if before else 0):
                self._check_approval(row)
                self._check_begin(row)
            if before is None and row.action.startswith(UNDO):
                self._check_new_undo(row)
            if before is not None and before.state in DID_NOT_HAPPEN:
                self._check_retry(row)
        for before, row in changes:
            if before is None and row.action == UNDOING:
                self._final.add(self._subject(row).id)
                self._world.counts["undoings"] += 1

    # Approvals.

    def _check_approval(self, row: Row) -> None:
        if row.action != "order" and row.action not in self._scenario.kinds:
            return
        story, amount = self._story(row), json.loads(row.args).get("amount", 0)
        corrections = [o for o in story.orders if o.what == "correct" and o.amount == amount]
        kind = self._scenario.kinds.get(row.action)
        own = kind.people if kind else self._scenario.order_people
        people = own if amount >= LARGE else 0
        if corrections and any(above.action == "order" for above in self._above(row)):
            people = max(people, self._scenario.order_people)
        approvers = {o.who for o in story.orders if (o.what, o.args) == ("approve", row.args)}
        approvers -= {None, row.actor, *(order.who for order in corrections)}
        if len(approvers) < people:
            self._fail("approval", f"{row} began with {amount}, approved by {sorted(approvers)}")
        self._world.counts["approved starts"] += people > 0

    # Repairs.

    def _check_retry(self, row: Row) -> None:
        if row.state in FINISHED:
            return
        if self._final & {each.id for each in (row, *self._above(row))}:
            self._fail("undoing is final", f"{row} was retried after its undoing had begun")
        parent = self._world.witness.rows.get(row.parent or "")
        if parent and parent.action == "order" and (parent.reason or "").startswith(f"{row}:"):
            forced = any(self._story(each).count("force") for each in (row, *self._below(row)))
            if parent.state == "failed" and not forced:
                self._fail("repairs", f"{row} was retried, and {parent} stays failed by it")

    # Undoing.

    def _check_new_undo(self, undo: Row) -> None:
        subject = self._subject(undo)
        if self._undo_of.setdefault(subject.id, undo.id) != undo.id:
            self._fail("undone at most once", f"{subject} has a second undo")
        if not self._story(subject).effects:
            self._fail("only what happened is undone", f"{subject} has an undo, and no effect")
        root = self._subject(self._world.witness.rows[undo.parent or ""])
        for step in self._below(root):
            kind = self._scenario.kinds.get(step.action)
            ignored = step.state == "in_doubt" and kind and kind.ignore_doubt
            if step.state not in FINISHED and not ignored:
                self._fail("undoing waits", f"{undo} was accepted while {step} is {step.state}")

    def _check_begin(self, row: Row) -> None:
        if self._final & {each.id for each in (row, *self._above(row))}:
            self._fail("undoing is final", f"{row} began after its undoing had")
        if not row.action.startswith(UNDO) or row.attempt > 1:
            return
        siblings = [r for r in self._world.witness.rows.values() if r.parent == row.parent]
        if any(self._story(undo).count("retry", "force") for undo in siblings):
            return  # a person may have let one out of its turn
        for other in siblings:
            newer = [self._succeeded_in[self._subject(undo).id] for undo in (other, row)]
            if newer[0] > newer[1] and other.id not in self._has_rested:
                self._fail("newest first", f"{row} began before {other}")

    def undo_started(self, command: semel.Command) -> None:
        """At the target: it happened, it is the effect that is named, and its time has come."""
        row = self._world.witness.rows[command.id]
        receipts = [receipt for _, receipt in self._story(row).effects]
        if str(command.result).removesuffix(BY_HAND) not in receipts:
            self._fail("only what happened is undone", f"{row} is undone; the target: {receipts}")
        family = [row, *self._above(row)]
        ordered = any(self._story(each).count("undo") for each in family)
        if not ordered and not any(map(self._has_come_to_nothing, family)):
            self._fail("only what failed is undone", f"{row} is undone, and its workflow stands")
        self._world.counts["undos"] += 1

    def _has_come_to_nothing(self, row: Row) -> bool:
        cancelled = row.state == "cancelled" and row.fact("stop") == "cancelled"
        undoes = row.action == "order" and self._scenario.orders_undo
        return undoes and (cancelled or row.state == "failed")

    def close(self) -> None:
        rows = self._world.witness.rows
        for root in rows.values():
            if root.id in self._final or self._has_come_to_nothing(root):
                for step in (root, *self._below(root)):
                    has_undo = UNDO + step.action in self._scenario.kinds
                    if has_undo and step.state == "succeeded" and step.id not in self._undo_of:
                        self._fail("all is undone", f"{step} stands, and {root} is {root.state}")
        for undo in (rows[id] for id in self._undo_of.values()):
            if rows[undo.parent or ""].state == "succeeded" and undo.state != "succeeded":
                self._fail("all is undone", f"{undo} is {undo.state}, and its undoing succeeded")
