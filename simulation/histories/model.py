"""What the users have asked for, and the rules that hold the target and the answers to it."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import semel
from simulation.histories.program import ACTIONS, REVIEWED_OVER
from simulation.histories.target import Args
from simulation.histories.undoing import lineage

if TYPE_CHECKING:
    from simulation.histories.history import History

NOT_HAPPENED = ("failed", "cancelled")
FINISHED = ("succeeded", *NOT_HAPPENED)
_BEGUN = ("running", "in_doubt")  # its handler may be about to start

Commands = dict[str, semel.Command]  # by work


@dataclass
class Work:
    """What the ledger has been told about one piece of work. A restore takes this back too."""

    role: str
    allowed: set[Args]  # what it may act with; several while a change may or may not have arrived
    ever_given: set[Args]
    accepted: bool = False
    last_asked: Args | None = None  # by its parent, which knows of no correction by hand
    asked_for: bool = False  # by a pass, since an ancestor was last corrected
    cancelled: bool = False  # it, or an ancestor
    under_way: int | None = None  # the attempt that the cancel came too late for
    may_change: bool = False  # an ancestor was corrected, so a pass may bring other arguments
    dormant_since: str | None = None  # the corrected ancestor, until a pass asks for it again
    moved_past: bool = False  # its parent's fallback or refund has started
    retried_by_hand: bool = False  # with force
    approvers: dict[Args | None, set[str]] = field(default_factory=dict)
    to_review: set[Args] = field(default_factory=set)  # given by hand, below a review
    needed_by: set[str] = field(default_factory=set)


def ancestors(work: str) -> Iterator[str]:
    while work := work.rpartition("/")[0]:
        yield work


class Model:
    def __init__(self, history: History) -> None:
        self._history = history
        self._fail = history.fail
        self.works: dict[str, Work] = {}
        self.by_key: dict[tuple[str, str], str] = {}
        self.stands_in_for: dict[str, str] = {}
        self.repeats_allowed: Counter[str] = Counter()
        self._repeats_on_retry: Counter[str] = Counter()  # if a person retries it after a restore
        self.forgotten: set[str] = set()  # the ledger has lost what it knew, as documented

    def _below(self, work: str) -> Iterator[tuple[str, Work]]:
        return ((name, it) for name, it in self.works.items() if name.startswith(f"{work}/"))

    # What callers and workflows do.

    def given(self, role: str, key: str, work: str, args: Args) -> None:
        self.by_key[role, key] = work
        if work not in self.works:
            above = [self.works[name] for name in ancestors(work) if name in self.works]
            self.works[work] = Work(role, {args}, {args}, cancelled=any(a.cancelled for a in above))

    def accepted(self, work: str) -> None:
        if work in self.works:
            self.works[work].accepted = True

    def asked(self, parent: str, its: Args, role: str, key: str, work: str, args: Args) -> None:
        self.given(role, key, work, args)
        it = self.works[work]
        if parent not in self.works or its not in self.works[parent].allowed:
            return  # a pass from before a correction
        it.ever_given.add(args)
        if it.dormant_since is not None:
            if args == it.last_asked or args in it.allowed:
                for _, below in self._below(work):
                    below.dormant_since = None
            if args != it.last_asked:
                it.allowed = {args}
        elif args != it.last_asked or not it.accepted:
            it.allowed.add(args)
        it.last_asked, it.asked_for, it.dormant_since = args, True, None

    def met_a_conflict(self, work: str) -> None:
        if work in self.works and len(self.works[work].ever_given) == 1:
            self._fail("same key, same answer", f"{work} is refused as a conflict")

    def got_result(self, parent: str, work: str) -> None:
        if work in self.works:
            self.works[work].needed_by.add(parent)

    def found_no_result(self, parent: str, work: str) -> None:
        if work.startswith(f"{parent}/"):
            self._fail("a workflow keeps its steps", f"{parent} is denied the result of {work}")

    # What people decide. `before` is how the ledger stood.

    def retried(self, work: str, shown: Args | None, *, forced: bool = False) -> None:
        it = self.works[work]
        for name in (work, *ancestors(work)):
            if forced and name in self.works:
                self.works[name].retried_by_hand = True
        for name in list(self._repeats_on_retry):
            # The workflows that it failed are retried with it, and ask for their other steps.
            related = work.partition("/")[0] == name.partition("/")[0]
            if related or "shared" in (name[:6], work[:6]):
                self.repeats_allowed[name] += self._repeats_on_retry.pop(name)
        if shown in it.ever_given and it.may_change:
            it.allowed = {shown}
        it.dormant_since = None
        for _, below in self._below(work):
            if below.dormant_since in ancestors(work):
                below.dormant_since, below.allowed = None, set(below.ever_given)

    def corrected(self, work: str, args: Args, before: Commands) -> None:
        self.retried(work, None)
        it = self.works[work]
        it.allowed = {args}
        it.ever_given.add(args)
        if any(self.works[name].role == "review" for name, _ in lineage(before[work], before)):
            it.to_review |= {args} if it.role != "review" else set()
        for name, command in before.items():  # a shared step belongs to the first that asked
            if name.startswith("shared") and work in dict(lineage(command, before)):
                self.works[name].may_change = True
        for name, below in self._below(work):
            below.may_change, below.asked_for = True, False
            if name in before and before[name].state in NOT_HAPPENED:
                below.dormant_since = work

    def cancelled(self, work: str, after: Commands) -> None:
        family = {work, *(name for name, _ in self._below(work))}
        ids = {after[name].id for name in family if name in after}
        family |= {name for name, command in after.items() if command.parent in ids}
        for name in family:
            it = self.works[name]
            if not it.cancelled and name in after and after[name].state in _BEGUN:
                it.under_way = after[name].attempts[-1].number
            it.cancelled = True

    # What is done to the ledger.

    def backup(self) -> dict[str, Work]:
        return copy.deepcopy(self.works)

    def restore(self, works: dict[str, Work], then: Commands, at: float) -> None:
        """Work is safe if the copy has it as unfinished, or has such a workflow to ask for it."""
        for work in self.works:
            nearest = next((then[name] for name in (work, *ancestors(work)) if name in then), None)
            effects = self._history.target.effects[work]
            since = self._history.target.on_the_way[work] + sum(e.at >= at for e in effects)
            if since and (nearest is None or nearest.state in FINISHED):
                self.forgotten.add(work)
                allowance = self.repeats_allowed if nearest is None else self._repeats_on_retry
                allowance[work] += since
        self.works = copy.deepcopy(works)

    def forget(self, work: str) -> None:
        del self.works[work]
        self.forgotten.add(work)
        self.repeats_allowed[work] = len(self._history.target.effects[work])

    # The rules.

    def starts(self, role: str, work: str, args: Args, attempt: int) -> None:
        it = self.works.get(work)
        if it is None:
            return self._fail("only accepted work acts", f"{work} starts")
        it.accepted = True
        if role != it.role:
            self._fail("work has its own handler", f"{work} is given to the handler of {role}")
        if args not in it.allowed:
            self._fail("the last arguments", f"{work} starts with {args}, not {sorted(it.allowed)}")
        if args in it.to_review or (role == "review" and args.cents > REVIEWED_OVER):
            if len(approvers := it.approvers.get(args, set())) < 2:
                self._fail("approval", f"{work} starts with {args}, approved by {approvers}")
        if it.dormant_since is not None:
            why = f"{it.dormant_since} was corrected and no pass has asked for it"
            self._fail("the last arguments", f"{work} starts, though {why}")
        if role in ACTIONS and it.cancelled and attempt != it.under_way:
            self._fail("nothing after a cancel", f"{work} starts")
        if it.moved_past and not it.retried_by_hand:
            self._fail("one path through a workflow", f"{work} starts after its fallback or refund")
        if (failed := self.stands_in_for.get(work)) in self.works:
            self.works[failed].moved_past = True

    def acted(self, work: str) -> None:
        if len(self._history.target.effects[work]) > 1 + self.repeats_allowed[work]:
            self._fail("at most once", f"{work} has acted again")

    def audit(self, commands: Commands, accepted: set[str]) -> None:
        for work, it in self.works.items():
            command = commands.get(work)
            if command is None:
                if work in accepted:
                    self._fail("nothing is lost", f"{work} is not in the ledger")
                continue
            it.accepted = True
            if it.role not in ACTIONS:
                continue
            receipts = [effect.receipt for effect in self._history.target.effects[work]]
            if command.state in NOT_HAPPENED and receipts and work not in self.forgotten:
                self._fail("no guessing", f"{work} is {command.state}, but it has acted")
            if command.state == "succeeded" and (
                not receipts or command.result not in (None, *receipts)
            ):
                self._fail("no guessing", f"{work} has {command.result!r}; the target, {receipts}")

    def audit_the_end(self, commands: Commands) -> None:
        for work, command in commands.items():
            it, parent = self.works[work], commands.get(work.rpartition("/")[0])
            wanted = it.asked_for and parent is not None and parent.state == "succeeded"
            called_off = it.cancelled or any(line.event == "undoing" for line in command.history)
            if command.state == "cancelled" and not called_off and (wanted or not it.may_change):
                self._fail("nothing is lost", f"{work} is cancelled, and nobody cancelled it")

    def audit_pruning(self, before: Commands, after: Commands) -> None:
        for work, command in before.items():
            if command.result is None or (work in after and after[work].result is not None):
                continue
            for parent in sorted(self.works[work].needed_by & after.keys()):
                if after[parent].state not in FINISHED:
                    self._fail("a workflow keeps its steps", f"{parent} still needs {work}")
