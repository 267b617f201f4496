"""One call of a tool, as an adapter hands it over, and how it ended."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from semel.core.command import shown_result
from semel.core.errors import InvalidInput
from semel.core.limits import checked_name
from semel.core.record import Record
from semel.core.rule import State
from semel.core.signals import Refused, ResultLost, Retry

CONVERSATION_CHARS = 200  # the rest of a key's length is for the hash and the number
_RECEIPT_CHARS = 12


class Decision(NamedTuple):
    """A person's answer, given through the framework's own approval."""

    approves: bool
    framework: str
    actor: str | None = None
    note: str | None = None


@dataclass(frozen=True)
class Call:
    tool: str
    conversation: str
    values: Any  # the model's arguments, validated
    given: Any  # the same, as the model sent them
    schema: Mapping[str, Any]
    # Whether this receipt stands in the history before the latest user message.
    has_seen: Callable[[str], bool]
    id: str | None = None  # the framework's, if it can pause for a person's decision
    decision: Decision | None = None
    actor: str | None = None


def checked_conversation(given: object, how: str) -> str:
    if given is None or given == "":
        raise InvalidInput(
            "a guarded tool needs the id of its conversation, which must be the same after a "
            f"restart: {how}"
        )
    is_id = isinstance(given, str | int) or type(given).__name__ == "UUID"
    if not is_id or isinstance(given, bool):
        raise InvalidInput(f"a conversation's id must be text, not a {type(given).__name__}")
    if len(text := checked_name(str(given), "the conversation's id")) > CONVERSATION_CHARS:
        raise InvalidInput(
            f"a conversation's id is over the limit of {CONVERSATION_CHARS} characters"
        )
    return text


def conversation_of(record: Record) -> str:
    return record.key.rsplit("/", 2)[0]


def number_of(record: Record) -> int:
    return int(record.key.rpartition("/")[2])


def receipt_of(record: Record) -> str:
    """Text that shows that the model has seen this outcome, since it could not guess it.

    It includes the state, so a receipt for a failure does not count for a later success.
    """
    return (
        "r-" + hashlib.sha256(f"{record.id} {record.state}".encode()).hexdigest()[:_RECEIPT_CHARS]
    )


class HandedBack(Exception):
    """Evidence about an attempt, after which the framework must get its own `outcome` back."""

    outcome: Any = None

    def deliver(self) -> Any:
        if isinstance(self.outcome, BaseException):
            raise self.outcome
        return self.outcome


class Paused(HandedBack, Retry):
    """The framework will call it again, as after an interrupt."""

    def __init__(self, outcome: Any) -> None:
        Retry.__init__(self, "The tool paused its agent, and waits to be called again.", after=0)
        self.outcome = outcome


class Declined(HandedBack, Refused):
    """The framework tells the model what to change."""

    def __init__(self, outcome: Any, reason: str) -> None:
        Refused.__init__(self, reason)
        self.outcome = outcome


class Ended(HandedBack, ResultLost):
    """The tool has acted, and left by an exception that steers its framework."""

    def __init__(self, outcome: BaseException) -> None:
        ResultLost.__init__(self, "The tool handed over, and returned no result.")
        self.outcome = outcome


@dataclass(frozen=True)
class Answer:
    note: str  # semel's own words for the model
    record: Record | None = None
    returned: bool = False  # the tool has just returned `value`
    value: Any = None
    handed_back: HandedBack | None = None

    @property
    def has_stored_result(self) -> bool:
        record = self.record
        return record is not None and has_result(record)

    @property
    def text(self) -> str:
        """What follows `value`; or, if the tool has not returned now, all that the model gets."""
        if self.returned or self.record is None or not self.has_stored_result:
            return self.note
        return f"{as_text(shown_result(self.record))}\n\n{self.note}"


def has_result(record: Record) -> bool:
    return record.state == State.SUCCEEDED and bool(record.result) and not record.lacks_result


def as_json(value: Any) -> Any:
    return to_jsonable_python(value, bytes_mode="base64", fallback=str)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(as_json(value), ensure_ascii=False)
