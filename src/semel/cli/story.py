"""A command's story in plain words, and what a person can do next."""

import json
import shlex
from collections.abc import Iterator
from datetime import datetime

from semel.cli.output import as_text
from semel.core.approval import spoken as spoken_approvals
from semel.core.budgets import OVER_BUDGET
from semel.core.command import ATTEMPT_EVENTS, Command, Event, as_json, fate_of_steps, record_of
from semel.core.decisions import why_not_retryable
from semel.core.record import RESENT
from semel.core.rule import DID_NOT_HAPPEN, State
from semel.operations.attention import is_failed_undo
from semel.operations.ledgers import ledger_file

_STATES = {
    State.PENDING: "is pending: it waits for a worker, or for its turn",
    State.HELD: "is held: it waits for approval",
    State.RUNNING: "is running, unless its worker has died unnoticed",
    State.SUCCEEDED: "succeeded: its effect happened",
    State.FAILED: "failed: its effect did not happen",
    State.CANCELLED: "was cancelled: its effect did not happen",
    State.IN_DOUBT: "is in doubt: its effect may or may not have happened",
}
_FIELDS = (
    *("id", "app", "version", "token", "lane", "priority", "subject", "parent"),
    *("undo", "approved", "code", "reason", "result"),
)


def when(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%d %H:%M:%S")


def headline(command: Command) -> str:
    if record_of(command).terms.workflow and command.state in DID_NOT_HAPPEN:
        ending = f"ended as {command.state}; {fate_of_steps(record_of(command))}"
        return f"{command.action} {command.key!r} {ending}."
    if record_of(command).terms.workflow and record_of(command).is_waiting:
        return f"{command.action} {command.key!r} is pending: it is parked while it waits."
    said = f"{command.action} {command.key!r} {_STATES[command.state]}."
    if command.state == State.HELD and (approvals := spoken_approvals(record_of(command))):
        return f"{said} {approvals}"
    if command.state == State.PENDING and command.code == OVER_BUDGET:
        return f"{command.action} {command.key!r} is pending: it waits for room in its budget."
    return f"{said} Undoing it has begun." if command.undo else said


def story(command: Command) -> Iterator[str]:
    shown = as_json(command)
    yield headline(command)
    if command.conflict:
        yield "CONFLICT: later evidence contradicts a decision. It may have happened twice."
    if command.resent and command.reason != RESENT:
        yield RESENT
    yield ""
    shown["approved"] = ", ".join(command.approvals.by) or None if command.approvals else None
    shown["priority"] = command.priority or None
    for name in _FIELDS:
        if shown[name] is not None:
            yield f"  {name:<9} {as_text(shown[name])}"
    for name in ("args", "notes"):
        if shown[name]:
            yield f"  {name:<9} {json.dumps(shown[name], ensure_ascii=False)}"
    yield ""
    yield "History (UTC):"
    for event in command.history:
        yield f"  {when(event.at)}  {_sentence(event)}"


def _sentence(event: Event) -> str:
    if event.attempt is not None and event.event in ATTEMPT_EVENTS:
        start = f"Attempt {event.attempt} {ATTEMPT_EVENTS[event.event]}"
        if event.event == "began" and event.actor:
            start += f" on {event.actor}"
    else:
        start = event.event.capitalize().replace("_", " ") + (
            f" by {event.actor}" if event.actor else ""
        )
    if event.text and event.text.startswith((start, "Retried with")):
        return event.text
    return f"{start}: {event.text}" if event.text else f"{start}."


def next_steps(command: Command, url: str | None) -> Iterator[str]:
    """Commands to paste. Each carries the version, so it is refused if things have moved on."""
    target = f"{command.id} --version {command.version}"
    if url and ledger_file(url):
        target += f" --url {shlex.quote(url)}"
    elif url:  # it may hold a password
        target += ' --url "$URL"'
    retryable = why_not_retryable(record_of(command)) is None
    if command.state == State.IN_DOUBT:
        yield f"Look for it at the target (its token is {command.token}). If it is there:"
        yield f"  semel resolve {target} --happened"
        yield "If it is not, and cannot still arrive:"
        yield f"  semel resolve {target} --did-not-happen"
        if retryable and not record_of(command).facts.moved_past:
            yield "The same, and it should still happen:"
            yield f"  semel resolve {target} --did-not-happen --retry"
        if retryable:
            yield "To try again without knowing, at the risk of acting twice:"
            yield f"  semel retry {target} --force"
    elif record_of(command).has_diverged:
        yield "It goes on once code that fits it is deployed. To start the new step all the same:"
        yield f"  semel retry {target} --force"
    elif command.state == State.HELD:
        yield "To let it run, or to call it off:"
        yield f"  semel approve {target}"
        yield f"  semel cancel {target}"
    elif command.conflict and command.state == State.SUCCEEDED:
        yield "Once you have put the target right, acknowledge the conflict:"
        yield f"  semel resolve {target} --happened"
    elif command.state in DID_NOT_HAPPEN and retryable and record_of(command).facts.moved_past:
        yield "Its workflow went on without it. To run it as well as what was done in its place:"
        yield f"  semel retry {target} --force"
    elif command.state in DID_NOT_HAPPEN and retryable:
        yield "To try it again:"
        yield f"  semel retry {target}"
        if is_failed_undo(record_of(command)) and not record_of(command).facts.dismissed:
            yield "If you have taken the effect back by hand, or it is to stand:"
            yield f"  semel dismiss {target}"
