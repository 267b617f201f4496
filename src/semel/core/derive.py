"""Applies the one rule to a record, and works out when it next needs a worker."""

from semel.core import resending
from semel.core.limits import SET_ASIDE_SECONDS, cut_reason
from semel.core.record import SET_ASIDE, Record
from semel.core.rule import FINISHED, WAITING, Evidence, State, Stop, state_of

# A repeat must end "well inside" the target's window: its clock is not ours.
USABLE_SHARE_OF_WINDOW = 0.9


def last_safe_start(record: Record) -> float | None:
    """The latest moment at which an attempt in doubt may be repeated, if there is one."""
    facts, terms = record.facts, record.terms
    window = min(facts.window or 0.0, terms.window)
    if not window or facts.token_since is None:
        return None
    return facts.token_since + USABLE_SHARE_OF_WINDOW * window - terms.timeout


def evidence_of(record: Record, now: float) -> Evidence:
    facts = record.facts
    last_start = last_safe_start(record)
    return Evidence(
        happened=record.state == State.SUCCEEDED,
        under_way=record.state == State.RUNNING,
        unknown=bool(facts.doubts),
        stop=Stop(facts.stop) if facts.stop else None,
        attempts_remain=record.spent < record.terms.max_attempts,
        inside_window=last_start is not None and max(now, facts.not_before or now) < last_start,
        forced=facts.forced,
        awaits_approval=(facts.needs_approval and not facts.approved)
        or facts.over_budget == "hold",
        resends=resending.is_allowed(record),
    )


def conclude(record: Record, now: float, *, ended: bool = False, happened: bool = False) -> None:
    """Finish a change: derive the state from the evidence, and raise the version."""
    facts = record.facts
    evidence = evidence_of(record, now)
    evidence = evidence._replace(
        happened=evidence.happened or happened, under_way=evidence.under_way and not ended
    )
    state = state_of(evidence)
    if state in WAITING and facts.start_by is not None and now >= facts.start_by:
        facts.stop = Stop.EXPIRED.value
        record.reason = "Not started in time: start_within has passed."
        record.log(now, "expired", record.reason)
        state = state_of(evidence._replace(stop=Stop.EXPIRED))
    if (record.state, state) == (State.FAILED, State.CANCELLED):
        state = State.FAILED  # it was made final later, and callers were told that it failed
    if state != record.state:
        record.state = state.value
        record.finished_at = now if state in FINISHED else None
        record.check_at = now if state == State.IN_DOUBT else None
        facts.asked = 0
    record.unknowns = len(facts.doubts)
    record.touch(now)
    schedule(record, now)


def schedule(record: Record, now: float) -> None:
    """Set the columns by which workers find the command. They carry no meaning of their own."""
    facts = record.facts
    if record.lane is not None:
        occupies = record.live or not record.settled or facts.keeps_lane
        record.lane_role = (record.lane_role or "queued") if occupies else None
    if record.state != State.PENDING:
        facts.parked = facts.sleeping = False
        facts.signals, facts.unasked = [], []
    record.queue = ""
    startable = not (record.live or facts.parked or record.lane_role == "queued")
    if record.state == State.PENDING and startable:
        record.due_at = facts.not_before or record.due_at or now
    else:
        record.due_at = None
    needs_window = facts.doubts and not (facts.forced or resending.is_allowed(record))
    limits = [facts.start_by, last_safe_start(record) if needs_window else None]
    moments = [moment for moment in limits if moment is not None]
    record.review_at = min(moments) if moments and record.state in WAITING else None


def head_its_lane(record: Record, now: float) -> None:
    record.lane_role = "head"
    schedule(record, now)


def set_aside(record: Record, cause: str, now: float, part: str = "its arguments") -> bool:
    """This worker's code cannot take this part of it, but another's may. Returns if it is news."""
    reason = cut_reason(f"{SET_ASIDE} {part}: {cause}")
    if is_news := record.reason != reason:
        record.reason = reason
        conclude(record, now)
    record.facts.not_before = now + SET_ASIDE_SECONDS
    schedule(record, now)
    return is_news


def review(record: Record, now: float) -> None:
    """Apply the passing of time: `start_within` ends, or the target's window closes."""
    start_by = record.facts.start_by
    if (record.reason or "").startswith(f"{SET_ASIDE} its row"):  # which has been mended since
        record.reason = None
    if record.state in WAITING and state_of(evidence_of(record, now)) == State.IN_DOUBT:
        record.reason = "Not repeated: the target may no longer remember the token."
        if record.facts.resend_past:
            record.reason = "Not repeated: its action is no longer declared to resend."
        record.log(now, "expired", record.reason)
        conclude(record, now)
    elif record.state in WAITING and start_by is not None and now >= start_by:
        conclude(record, now)
    else:
        schedule(record, now)
