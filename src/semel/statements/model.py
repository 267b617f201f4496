"""A statement as the door sees it, whether it came from a file or from a program's own lines."""

from __future__ import annotations

from collections.abc import AsyncIterable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

MOST_LINES = 10_000_000
REFERENCE_CHARS = 10_000


class Status(IntEnum):
    BOOKED = 0
    PENDING = 1  # the target has it, and has not booked it yet
    REVERSED = 2
    # It goes the other way, as money coming in does on a statement of payouts. With a token it is
    # a return, and without one it is no concern of the action's.
    OPPOSITE = 3
    # It is booked if it holds a token, and otherwise no line at all: a title, or a batch's own id.
    IF_KNOWN = 4


class Entry(NamedTuple):
    place: str  # such as "line 12"
    reference: str
    fields: Mapping[str, Any]
    result: Any = None
    status: Status = Status.BOOKED


class Span(NamedTuple):
    start: float
    end: float


def merged(spans: Iterable[Span]) -> list[Span]:
    """In order, with those that touch or overlap joined."""
    joined: list[Span] = []
    for span in sorted(span for span in spans if span.start < span.end):
        if joined and span.start <= joined[-1].end:
            span = Span(joined[-1].start, max(span.end, joined.pop().end))
        joined.append(span)
    return joined


def common(first: Iterable[Span], second: Iterable[Span]) -> list[Span]:
    others = list(second)
    return merged(Span(max(a.start, b.start), min(a.end, b.end)) for a in first for b in others)


@dataclass
class Statement:
    """A reader fills the other fields in as it goes. They are complete once `entries` ends."""

    name: str
    entries: Iterable[Entry] | AsyncIterable[Entry] = ()
    covers: list[Span] = field(default_factory=list)
    digest: str = ""  # left empty, it is taken of the entries and the period
    # Why it may not list all that happened. Nothing then follows from what it lacks.
    incomplete: str | None = None
