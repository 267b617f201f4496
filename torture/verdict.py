"""Compares three accounts of a run: the target's, the callers' and the ledger's."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, combinations
from typing import NamedTuple

from torture import timing, workload
from torture.calls import Answer
from torture.target import Book

DUPLICATE = "duplicates"
LOST = "lost commands"
FALSE_FAILURE = "false `failed` or `cancelled`"
FALSE_SUCCESS = "false `succeeded`"
LEFT_IN_DOUBT = "left in doubt despite a check, a token or a statement"
CHANGED_ANSWER = "answers that changed"
OUT_OF_ORDER = "effects out of order"
CONFLICT = "conflicts of evidence"
OVER_CAP = "caps passed"
MISCOUNTED = "budgets that miscounted"
UNDONE_TWICE = "effects undone twice"
WRONGLY_UNDONE = "undos of what did not happen, or was to stand"
NOT_UNDONE = "effects that no undo was tried for"
SIGNAL_MISCOUNTED = "signals that did not count once"
SHORT_SLEEP = "sleeps cut short"
MISJUDGED = "untruths that came of a statement"
KINDS = (
    *(DUPLICATE, LOST, FALSE_FAILURE, FALSE_SUCCESS),
    *(LEFT_IN_DOUBT, CHANGED_ANSWER, OUT_OF_ORDER, CONFLICT, OVER_CAP, MISCOUNTED),
    *(UNDONE_TWICE, WRONGLY_UNDONE, NOT_UNDONE, SIGNAL_MISCOUNTED, SHORT_SLEEP, MISJUDGED),
)

_FINISHED = ("succeeded", "failed", "cancelled")


class Entry(NamedTuple):
    """A command as the ledger has it at the end."""

    id: str
    action: str
    key: str
    state: str
    result: str | None = None
    lane: str | None = None
    parent: str | None = None
    conflict: bool = False
    code: str | None = None
    seconds: float = 0.0  # from its acceptance to its end

    @property
    def name(self) -> str:
        """At the target. In the ledger, an undo has the key of what it undoes."""
        is_undo = self.action.startswith(workload.UNDO_PREFIX)
        return workload.undo_key(self.key) if is_undo else self.key

    @property
    def acts(self) -> bool:
        """Whether it has an effect under its own name."""
        is_workflow = self.action in (*workload.WORKFLOWS, workload.UNDOING)
        return not (is_workflow or self.action.startswith("hook:"))

    @property
    def at_rest(self) -> bool:
        """Only an action with no check, token or statement may be left to a person."""
        return self.state in _FINISHED or (self.state, self.action) == ("in_doubt", "plain")


class Finding(NamedTuple):
    kind: str
    key: str
    detail: str


def judge(
    book: Book,
    told: Mapping[int, Iterable[Answer]],
    clashes: Iterable[tuple[int, Answer]],
    accepted_by: Mapping[int, int],
    ledger: Sequence[Entry],
) -> list[Finding]:
    """The middle three are the call source's. `ledger` is in the order of `app.list`."""
    by_key = {entry.name: entry for entry in ledger}
    return [
        *_of_effects(book, by_key),
        *(finding for entry in ledger for finding in _of_entry(entry, book)),
        *_of_answers(told, by_key),
        *(
            Finding(CHANGED_ANSWER, workload.key_of(number), f"other arguments got {answer}")
            for number, answer in clashes
            if answer.state != "refused"
        ),
        *_of_workflows(ledger, by_key, book),
        *_of_caps(book),
        *_of_lanes(accepted_by, by_key, book),
    ]


def _of_effects(book: Book, by_key: Mapping[str, Entry]) -> Iterator[Finding]:
    announced = {
        workload.hook_key(key)
        for key, entry in by_key.items()
        if (entry.action, entry.state) == ("hooked", "succeeded")
    }
    for key, effects in book.items():
        if len(effects) > 1:
            kind = UNDONE_TWICE if key.endswith(workload.undo_key("")) else DUPLICATE
            yield Finding(kind, key, f"the target acted {len(effects)} times")
        if key not in by_key and key not in announced:
            yield Finding(LOST, key, "the target acted, and the ledger knows no reason why")
    for key in announced - book.keys():
        yield Finding(LOST, key, "its hook never reached the target")


def _of_entry(entry: Entry, book: Book) -> Iterator[Finding]:
    key = entry.name
    if entry.conflict:
        yield Finding(CONFLICT, key, "late evidence contradicted the ledger")
    if not entry.at_rest:
        kind = LEFT_IN_DOUBT if entry.state == "in_doubt" else LOST
        yield Finding(kind, key, f"it is still {entry.state}")
    elif entry.acts:
        receipts = [effect.receipt for effect in book.get(key, ())]
        if entry.state in ("failed", "cancelled") and receipts:
            yield Finding(FALSE_FAILURE, key, f"it is {entry.state}, and the target acted")
        if entry.state == "succeeded" and entry.result not in receipts:
            yield Finding(FALSE_SUCCESS, key, f"{entry.result} is not among {receipts}")


