"""In which of a report's lists a command belongs. It reads no table and no clock."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from semel.core.codec import Codec
from semel.core.command import moment
from semel.core.payload import Payload
from semel.core.record import Record
from semel.core.rule import State
from semel.statements.comparing import differences
from semel.statements.model import Span, Status

_PLACES_NAMED = 10


class Match(NamedTuple):
    """A line that holds one of a command's tokens."""

    place: str
    reference: str
    generation: int | None  # of that token; None if the line holds only half of it
    status: Status
    fields: Mapping[str, Any]
    result: Payload | None
    why_no_result: str | None


class Verdict(NamedTuple):
    kind: str | None  # None if the statement has no bearing on the command
    reason: str | None = None
    match: Match | None = None  # the line that shows that it happened


@dataclass(frozen=True)
class Period:
    """The time in which the statement lists everything."""

    spans: Sequence[Span]
    lag: float
    limit: str | None = None  # why that is less than it claims

    def covers(self, start: float, end: float) -> bool:
        return any(span.start <= start and end + self.lag <= span.end for span in self.spans)


def places(matches: Sequence[Match]) -> str:
    more = len(matches) - _PLACES_NAMED
    named = ", ".join(match.place for match in matches[:_PLACES_NAMED])
    return f"{named} and {more:,} more" if more > 0 else named


def judge(record: Record, matches: Sequence[Match], period: Period, codec: Codec) -> Verdict:
    whole = [match for match in matches if match.generation is not None]
    booked = [match for match in whole if match.status in (Status.BOOKED, Status.IF_KNOWN)]
    if len(booked) > 1:
        return Verdict("twice", f"It is on the statement {len(booked):,} times.", booked[0])
    for match in whole:
        if match.status == Status.REVERSED:
            return Verdict("differs", "It was reversed or returned.")
        if match.status == Status.OPPOSITE:
            return Verdict("differs", "It is booked in the opposite direction, as a return is.")
    if booked:
        return _of_booked(record, booked[0], period, codec)
    if whole and not record.facts.doubts:
        if record.state in (State.SUCCEEDED, State.RUNNING):
            return Verdict(None)
        return Verdict("differs", f"It is {record.state}, but the target has it pending.")
    if whole:
        return Verdict("undecided", "The target has it, but has not booked it yet.")
    if matches and record.state != State.SUCCEEDED and record.facts.doubts:
        return Verdict("undecided", "A line holds a part of its token, so it may be that one.")
    return _of_absent(record, period)


def _of_booked(record: Record, match: Match, period: Period, codec: Codec) -> Verdict:
    facts = record.facts
    assert match.generation is not None
    if match.generation < record.generation:
        reason = "It is on the statement under a token from before a correction or a retry."
        return Verdict("contradicted", reason, match)
    if differing := differences(codec, record, match.fields):
        return Verdict("differs", f"{'; '.join(differing)}.", match)
    later = bool(period.spans) and (record.began_at or 0.0) > period.spans[-1].end
    if record.state == State.SUCCEEDED:
        if later and facts.cleared and not (facts.confirmed or record.terms.window):
            reason = "An attempt that was ruled out is on the statement, and a later one succeeded."
            return Verdict("twice", reason, match)
        return Verdict("agreed", None, match)
    if facts.doubts:
        return Verdict("happened", None, match)
    # After an attempt was ruled out, the line may be the running one's only if that began in time.
    if record.state == State.RUNNING and (not facts.cleared or (period.spans and not later)):
        return Verdict("undecided", "Its handler is still running, and will report for itself.")
    return Verdict("contradicted", f"It is on the statement, but it was {record.state}.", match)


def _of_absent(record: Record, period: Period) -> Verdict:
    if record.state == State.SUCCEEDED:
        start = record.began_at if record.attempt == 1 else None
        covered = period.covers(start or record.created_at, record.finished_at or 0.0)
        is_a_peers = record.facts.any_args and record.facts.silent
        if covered and not is_a_peers:  # its marker does not tell when it ran
            return Verdict("missing", "It succeeded, but it is not on the statement.")
        return Verdict(None)
    if not record.facts.doubts:
        return Verdict(None)
    if record.live or record.state != State.IN_DOUBT:
        return Verdict("undecided", "An attempt is under way, or another is about to begin.")
    start, end = _first_doubted_at(record), record.facts.absent_from
    if period.covers(start, end):
        return Verdict("did_not_happen")
    when = f"It could have been booked from {shown(start)} to {shown(end + period.lag)}."
    return Verdict("undecided", f"{when} {period.limit or 'The statement covers less than that.'}")


def _first_doubted_at(record: Record) -> float:
    """An attempt that a restore lost has no beginning on record, so it counts from acceptance."""
    first = min(record.facts.doubts)
    began = (
        line.at for line in record.story or () if (line.event, line.attempt) == ("began", first)
    )
    return next(began, record.created_at)


def shown(seconds: float) -> str:
    return f"{moment(seconds):%Y-%m-%d %H:%M} UTC"
