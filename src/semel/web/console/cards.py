"""What is known about one command, in the words that its card and its page use."""

from __future__ import annotations

from typing import Any, NamedTuple

from semel.core.approval import spoken as spoken_approvals
from semel.core.command import fate_of_steps, shown_args
from semel.core.record import RESENT, Record
from semel.core.rule import DID_NOT_HAPPEN, FINISHED, State, Stop
from semel.operations.conversations import WAITS_FOR_ITS_AGENT, tool_of
from semel.web.console import approvals, buttons, wording
from semel.web.console.rendering import Visit

_MEANINGS: dict[str, str] = {
    State.PENDING: "It waits for a worker, or for its turn.",
    State.HELD: "It will not run until somebody approves it.",
    State.RUNNING: "An attempt is under way.",
    State.SUCCEEDED: "Its effect happened.",
    State.FAILED: "Its effect did not happen.",
    State.CANCELLED: "Its effect did not happen.",
}


class Card(NamedTuple):
    record: Record
    action: str
    args: Any  # with secrets masked
    known: str
    words: str | None  # of the target, or of the handler
    buttons: list[buttons.Button]

    @property
    def caveat(self) -> str | None:
        """For whoever lets it run."""
        return WAITS_FOR_ITS_AGENT if tool_of(self.record) else None


def card_of(visit: Visit, record: Record, undo: Record | None = None) -> Card:
    """The record must have been read with its history. `undo` is the command that undoes it."""
    conflicts = [line.text for line in record.story or () if line.event == "conflict"]
    known = _known(visit, record, undo)
    return Card(
        record,
        visit.shown_name(record.action),
        shown_args(record),
        " ".join(filter(None, [known, approvals.why_not_you(visit, record)])),
        conflicts[-1] if record.conflict and conflicts else record.reason,
        buttons.for_command(visit.engine, record),
    )


def _known(visit: Visit, record: Record, undo: Record | None) -> str:
    if record.conflict:
        return "Later evidence contradicts a decision, so it may have happened twice."
    if record.state == State.IN_DOUBT:
        return _doubt(visit, record)
    if undo is not None and undo.state in FINISHED and record.state in FINISHED:
        what = "Its effect happened" if record.state == State.SUCCEEDED else "It did not finish"
        is_whole = undo.state == State.SUCCEEDED
        return f"{what}. Undoing has {'finished' if is_whole else 'ended, and did not succeed'}."
    if record.terms.workflow and record.state in (State.FAILED, State.CANCELLED):
        return f"It did not finish. {fate_of_steps(record).capitalize()}."
    if record.state == State.HELD and record.facts.over_budget:
        return "It costs more than its budget has left. Approving it lets it pass the cap."
    if record.state == State.HELD and (spoken := spoken_approvals(record)):
        return spoken
    if record.state == State.SUCCEEDED and record.facts.undo:
        return "Its effect happened, and undoing it has begun."
    if record.state == State.SUCCEEDED and record.facts.resent:
        return f"Its effect happened. {RESENT}"
    if record.state in DID_NOT_HAPPEN and record.facts.moved_past:
        return "Its effect did not happen, and its workflow went on without it."
    if record.state == State.PENDING:
        return _wait(visit, record)
    return _MEANINGS[record.state]


def _doubt(visit: Visit, record: Record) -> str:
    doubts, action = record.facts.doubts, visit.engine.action_of(record)
    which = f"Attempt {doubts[0]}" if len(doubts) == 1 else f"{len(doubts)} attempts"
    known = [f"{which} may or may not have acted."]
    if record.facts.stop == Stop.CANCELLED:
        known.append("It was cancelled, so it is never tried again.")
    if record.live:
        known.append("Its handler may still be running.")
    checks = [line.text for line in record.story or () if line.event == "checked" and line.text]
    if action is not None and action.check is None:
        known.append("This action has no check.")
    elif action is not None:
        known.append(checks[-1] if checks else "The check has not answered yet.")
        if record.check_at is not None and record.check_at > visit.now:
            known.append(f"It is asked again {wording.relative(record.check_at, visit.now)}.")
    return " ".join(known)


def _wait(visit: Visit, record: Record) -> str:
    if record.lane_role == "queued":
        return "It waits for its turn in its lane."
    if record.live:
        return f"It waits for the handler of attempt {record.attempt}, which may still be running."
    if tool_of(record):
        return WAITS_FOR_ITS_AGENT
    if record.set_aside:
        return "It waits for code that can read it."
    if record.has_diverged:
        return "It has diverged, and waits for other code or for a person."
    if record.is_waiting and record.facts.signals:
        names = " or ".join(map(repr, record.facts.signals[:5]))
        wakes = record.due_at and f", and wakes {wording.relative(record.due_at, visit.now)}"
        return f"It waits for the signal {names}{wakes or ''}."
    if record.facts.sleeping and record.due_at is not None and record.due_at > visit.now:
        return f"It sleeps, and wakes {wording.relative(record.due_at, visit.now)}."
    if record.facts.parked:
        return "It is parked until what it waits for is settled."
    if visit.pause_of(record.action) is not None:
        return "Its action is paused."
    if record.facts.over_budget:
        return "It waits for room in its budget."
    if record.queue:
        return "It is due, and waits for its turn under a limit."
    if record.due_at is not None and record.due_at > visit.now:
        return f"It is due {wording.relative(record.due_at, visit.now)}."
    return "It is due, and waits for a worker."
