"""A command that is put on record without being started, as for a schedule's missed tick."""

from semel.core.derive import conclude
from semel.core.intake import Draft, new_record
from semel.core.limits import cut_reason
from semel.core.record import Record
from semel.core.rule import Stop


def skipped_record(draft: Draft, code: str, reason: str, now: float) -> Record:
    """It is `cancelled` as one that was not started in time is, so a person may retry it."""
    record = new_record(draft, now)
    record.new_lines = record.new_lines or record.implied_story()
    record.facts.stop = Stop.EXPIRED.value
    record.code, record.reason = code, cut_reason(reason)
    record.log(now, "expired", reason)
    conclude(record, now)
    record.version = 1
    return record
