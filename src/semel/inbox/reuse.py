"""Tells a redelivery from another message under the same id, where ids are only unique for a while.

The first message to bring an id has it as its key. A later one has the id and its own place.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from semel.core.payload import digests
from semel.core.record import Record
from semel.inbox.message import Message, as_arguments, as_name, how_kept

PLACE = "place"  # in `Facts.door`
# How far the broker's clock may be ahead of the ledger's.
_CLOCK_ERROR_SECONDS = 60.0


@dataclass(frozen=True, slots=True)
class Placed(Message):
    """`place` is where its broker keeps it: the same on every delivery, and no other message's."""

    place: str = ""
    published_at: float = 0.0

    @property
    def keys(self) -> tuple[str, str]:
        return as_name(self.id) or "", as_name(f"{self.id}@{self.place}") or ""


def keyed(
    messages: list[Message], known: Mapping[str, Record], is_it: Callable[[Placed, Record], bool]
) -> list[Message]:
    """With their keys as their ids. `known` has the commands that hold any of their keys."""
    places: dict[str, str] = {}  # of the first in this batch to bring each new id

    def with_key(message: Message) -> Message:
        if not isinstance(message, Placed):
            return message
        plain, own = message.keys
        if own in known:
            is_first = False
        elif plain in known:
            is_first = is_it(message, known[plain])
        else:
            is_first = places.setdefault(plain, message.place) == message.place
        return message if is_first else dataclasses.replace(message, id=own)

    return [with_key(message) for message in messages]


def is_stored_as(message: Placed, record: Record, *, own_topic: bool) -> bool:
    """`own_topic` says that the source's topic is stored, and not one that a function chose."""
    if (place := record.facts.door.get(PLACE)) is not None:
        return bool(place == message.place)
    # Format 4 and a peer's marker have no place. It is that message, unless it cannot be.
    if message.published_at > record.created_at + _CLOCK_ERROR_SECONDS:
        return False
    theirs = digests(record.args) if record.args else record.facts.digests
    if not theirs or record.facts.any_args:
        return True
    ours = digests(as_arguments(message, *how_kept(message.body, len(message.body))).text)
    compared = ["size", *["topic"] * own_topic, *["body"] * (ours["kept"] == theirs.get("kept"))]
    return all(ours[name] == theirs.get(name) for name in compared)
