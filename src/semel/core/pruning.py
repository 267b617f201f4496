"""What pruning leaves of a finished command."""

from semel.core import payload
from semel.core.record import Record
from semel.core.rule import State


def drop_payloads(record: Record) -> None:
    """Its key and the digests of its arguments stay, so that a repeat is still recognised."""
    facts = record.facts
    if record.args is not None:
        facts.digests = payload.digests(record.args)
    if record.state == State.SUCCEEDED:  # they served its last attempt, which has ended
        record.attempt_id = record.deadline = None
    record.args = record.result = None
    facts.notes, facts.secret_args, facts.secret_results = {}, [], []
    record.version += 1
