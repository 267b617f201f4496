"""The command as users read it."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Literal, cast

from semel.core import encrypted
from semel.core.approval import Approvals, approvals_of
from semel.core.codec import Codec
from semel.core.payload import MASK, is_lost, masked
from semel.core.record import Line, Record
from semel.core.rule import State

_Outcome = Literal["happened", "nothing", "unknown"]

# How the faces say an attempt's events, after "Attempt 2".
ATTEMPT_EVENTS = {
    "began": "began",
    "resent": "is a resend",
    "entered": "reached its irreversible step",
    "happened": "took effect",
    "nothing": "did nothing",
    "unknown": "ended with no answer",
    "exited": "is over at last",
    "noted": "noted",
    "checked": "was checked",
}


@dataclass(frozen=True, slots=True)
class Event:
    """One line of a command's history."""

    at: datetime
    event: str
    attempt: int | None
    actor: str | None
    text: str | None


@dataclass(frozen=True, slots=True)
class Attempt:
    """One attempt, and what is known about it by now."""

    number: int
    outcome: _Outcome
    worker: str | None
    began_at: datetime
    ended_at: datetime | None = None
    reason: str | None = None


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def first_shown_as(shown: datetime) -> float:
    """Times are shown rounded to microseconds. As a bound, one must take in what was rounded up."""
    seconds = shown.timestamp()
    if not 1e9 < seconds < 1e11:  # no ledger has such times, and `moment` may not take them
        return seconds
    while moment(earlier := math.nextafter(seconds, 0)) >= shown:
        seconds = earlier
    return seconds


class Command:
    """A command as it stood when it was read.

    `args` and `result` have their annotated types where the app knows the action. Elsewhere they
    are plain JSON values, with secrets masked.
    """

    __slots__ = ("_action", "_codec", "_record", "_replayed")

    def __init__(
        self,
        record: Record,
        codec: Codec | None = None,
        action: str | None = None,
        replayed: bool = False,
    ) -> None:
        self._record = record
        self._codec = codec
        self._action = action or record.action
        self._replayed = replayed

    def __repr__(self) -> str:
        return f"<Command {self.action} {self.key!r} {self.state} v{self.version}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Command, (self._record, None, self._action, self._replayed)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Command) and (self.id, self.version) == (other.id, other.version)

    def __hash__(self) -> int:
        return hash((self.id, self.version))

    @property
    def id(self) -> str:
        return self._record.id

    @property
    def action(self) -> str:
        return self._action

    @property
    def key(self) -> str:
        return self._record.key

    @property
    def state(self) -> State:
        return State(self._record.state)

    @property
    def args(self) -> dict[str, Any] | None:
        """None once pruned."""
        text = self._record.args
        if text is not None and self._codec is not None:
            try:
                return cast(dict[str, Any], self._codec.arguments.load(text))
            except ValueError:  # stored under another signature
                pass
        return cast("dict[str, Any] | None", shown_args(self._record))

    @property
    def result(self) -> Any:
        """None unless it succeeded. Of a result that could not be kept, what JSON holds of it."""
        text = self._record.result
        if text is not None and self._codec is not None:
            try:
                return self._codec.result.load(text)
            except ValueError:  # not kept, or stored under another signature
                pass
        return shown_result(self._record)

    @property
    def reason(self) -> str | None:
        return encrypted.shown(self._record.shown_reason)

    @property
    def code(self) -> str | None:
        return self._record.code

    @property
    def actor(self) -> str | None:
        return self._record.actor

    @property
    def token(self) -> str:
        return self._record.token

    @property
    def version(self) -> int:
        return self._record.version

    @property
    def replayed(self) -> bool:
        """Whether the call that returned this found its key already taken."""
        return self._replayed

    @property
    def lane(self) -> str | None:
        return self._record.lane

    @property
    def priority(self) -> int:
        return self._record.priority

    @property
    def subject(self) -> str | None:
        """Whom it is about."""
        return self._record.subject

    @property
    def parent(self) -> str | None:
        """The id of the workflow that accepted it."""
        return self._record.parent

    @property
    def undo(self) -> str | None:
        """The id of the command that undoes it, once there is one."""
        return self._record.facts.undo

    @property
    def approvals(self) -> Approvals | None:
        """`by` whom it is approved and how many are `missing`. None if it needs no approval."""
        return approvals_of(self._record)

    @property
    def notes(self) -> dict[str, Any]:
        return encrypted.shown_members(self._record.facts.notes)

    @property
    def conflict(self) -> bool:
        """Whether evidence has contradicted a decision, and nobody has acknowledged it."""
        return bool(self._record.conflict)

    @property
    def resent(self) -> bool:
        """Whether `doubt="resend"` sent it again past a doubt, so that it may have acted twice."""
        return self._record.facts.resent

    @property
    def created_at(self) -> datetime:
        return moment(self._record.created_at)

    @property
    def finished_at(self) -> datetime | None:
        finished_at = self._record.finished_at
        return None if finished_at is None else moment(finished_at)

    @property
    def history(self) -> tuple[Event, ...]:
        return tuple(Event(moment(line.at), *line[1:]) for line in _story(self._record))

    @property
    def attempts(self) -> tuple[Attempt, ...]:
        found: dict[int, Attempt] = {}
        for line in _story(self._record):
            if line.attempt is None:
                continue
            at = moment(line.at)
            if line.event == "began":
                found[line.attempt] = Attempt(line.attempt, "unknown", line.actor, at)
            elif line.event in ("happened", "nothing", "unknown"):
                so_far = found.get(line.attempt) or Attempt(line.attempt, "unknown", None, at)
                found[line.attempt] = replace(
                    so_far,
                    outcome=cast(_Outcome, line.event),
                    ended_at=so_far.ended_at or at,
                    reason=line.text,
                )
        return tuple(found[number] for number in sorted(found))


