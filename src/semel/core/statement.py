"""What a caller gives to `action.settle`, and what it gets back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple


class Line:
    """One thing that a target says it did.

    `reference` is any text that holds a command's token. `result` becomes the result of a command
    that this line settles. `fields` are compared with the arguments of the same names.
    """

    __slots__ = ("fields", "reference", "result")

    def __init__(self, reference: str, result: Any = None, **fields: Any) -> None:
        self.reference = reference
        self.result = result
        self.fields = fields

    def __repr__(self) -> str:
        return f"<Line {self.reference!r:.80}>"  # its fields may be secrets


class Item(NamedTuple):
    """A command, or for an unknown line only `places` and `reference`."""

    id: str | None
    key: str | None
    token: str | None
    places: str | None  # where the statement has it, such as "line 12"
    reference: str | None
    reason: str | None


@dataclass(frozen=True, repr=False)
class StatementReport:
    """The lists are read from a temporary file as they are used, so they may be very long."""

    happened: Sequence[Item]
    did_not_happen: Sequence[Item]
    undecided: Sequence[Item]
    agreed: Sequence[Item]
    missing: Sequence[Item]
    contradicted: Sequence[Item]
    twice: Sequence[Item]
    differs: Sequence[Item]
    unknown: Sequence[Item]
    name: str
    digest: str  # SHA-256
    lines: int
    applied: bool
    warning: str | None  # set if it looks like the wrong file, and so settles nothing

    @property
    def counts(self) -> dict[str, int]:
        return {name: len(getattr(self, name)) for name in LISTS}

    def __repr__(self) -> str:
        counts = ", ".join(f"{count:,} {name}" for name, count in self.counts.items() if count)
        return f"<StatementReport {self.name!r}: {self.warning or counts or 'nothing'}>"


LISTS = tuple(field.name for field in fields(StatementReport) if field.type == "Sequence[Item]")
