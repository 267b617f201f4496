"""`doubt="resend"`: the one declaration under which semel itself risks a second effect."""

from semel.core.record import Record
from semel.core.terms import Terms


def is_allowed(record: Record) -> bool:
    """Whether another attempt may begin despite the command's doubts."""
    facts = record.facts
    # `resend_past` is the greater if the latest doubt was cleared by a late "did nothing".
    return bool(facts.doubts) and facts.resend_past >= facts.doubts[-1] and record.terms.resend


def note_doubt(record: Record, terms: Terms) -> None:
    """The latest attempt has ended unknown. If there is a check, that is asked first."""
    record.facts.resend_past = record.attempt if terms.resend and not terms.checks_first else 0


def stop_asking(record: Record) -> bool:
    """The check cannot settle the doubt. Returns whether that lets the command be sent again.

    A restored ledger doubts its whole backlog, and sending all that again is a person's decision.
    """
    facts = record.facts
    may_go_on = facts.stop is None and record.spent < record.terms.max_attempts
    if not (record.terms.resend and may_go_on and facts.doubts) or facts.tokens_ahead is not None:
        return False
    facts.resend_past = facts.doubts[-1]
    return True


def note_begin(record: Record, now: float) -> None:
    record.facts.resent = True
    text = f"Attempt {record.facts.doubts[-1]} is still unknown, so this may act twice."
    record.log(now, "resent", text, attempt=record.attempt, actor=record.worker)
