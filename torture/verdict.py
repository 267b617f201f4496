"""Compares three accounts of a run: the target's, the callers' and the ledger's."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from torture import workload
from torture.calls import Answer
from torture.target import Book

DUPLICATE = "duplicates"
LOST = "lost commands"
FALSE_FAILURE = "false `failed` or `cancelled`"
FALSE_SUCCESS = "false `succeeded`"
LEFT_IN_DOUBT = "left in doubt despite a check or a token"
CHANGED_ANSWER = "answers that changed"
OUT_OF_ORDER = "effects out of order"
CONFLICT = "conflicts of evidence"
KINDS = (
    *(DUPLICATE, LOST, FALSE_FAILURE, FALSE_SUCCESS),
    *(LEFT_IN_DOUBT, CHANGED_ANSWER, OUT_OF_ORDER, CONFLICT),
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

    @property
    def at_rest(self) -> bool:
        """Only an action with neither a check nor a token may be left to a person."""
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
    by_key = {entry.key: entry for entry in ledger}
    return [
        *_of_effects(book, by_key),
        *(finding for entry in ledger for finding in _of_entry(entry, book)),
        *_of_answers(told, by_key),
        *(
            Finding(CHANGED_ANSWER, workload.key_of(number), f"other arguments got {answer}")
            for number, answer in clashes
            if answer.state != "refused"
        ),
        *_of_workflows(ledger, book),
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
            yield Finding(DUPLICATE, key, f"the target acted {len(effects)} times")
        if key not in by_key and key not in announced:
            yield Finding(LOST, key, "the target acted, and the ledger knows no reason why")
    for key in announced - book.keys():
        yield Finding(LOST, key, "its hook never reached the target")


def _of_entry(entry: Entry, book: Book) -> Iterator[Finding]:
    if entry.conflict:
        yield Finding(CONFLICT, entry.key, "late evidence contradicted the ledger")
    if not entry.at_rest:
        kind = LEFT_IN_DOUBT if entry.state == "in_doubt" else LOST
        yield Finding(kind, entry.key, f"it is still {entry.state}")
    elif entry.action != "pair" and not entry.action.startswith("hook:"):
        receipts = [effect.receipt for effect in book.get(entry.key, ())]
        if entry.state in ("failed", "cancelled") and receipts:
            yield Finding(FALSE_FAILURE, entry.key, f"it is {entry.state}, and the target acted")
        if entry.state == "succeeded" and entry.result not in receipts:
            yield Finding(FALSE_SUCCESS, entry.key, f"{entry.result} is not among {receipts}")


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


def _of_workflows(ledger: Sequence[Entry], book: Book) -> Iterator[Finding]:
    children = defaultdict(list)
    for entry in ledger:
        if entry.parent is not None:
            children[entry.parent].append(entry)
    for entry in ledger:
        if entry.action == "pair":
            own = children[entry.id]
            acted = [book[child.key][0].serial for child in own if child.key in book]
            if acted != sorted(acted):
                yield Finding(OUT_OF_ORDER, entry.key, "its second child acted before its first")
            states = [child.state for child in own]
            if entry.state == "failed" and "failed" not in states:
                yield Finding(FALSE_FAILURE, entry.key, f"its children are {states}")
            if entry.state == "succeeded" and (
                states != ["succeeded"] * len(workload.CHILDREN)
                or entry.result != " ".join(str(child.result) for child in own)
            ):
                yield Finding(FALSE_SUCCESS, entry.key, f"{entry.result} came of {own}")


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
