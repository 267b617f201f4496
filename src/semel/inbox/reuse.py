"""Tells a redelivery from another message under the same id, where ids are only unique for a while.

A broker such as JetStream drops repeated ids for a few minutes, and after that a publisher may use
an id again. The first message with an id gets that id as its key. A later, different message gets
`id@position`, so that it is not mistaken for a repeat.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from semel.core.payload import digests
from semel.core.record import Record
from semel.inbox.message import Message, as_arguments, as_name, storage_of

POSITION = "place"  # in `Facts.door`
# How far the broker's clock may be ahead of the ledger's.
_CLOCK_ERROR_SECONDS = 60.0


@dataclass(frozen=True, slots=True)
class BrokerMessage(Message):
    """`position` is where the broker stores it. It is unique, and the same on every delivery."""

    position: str = ""
    published_at: float = 0.0

    @property
    def keys(self) -> tuple[str, str]:
        return as_name(self.id) or "", as_name(f"{self.id}@{self.position}") or ""


def with_keys(
    messages: list[Message],
    known: Mapping[str, Record],
    is_same: Callable[[BrokerMessage, Record], bool],
) -> list[Message]:
    """Replace each id with the key to use. `known` has the commands that hold any of the keys."""
    positions: dict[str, str] = {}  # of the first in this batch to bring each new id

    def with_key(message: Message) -> Message:
        if not isinstance(message, BrokerMessage):
            return message
        plain, own = message.keys
        if own in known:
            is_first = False
        elif plain in known:
            is_first = is_same(message, known[plain])
        else:
            is_first = positions.setdefault(plain, message.position) == message.position
        return message if is_first else dataclasses.replace(message, id=own)

    return [with_key(message) for message in messages]


def is_stored_as(message: BrokerMessage, record: Record, *, own_topic: bool) -> bool:
    """Whether the record is of this very message.

    Topics are compared only if `own_topic`, since one that a `topic=` function chose may differ.
    """
    if (position := record.facts.door.get(POSITION)) is not None:
        return bool(position == message.position)
    # A command of format 4, or one left by a peer's marker, has no position. Take it for this
    # message unless the time or the content rules that out.
    if message.published_at > record.created_at + _CLOCK_ERROR_SECONDS:
        return False
    theirs = digests(record.args) if record.args else record.facts.digests
    if not theirs or record.facts.any_args:
        return True
    ours = digests(as_arguments(message, *storage_of(message.body, len(message.body))).text)
    compared = ["size", *["topic"] * own_topic, *["body"] * (ours["kept"] == theirs.get("kept"))]
    return all(ours[name] == theirs.get(name) for name in compared)