def _of_answers(
    told: Mapping[int, Iterable[Answer]], by_key: Mapping[str, Entry]
) -> Iterator[Finding]:
    for number, answers in told.items():
        entry = by_key.get(key := workload.key_of(number))
        for answer in answers:
            # Under another id, it was forgotten and then accepted again from a repeat.
            if entry is None or answer.command not in (None, entry.id):
                yield Finding(LOST, key, f"a caller was told {answer}, and the ledger has {entry}")
            elif answer.state in _FINISHED:
                if (answer.state, answer.result) != (entry.state, entry.result):
                    yield Finding(CHANGED_ANSWER, key, f"a caller was told {answer}, not {entry}")


def _of_workflows(
    ledger: Sequence[Entry], by_key: Mapping[str, Entry], book: Book
) -> Iterator[Finding]:
    children = defaultdict(list)
    for entry in ledger:
        if entry.parent is not None and entry.acts:
            children[entry.parent].append(entry)
    for entry in ledger:
        if entry.action in ("pair", "order"):
            yield from _of_steps(entry, children[entry.id], book)
        if entry.action == "order":
            yield from _of_undos(entry, children[entry.id], by_key, book)
        if entry.action == "tally":
            yield from _of_signals(entry, children[entry.id], book)


def _of_steps(workflow: Entry, steps: Sequence[Entry], book: Book) -> Iterator[Finding]:
    key, states = workflow.key, [step.state for step in steps]
    acted = [book[step.key][0] for step in steps if step.key in book]
    if acted != sorted(acted):
        yield Finding(OUT_OF_ORDER, key, "its second child acted before its first")
    elif workflow.action == "order" and acted[1:] and acted[1].at - acted[0].at < timing.NAP:
        yield Finding(SHORT_SLEEP, key, f"its steps were {acted[1].at - acted[0].at:.3f} s apart")
    if workflow.state == "failed" and "failed" not in states:
        if workflow.code != workload.TURNED_DOWN:
            yield Finding(FALSE_FAILURE, key, f"its children are {states}")
    if workflow.state == "succeeded" and (
        states != ["succeeded"] * len(workload.CHILDREN)
        or workflow.result != " ".join(str(step.result) for step in steps)
    ):
        yield Finding(FALSE_SUCCESS, key, f"{workflow.result} came of {steps}")


def _of_undos(
    order: Entry, steps: Sequence[Entry], by_key: Mapping[str, Entry], book: Book
) -> Iterator[Finding]:
    """An undo may fail as any action may. Its own entry then says so, and is judged as any."""
    came_to_nothing = order.state in ("failed", "cancelled")
    for step in steps:
        name = workload.undo_key(step.key)
        done, undone = book.get(step.key), book.get(name)
        if undone and not (done and done[0].serial < undone[0].serial):
            yield Finding(WRONGLY_UNDONE, step.key, "it was undone, and had not happened")
        elif undone and not came_to_nothing:
            yield Finding(WRONGLY_UNDONE, step.key, f"it was undone, and {order.key} is not over")
        elif done and came_to_nothing and name not in by_key:
            yield Finding(NOT_UNDONE, step.key, f"it stands, and {order.key} is {order.state}")


def _of_signals(tally: Entry, credits: Sequence[Entry], book: Book) -> Iterator[Finding]:
    """The target must have each coin once, unless its credit has failed."""
    credited = [effect.detail["coin"] for each in credits for effect in book.get(each.key, ())[:1]]
    due = [c for c, each in zip(workload.COINS, credits, strict=False) if each.state != "failed"]
    if tally.at_rest and (credited != due or tally.result != " ".join(workload.COINS)):
        detail = f"it is {tally.state} with {tally.result!r}, and the target has {credited}"
        yield Finding(SIGNAL_MISCOUNTED, tally.key, detail)


def _spending(book: Book) -> Counter[str]:
    spent: Counter[str] = Counter()
    for effect in chain.from_iterable(book.values()):
        if effect.detail and "account" in effect.detail:
            spent[effect.detail["account"]] += effect.detail["cents"]
    return spent


def _of_caps(book: Book) -> Iterator[Finding]:
    for account, cents in _spending(book).items():
        if cents > workload.ACCOUNT_CAP:
            yield Finding(OVER_CAP, account, f"the target paid {cents} of {workload.ACCOUNT_CAP}")


def of_total(book: Book, counted: float) -> list[Finding]:
    """At rest nothing is reserved, so a budget has counted exactly what the target paid."""
    paid = _spending(book).total()
    detail = f"the target paid {paid}, and the budget counted {counted}"
    return [] if paid == counted else [Finding(MISCOUNTED, "", detail)]


def _of_lanes(
    accepted_by: Mapping[int, int], by_key: Mapping[str, Entry], book: Book
) -> Iterator[Finding]:
    """Calls that overlap have no order. One that was answered before another was made has."""
    lanes = defaultdict(list)
    for number in sorted(accepted_by):
        key = workload.key_of(number)
        if key in book and key in by_key and by_key[key].lane:
            lanes[by_key[key].lane].append((number, key, book[key][0].serial))
    for lane in lanes.values():
        for (first, earlier, acted), (second, later, acted_too) in combinations(lane, 2):
            if accepted_by[first] <= second and acted > acted_too:
                yield Finding(OUT_OF_ORDER, later, f"it acted before {earlier}")
