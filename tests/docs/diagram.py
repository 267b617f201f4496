"""Finds the rule's transitions by trying every event on every record that it can reach."""

import contextlib
import copy
import itertools
from collections import defaultdict

from semel.core import attempts, checks, decisions, derive
from semel.core.attempts import AttemptResult, Outcome
from semel.core.errors import InvalidInput
from semel.core.intake import Draft, new_record
from semel.core.payload import Payload
from semel.core.rule import CALLED_OFF, FINISHED, ROWS, WAITING, State, Stop
from semel.core.terms import Terms

PERSON = decisions.Signature()
A_DAY = 86_400.0
DECLARATIONS = [
    Terms(max_attempts=2),
    Terms(max_attempts=2, approval=True),
    Terms(max_attempts=2, window=A_DAY),
]


def begin(record, now):
    if record.due_at is not None:
        attempts.begin(record, f"attempt-{record.attempt}", "worker", record.terms, now)


def ends(outcome, stop=None):
    def event(record, now):
        attempts.report(record, record.attempt_id, AttemptResult(outcome, stop=stop), now)

    return event


def check_says(happened):
    def event(record, now):
        if record.state == State.IN_DOUBT:  # a check is asked in no other state
            asking = checks.take_turn(record, now)
            if happened:
                checks.found(record, asking, None, None, now)
            else:
                checks.not_found(record, asking, 0.0, now)

    return event


def force(record, now):
    if record.state == State.IN_DOUBT:
        decisions.retry(record, True, None, decisions.Signature(version=record.version), now)


def resolve_happened(record, now):
    decisions.resolve_happened(record, None, None, PERSON, now)


EVENTS = {
    "begins": begin,
    "returns": ends(Outcome.HAPPENED),
    "Retry": ends(Outcome.NOTHING),
    "Refused": ends(Outcome.NOTHING, Stop.REFUSED),
    "no answer": ends(Outcome.UNKNOWN),
    "check yes": check_says(True),
    "check no": check_says(False),
    "resolve yes": resolve_happened,
    "resolve no": lambda record, now: decisions.resolve_absent(record, PERSON, now),
    "approve": lambda record, now: decisions.approve(record, PERSON, now),
    "retry": lambda record, now: decisions.retry(record, False, None, PERSON, now),
    "force": force,
    "cancel": lambda record, now: decisions.call_off(record, Stop.CANCELLED, PERSON, now),
    "too late": lambda record, now: record.state in WAITING and derive.review(record, now + A_DAY),
}


def situation(record):
    """All that the rule reads, so that records which agree in it have the same future."""
    timed = record.facts.start_by is not None
    ruled_out = bool(record.facts.cleared)
    return record.state, derive.evidence_of(record, 0.0), min(record.spent, 2), timed, ruled_out


def is_entangled(record):
    """Whether an earlier doubt or a standing stop, rather than its state, shapes what follows."""
    stopped = record.facts.stop is not None and record.state not in FINISHED
    called_off = record.facts.stop in CALLED_OFF
    return called_off if record.state == State.IN_DOUBT else stopped or bool(record.facts.doubts)


def steps(terms):
    """Each (record, event, next state) that arises under a declaration, conflicts aside."""
    first = new_record(Draft("id", "app", "act", "key", Payload("{}"), terms, start_within=60), 0)
    yield None, "", first.state
    seen, waiting = {situation(first)}, [first]
    while waiting:
        before = waiting.pop()
        for name, event in EVENTS.items():
            record = copy.deepcopy(before)
            with contextlib.suppress(InvalidInput):
                event(record, 0.0)
            if record.state != before.state and not record.conflict:
                yield before, name, record.state
            if situation(record) not in seen and not record.conflict:
                seen.add(situation(record))
                waiting.append(record)


def diagram():
    plain, entangled = defaultdict(set), defaultdict(set)
    for terms in DECLARATIONS:
        for before, name, state in steps(terms):
            arrows = entangled if before and is_entangled(before) else plain
            arrows[before.state if before else "accepted", state].add(name)
    lines = ["```mermaid", "flowchart TD", "    accepted([accepted])"]
    for start, end in itertools.product(["accepted", *State], State):
        if names := plain[start, end] or entangled[start, end]:
            causes = ", ".join(name for name in EVENTS if name in names)
            arrow = "-->" if plain[start, end] else "-.->"
            lines.append(f"    {start} {arrow}{causes and f'|{causes}|'} {end}")
    return "\n".join([*lines, "```"])


def table():
    rows = [f"| {evidence} | `{state}` |" for state, evidence, _ in ROWS]
    return "\n".join(["| evidence | state |", "|---|---|", *rows])
