"""A person's order to cut an attempt off, and what can truthfully be said of it afterwards."""

from semel.core.decisions import Signature, named
from semel.core.errors import Stale
from semel.core.record import INTERRUPTED, Record
from semel.core.rule import State


def require_attempt(record: Record, attempt: int | None) -> None:
    if attempt is not None and attempt != record.attempt:
        latest = f"is at attempt {record.attempt}" if record.attempt else "has had no attempt"
        raise Stale(f"{named(record)} {latest}, not {attempt}; look at it again")


def may_be_acting(record: Record) -> bool:
    """Whether its latest handler may be running, and a cancel does not keep it from its effect."""
    facts, terms = record.facts, record.terms
    if terms.workflow or (terms.prepares and not facts.entered):
        return False
    # A worker that has stopped renewing its lease may only be frozen, or cut off from the ledger.
    may_yet_report = record.attempt_id in facts.unreported and record.state == State.IN_DOUBT
    return bool(record.live) or may_yet_report


def order(record: Record, by: Signature, now: float) -> None:
    """For a command that has been called off. Its worker does the rest, once it reads this."""
    if record.facts.interrupt != record.attempt:
        record.facts.interrupt = record.attempt
        record.log(now, "interrupting", by.note, actor=by.actor)
        record.touch(now)


def runs_on(record: Record) -> bool:
    return record.facts.interrupt == record.attempt and may_be_acting(record)


def was_stopped(record: Record) -> bool:
    """Whether the attempt has been cut off, or has given up. It may have acted before that."""
    if record.state == State.SUCCEEDED or runs_on(record):
        return False
    return record.facts.interrupt not in record.facts.doubts or record.code == INTERRUPTED
