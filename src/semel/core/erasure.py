"""What erasing leaves of a finished command, and what it reports."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from semel.core.decisions import Signature
from semel.core.encrypted import is_encrypted
from semel.core.pruning import drop_payloads
from semel.core.record import Record
from semel.core.rule import State

ERASED = "(erased)"
_SHORTEST_QUOTE = 8
_QUOTE_CHARS = 200  # a quotation may have been cut short


@dataclass(frozen=True)
class Erasure:
    erased: int  # commands
    unfinished: tuple[str, ...]  # the ids of those that were left as they are
    rewritten: bool  # whether the database's files were written afresh, and so keep no old copy


def erase(record: Record, by: Signature, now: float) -> None:
    """Drop all of its data. Its key stays, so that it never runs again.

    Unlike pruning, this keeps no digest of the arguments, as anybody could try every account number
    against one. A repeat therefore matches whatever its arguments are.
    """
    record.args = None  # first, so that no digest is made of them
    drop_payloads(record)
    facts = record.facts
    facts.digests = facts.first_args = facts.first_passed = None
    facts.any_args = True
    facts.door.pop("request", None)
    # These have the digest of the argument that a budget is `per`. Its totals stay as they are.
    facts.costs = None
    facts.charges = [charge for charge in facts.charges or () if not charge["value"]] or None
    for cap in (*(facts.caps or {}).values(), *(facts.child_caps or {}).values()):
        cap.pop("prepaid", None)
    record.passed = record.limit_key = None
    has_none = record.state == State.SUCCEEDED
    record.reason = "Its result was erased." if has_none else "Its reason was erased."
    record.log(now, "erased", None, actor=by.actor)
    record.changed_at = now


def was_erased(record: Record) -> bool:
    return record.facts.any_args and record.args is None and "erased" in (record.reason or "")


def quoting(records: Iterable[Record], texts: Iterable[str | None]) -> Callable[[str | None], bool]:
    """Tells whether a text may quote one of these commands, as a workflow's failure does."""
    marks = {repr(record.key) for record in records}
    marks |= {text[:_QUOTE_CHARS] for text in texts if text and len(text) >= _SHORTEST_QUOTE}
    return lambda text: is_encrypted(text) or any(mark in (text or "") for mark in marks)
