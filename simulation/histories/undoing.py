"""The undos of the user's program, and the rules that hold them to the target's books."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import semel
from simulation.histories.target import LATEST_SECONDS, Args

if TYPE_CHECKING:
    from simulation.histories.history import History
    from simulation.histories.model import Commands

UNDOING = "semel.undo"
UNDONE_ROLES = ("pay", "ship")  # the first one's undo has a check
SALE = "sale"  # the workflow that is declared with undo=True
_FINISHED = ("succeeded", "failed", "cancelled")


def label(work: str) -> str:
    """What the target is told, so that a second undo shows whatever its key or token."""
    return f"the undo of {work}"


def lineage(command: semel.Command, commands: Commands) -> Iterator[tuple[str, semel.Command]]:
    """It and the workflows above it, as far as the ledger still has them."""
    by_id = {each.id: (work, each) for work, each in commands.items()}
    found = by_id.get(command.id)
    while found is not None:
        yield found
        found = by_id.get(found[1].parent or "")


class Undoing:
    def __init__(self, history: History) -> None:
        self._history = history
        self._fail = history.fail
        self.commands: list[semel.Command] = []  # undos and undoings, as last listed
        self._repeats_allowed: Counter[str] = Counter()

    def declare(self, role: str, action: semel.Action[..., Any]) -> None:
        history = self._history

        @action.undo(timeout=10, max_attempts=3)
        async def undo(ctx: semel.Context, command: semel.Command) -> str:
            await history.between_decisions()
            work = self._starts(command)
            return await history.target.call(UNDOING, label(work), Args(0, "USD"), ctx.token)

        async def check(ctx: semel.Context, command: semel.Command) -> Any:
            return history.target.look_up(label(command.args["work"]), ctx.token)

        if role == UNDONE_ROLES[0]:
            undo.check(trust_absence_after=LATEST_SECONDS + 1)(check)

    def _starts(self, command: semel.Command) -> str:
        work = command.args["work"]
        receipts = [effect.receipt for effect in self._history.target.effects[work]]
        if command.result not in receipts:
            self._fail("only what happened is undone", f"{work}, with {command.result!r}")
        return work

    def acted(self, undo: str) -> None:
        history, work = self._history, undo.removeprefix(label(""))
        history.counts["undos"] += 1
        allowed = max(1, len(history.target.effects[work])) + self._repeats_allowed[work]
        if len(history.target.effects[undo]) > allowed:
            self._fail("undone at most once", f"{work} is undone again")

    def restore(self, then: Commands, undos_then: list[semel.Command], at: float) -> None:
        """An undo is safe if the copy has it, or a workflow above its command, as unfinished."""
        target = self._history.target
        unfinished = {undo.id for undo in undos_then if undo.state not in _FINISHED}
        for work in list(target.effects):
            undo = label(work)
            since = target.on_the_way[undo] + sum(e.at >= at for e in target.effects.get(undo, ()))
            if since and not (work in then and self._is_safe(then[work], then, unfinished)):
                self._repeats_allowed[work] += since

    def _is_safe(self, command: semel.Command, then: Commands, unfinished: set[str]) -> bool:
        if command.undo is not None:
            return command.undo in unfinished
        return any(each.state not in _FINISHED for _, each in lineage(command, then))

    def forget(self, work: str) -> None:
        self._repeats_allowed[work] += len(self._history.target.effects.get(label(work), ()))

    def audit_the_end(self, commands: Commands) -> None:
        model, undos = self._history.model, {undo.id: undo for undo in self.commands}
        for work, command in commands.items():
            if model.works[work].role not in UNDONE_ROLES or command.state != "succeeded":
                continue
            above = list(lineage(command, commands))[1:]
            lost = [
                name
                for name, workflow in above
                if model.works[name].role == SALE and _has_come_to_nothing(workflow)
            ]
            undo = undos.get(command.undo or "")
            if lost and command.undo is None and not work.startswith("shared"):
                self._fail("all is undone", f"{work} stands, though {lost[0]} came to nothing")
            if undo and "pruned" in (undo.reason or "") and undo.state == "failed":
                self._fail("an undo keeps its command", f"{work}: {undo.reason}")
            if undo and undo.state == "succeeded" and not self._history.target.effects[label(work)]:
                self._fail("no guessing", f"{label(work)} succeeded, and has not acted")


def _has_come_to_nothing(workflow: semel.Command) -> bool:
    """A workflow that a correction has only stopped is not undone."""
    cancelled = any(line.event == "cancelled" for line in workflow.history)
    return workflow.state == "failed" or (workflow.state == "cancelled" and cancelled)
