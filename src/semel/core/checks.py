"""What a check's answer does to a record."""

from dataclasses import dataclass

from semel.core import charges, resending
from semel.core.attempts import flag_if_ruled_out, keep_result
from semel.core.derive import conclude
from semel.core.durations import backoff_seconds
from semel.core.payload import Payload
from semel.core.record import Record
from semel.core.rule import State

# A retry may give a command a new token, and a restored ledger may have forgotten this many.
LOST_RETRIES = 10


@dataclass(frozen=True, slots=True)
class Inquiry:
    """The command as it stood when the check was asked, which is what the answer is about."""

    at: float
    attempt: int
    handler_alive: bool
    absent_from: float = 0.0
    generation: int = 0  # of the token that it was asked about


def take_turn(record: Record, now: float, worker: str | None = None) -> Inquiry:
    """Keep other workers from asking until this check has had its time."""
    record.check_at = record.check_deadline = now + record.terms.timeout + 1.0
    record.facts.checker = worker
    return Inquiry(now, record.attempt, bool(record.live), record.facts.absent_from, _next(record))


def _next(record: Record) -> int:
    return record.generation + (record.facts.tokens_ahead or 0)


def hasten(record: Record, now: float) -> None:
    if record.check_at is not None:
        record.check_at = min(record.check_at, now)


def end_turn(record: Record) -> None:
    record.check_deadline = record.facts.checker = None


def release_turn(record: Record, now: float) -> None:
    """The worker that was asking has died, so another need not wait out its time."""
    end_turn(record)
    hasten(record, now)


def found(
    record: Record, inquiry: Inquiry, result: Payload | None, why: str | None, now: float
) -> None:
    if record.state == State.SUCCEEDED:
        return
    flag_if_ruled_out(record, "The check found the effect", None, now, attempt=inquiry.attempt)
    text = "The check found it at the target."
    if inquiry.generation > record.generation:
        record.generation = inquiry.generation
        text += " It was retried in the time that the ledger lost, perhaps with other arguments."
    confirm(record, result, why, text, "check", now)


def confirm(
    record: Record,
    result: Payload | None,
    why: str | None,
    text: str,
    actor: str | None,
    now: float,
) -> None:
    facts = record.facts
    if record.state == State.RUNNING and record.attempt_id:
        facts.unreported[record.attempt_id] = record.attempt
    facts.confirmed = True
    charges.keep(record, (facts.doubts or facts.cleared or [record.attempt])[-1])
    keep_result(record, result, why)
    number = facts.doubts[-1] if facts.doubts else record.attempt or None
    record.log(now, "happened", text, attempt=number, actor=actor)
    conclude(record, now, happened=True)


def not_found(
    record: Record,
    inquiry: Inquiry,
    trust_after: float | None,
    now: float,
    *,
    by_token: bool = False,
) -> None:
    """A "no" counts only if it was asked after the request could still have been on its way.

    After a restore, a check that goes `by_token` must say so of each token that may have been used.
    """
    facts = record.facts
    if record.state != State.IN_DOUBT or record.attempt != inquiry.attempt:
        return
    if inquiry.generation != _next(record):
        return
    no_proof = trust_after is None or inquiry.handler_alive or bool(record.live)
    trusted_at = facts.absent_from + (trust_after or 0.0)
    # If the clock has been stepped back since it was asked, `absent_from` has moved with it.
    too_early = inquiry.at - max(0.0, inquiry.absent_from - facts.absent_from) < trusted_at
    if by_token and facts.tokens_ahead is not None:
        if _turn_to_next_token(record, ruled_out=not (no_proof or too_early)):
            record.check_at = now
            return
        too_early = facts.earlier_token_open
    if no_proof:
        _without_proof(record, inquiry, "The check did not find it, but that is no proof.", now)
    elif too_early:
        text = "The check did not find it, but the request may still be on its way."
        _ask_again(record, inquiry, text, now, latest=trusted_at)
    else:
        record.reason = f"The check found no effect. {record.reason or ''}".strip()
        if record.attempt_id is not None:  # one doubted by a restore alone keeps its delay
            record.facts.not_before = None
        clear_doubts(record, "The check found no effect at the target.", "check", now)
        conclude(record, now)


def clear_doubts(record: Record, text: str, actor: str | None, now: float) -> None:
    facts = record.facts
    for number in facts.doubts:
        record.log(now, "nothing", text, attempt=number, actor=actor)
    facts.cleared += facts.doubts
    facts.doubts, facts.window = [], None
    facts.resend_past, facts.resent = 0, False
    facts.tokens_ahead, facts.earlier_token_open = None, False


def cannot_tell(record: Record, inquiry: Inquiry, why: str, now: float) -> None:
    if record.state == State.IN_DOUBT and record.attempt == inquiry.attempt:
        if record.facts.tokens_ahead is not None:
            _turn_to_next_token(record, ruled_out=False)
        _without_proof(record, inquiry, why, now)


def _without_proof(record: Record, inquiry: Inquiry, text: str, now: float) -> None:
    # A handler that was running when the check looked may have acted since.
    if inquiry.handler_alive or record.live or not resending.stop_asking(record):
        _ask_again(record, inquiry, text, now)
    else:
        record.log(now, "checked", text, attempt=record.attempt, actor="check")
        conclude(record, now)


def _turn_to_next_token(record: Record, *, ruled_out: bool) -> bool:
    """Whether there is one left in this round."""
    facts = record.facts
    ahead = facts.tokens_ahead or 0
    facts.earlier_token_open = not ruled_out or (ahead > 0 and facts.earlier_token_open)
    facts.tokens_ahead = (ahead + 1) % (LOST_RETRIES + 1)
    return ahead < LOST_RETRIES


def _ask_again(
    record: Record, inquiry: Inquiry, text: str, now: float, latest: float | None = None
) -> None:
    facts = record.facts
    facts.asked += 1
    next_at = now + backoff_seconds(facts.asked)
    if inquiry.handler_alive and not record.live:
        next_at = now
    record.check_at = min(next_at, latest or next_at)
    # Only the first answer is news. Later ones would make an operator's page stale for nothing.
    if facts.asked == 1:
        record.log(now, "checked", text, attempt=record.attempt, actor="check")
        conclude(record, now)