def record_of(command: Command) -> Record:
    return command._record  # noqa: SLF001


def fate_of_steps(workflow: Record) -> str:
    """For a workflow that failed or was cancelled."""
    if workflow.facts.undoing or workflow.facts.undo:
        return "undoing what its children did has begun"
    return "what its children did stands"


def _story(record: Record) -> list[Line]:
    story = record.story or ([] if record.lines else record.implied_story())
    return [line._replace(text=encrypted.shown(line.text)) for line in story]


def shown_args(record: Record) -> Any:
    if encrypted.is_encrypted(record.args):
        return encrypted.PLACEHOLDER
    return None if record.args is None else masked(record.args, record.facts.secret_args)


def shown_result(record: Record) -> Any:
    if encrypted.is_encrypted(record.result):
        return encrypted.PLACEHOLDER
    if record.result is not None and record.terms.secret_result:
        return MASK
    return None if record.result is None else masked(record.result, record.facts.secret_results)


def as_json(command: Command) -> dict[str, Any]:
    """The form that every face prints: camelCase names, and secrets masked."""
    record, approvals = record_of(command), command.approvals
    return {
        "id": command.id,
        "app": record.app,
        "action": command.action,
        "key": command.key,
        "state": record.state,
        "args": shown_args(record),
        "result": shown_result(record),
        "resultAvailable": record.result is not None and not is_lost(record.result),
        "reason": command.reason,
        "code": command.code,
        "actor": command.actor,
        "token": command.token,
        "version": command.version,
        "replayed": command.replayed,
        "lane": command.lane,
        "priority": command.priority,
        "subject": command.subject,
        "parent": command.parent,
        "undo": command.undo,
        "approvals": approvals and {"by": list(approvals.by), "missing": approvals.missing},
        "notes": command.notes,
        "conflict": command.conflict,
        "resent": command.resent,
        "attempts": [
            {
                "number": attempt.number,
                "outcome": attempt.outcome,
                "worker": attempt.worker,
                "beganAt": attempt.began_at.isoformat(),
                "endedAt": attempt.ended_at and attempt.ended_at.isoformat(),
                "reason": attempt.reason,
            }
            for attempt in command.attempts
        ],
        "history": [
            {
                "at": line.at.isoformat(),
                "event": line.event,
                "attempt": line.attempt,
                "actor": line.actor,
                "text": line.text,
            }
            for line in command.history
        ],
        "createdAt": command.created_at.isoformat(),
        "finishedAt": command.finished_at and command.finished_at.isoformat(),
    }
