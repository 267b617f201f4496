"""What workers do to a record. Each step is conditional, so repeating it changes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

from semel.core import approval, charges, resending
from semel.core.derive import conclude, evidence_of, review, schedule, set_aside
from semel.core.durations import backoff_seconds
from semel.core.limits import cut_reason
from semel.core.payload import Payload
from semel.core.record import DIVERGED, Record
from semel.core.rule import DID_NOT_HAPPEN, FINISHED, Evidence, State, Stop, state_of
from semel.core.terms import Terms

# The rule gives these two states whatever else is on record, so the common path can use constants.
_ONCE_BEGUN = state_of(Evidence(under_way=True)).value
_ONCE_RETURNED = state_of(Evidence(happened=True)).value


class Outcome(Enum):
    HAPPENED = auto()
    NOTHING = auto()
    UNKNOWN = auto()


class Failure(NamedTuple):
    """A child that did not succeed, as it was when a pass was told so."""

    child: str
    state: str
    attempt: int

    @classmethod
    def of(cls, child: Record) -> "Failure":
        return cls(child.id, child.state, child.attempt)


@dataclass(slots=True)
class AttemptResult:
    """What a worker learned from its handler."""

    outcome: Outcome
    reason: str | None = None
    result: Payload | None = None
    code: str | None = None
    stop: Stop | None = None
    delay: float = 0.0
    refund: bool = False  # the attempt does not count against `max_attempts`
    culprit: str | None = None  # the child whose error failed this workflow
    # The children that a pass has been told did not succeed, since it last asked for one.
    told: Sequence[Failure] = ()


def begin_first(record: Record, attempt_id: str, worker: str, terms: Terms, now: float) -> None:
    """The columns that every begin sets. For a first attempt they are all there is to it."""
    record.state = _ONCE_BEGUN
    record.attempt += 1
    record.attempt_id = attempt_id
    record.worker = worker
    record.began_at = record.changed_at = now
    record.deadline = None if terms.workflow else now + terms.timeout
    record.terms_text = terms.text
    record.live = 1
    record.due_at = record.review_at = None
    record.version += 1


def begin(
    record: Record, attempt_id: str, worker: str, terms: Terms, now: float, exempt: bool = False
) -> bool:
    """Begin an attempt, if the rule still allows one under the action's current terms.

    It is `exempt` if the `when` of the action's approval says no to its arguments.
    """
    facts = record.facts
    if terms.workflow and facts.accepted_version > terms.version:
        cause = f"it was accepted under {facts.accepted_version}, and the code has {terms.version}."
        set_aside(record, cause, now, "its version")
        return False
    record.terms_text = terms.text
    if terms.approval and not exempt and approval.require(record, terms.people):
        conclude(record, now)
    if facts.doubts and record.spent >= terms.max_attempts:
        conclude(record, now)
    review(record, now)
    if record.due_at is None:
        return False
    resends = resending.is_allowed(record) and not evidence_of(record, now).inside_window
    begin_first(record, attempt_id, worker, terms, now)
    facts.entered = False
    facts.not_before = record.reason = record.code = None
    if terms.workflow:
        facts.start_by = None  # resuming is not starting
        facts.sleeping, facts.signals, facts.unasked = False, [], []
    record.log(now, "began", attempt=record.attempt, actor=worker)
    if resends:
        resending.note_begin(record, now)
    return True


def is_current(record: Record, attempt_id: str) -> bool:
    return record.attempt_id == attempt_id and record.state == State.RUNNING


def was_begun(record: Record, attempt_id: str) -> bool:
    """Whether this attempt is on record, even if it has been given up since."""
    return record.attempt_id == attempt_id or attempt_id in record.facts.unreported


def may_go_on(workflow: Record | None, attempt_id: str) -> bool:
    """Whether this pass may still start children and be given answers."""
    return workflow is not None and is_current(workflow, attempt_id) and not workflow.facts.stop


def enter(record: Record, attempt_id: str, now: float) -> bool:
    """Pass `ctx.irreversible()`, after which the attempt can no longer be assumed harmless."""
    in_time = record.deadline is None or now < record.deadline
    if not is_current(record, attempt_id) or not in_time or record.facts.stop:
        return False
    if not record.facts.entered:
        record.facts.entered = True
        record.log(now, "entered", attempt=record.attempt, actor=record.worker)
        conclude(record, now)
    return True


def note(record: Record, attempt_id: str, notes: dict[str, Any], now: float) -> None:
    facts = record.facts
    number = record.attempt if record.attempt_id == attempt_id else facts.unreported.get(attempt_id)
    if number is not None and {**facts.notes, **notes} != facts.notes:
        facts.notes.update(notes)
        text = ", ".join(f"{name}={value!r}" for name, value in notes.items())
        record.log(now, "noted", text, attempt=number, actor=record.worker)
        conclude(record, now)


def keep_token(record: Record, generation: int) -> None:
    """The target may hold a request under this token, so a retry must not bring a new one."""
    if record.generation == generation:
        record.facts.token_doubted = True


def finish_first(record: Record, result: str, now: float) -> None:
    """`report` for the common case: a first attempt returned, and nothing else has occurred."""
    record.state = _ONCE_RETURNED
    record.result = result
    record.live = 0
    record.finished_at = record.changed_at = now
    record.version += 1


def report(record: Record, attempt_id: str, news: AttemptResult, now: float) -> None:
    """Record how a handler ended, even if its attempt was given up long ago."""
    facts = record.facts
    on_time = is_current(record, attempt_id)
    number = record.attempt if on_time else facts.unreported.pop(attempt_id, None)
    if number is None:
        return
    if facts.undoing and record.terms.workflow and news.outcome is Outcome.HAPPENED:
        news = AttemptResult(Outcome.NOTHING, "It returned after undoing had begun.")
    latest = record.attempt_id == attempt_id
    if latest:
        record.live = 0
    if on_time:
        _end(record, news, now)
    elif news.outcome is not Outcome.HAPPENED:
        _hear_late(record, number, news, now)
    if facts.doubts:
        facts.absent_from = max(facts.absent_from, now) if facts.unreported else now
    actor = record.worker if latest else None
    if news.outcome is Outcome.HAPPENED:
        record.log(now, "happened", news.reason, attempt=number, actor=actor)
        _hear_happened(record, number, news, now, on_time=on_time)
    elif on_time or news.outcome is Outcome.NOTHING:
        record.log(now, news.outcome.name.lower(), news.reason, attempt=number, actor=actor)
    else:
        record.log(now, "exited", news.reason, attempt=number, actor=actor)
    if record.state == State.IN_DOUBT:
        record.check_at = now
    conclude(record, now, ended=on_time, happened=news.outcome is Outcome.HAPPENED)


def _end(record: Record, news: AttemptResult, now: float) -> None:
    facts = record.facts
    facts.token_since = facts.token_since or record.began_at
    if news.refund:
        facts.refunded += 1
    else:
        facts.forced, facts.wait_ends = False, {}
        if facts.interrupt != record.attempt:  # which says nothing of the target's health
            record.known_outcome = news.outcome is not Outcome.UNKNOWN
    if news.outcome is Outcome.NOTHING and len(facts.doubts) < 2:
        facts.resent = False
    if news.outcome is Outcome.UNKNOWN:
        _doubt(record, record.terms)
    if news.outcome is not Outcome.HAPPENED:
        facts.not_before = now + news.delay
        _take_reason(record, news)


def _take_reason(record: Record, news: AttemptResult) -> None:
    facts = record.facts
    called_off = facts.stop in (Stop.CANCELLED, Stop.STOPPED)
    if not called_off or news.outcome is Outcome.UNKNOWN:
        record.reason = news.reason and cut_reason(news.reason)
        record.code = news.code
    facts.stop = facts.stop or (news.stop and news.stop.value)
    facts.culprit, facts.marks_children = news.culprit, news.culprit is not None


def _doubt(record: Record, terms: Terms) -> None:
    facts = record.facts
    facts.window = min(terms.window, facts.window or 0.0) if facts.doubts else terms.window
    facts.doubts.append(record.attempt)
    facts.token_doubted = True
    resending.note_doubt(record, terms)


def _hear_late(record: Record, number: int, news: AttemptResult, now: float) -> None:
    facts = record.facts
    if number not in facts.doubts:
        return
    if news.outcome is Outcome.NOTHING:
        facts.doubts.remove(number)
        facts.refunded = min(facts.refunded + news.refund, record.attempt)
        if facts.confirmed and not facts.doubts:
            flag_conflict(record, "It was settled as happened, but its handler did nothing.", now)
    if number == record.attempt and record.state not in FINISHED:
        facts.not_before = now + news.delay
        _take_reason(record, news)


def _hear_happened(
    record: Record, number: int, news: AttemptResult, now: float, *, on_time: bool
) -> None:
    facts, terms = record.facts, record.terms
    charges.keep(record, number)
    if number in facts.doubts:
        facts.doubts.remove(number)
    may_repeat = facts.confirmed or facts.resent or terms.window or terms.workflow
    claim = f"Attempt {number} happened"
    ruled_out = flag_if_ruled_out(record, claim, None, now, attempt=number, by_its_handler=True)
    if not ruled_out and record.state == State.SUCCEEDED and not may_repeat:
        flag_conflict(record, f"Attempt {number} happened as well as another.", now)
    facts.confirmed = False
    if record.state == State.SUCCEEDED and not record.lacks_result:
        return  # callers may have been given the first answer, so it stands
    if record.state == State.RUNNING and not on_time and record.attempt_id:
        facts.unreported[record.attempt_id] = record.attempt
    keep_result(record, news.result, news.reason)


def keep_result(record: Record, result: Payload | None, reason: str | None) -> None:
    record.result = result.text if result else None
    record.facts.secret_results = list(result.secrets) if result else []
    record.reason = reason and cut_reason(reason)
    record.code = record.facts.not_before = None


def flag_if_ruled_out(
    record: Record,
    claim: str,
    actor: str | None,
    now: float,
    *,
    attempt: int | None = None,
    by_its_handler: bool = False,
) -> bool:
    """Someone says that the effect happened. That is a conflict if no attempt could have done it.

    Callers may have been told that it did not happen, so a person must look.
    """
    facts = record.facts
    if by_its_handler:  # which need not have been in doubt, as a workflow's pass never is
        possible = record.state not in DID_NOT_HAPPEN
    else:
        possible = bool(facts.doubts) or (attempt is None and record.state == State.RUNNING)
    if ruled_out := attempt in facts.cleared or not possible:
        flag_conflict(record, f"{claim} after it had been ruled out.", now, actor)
    return ruled_out


def flag_conflict(record: Record, text: str, now: float, actor: str | None = None) -> None:
    record.conflict = 1
    record.log(now, "conflict", text, actor=actor)


@dataclass(frozen=True, slots=True)
class NoAnswer:
    """Why an attempt is given up although its handler has not reported."""

    reason: str
    gone_at: float | None = None  # from when the handler is taken to be gone; None while it lives
    proven: bool = False  # it is dead, so no late report can come
    clean: bool = False  # a shutdown, which spends no attempt that did nothing
    backoff: float | None = None  # the action's own, where its code is at hand


def give_up(
    record: Record, attempt_id: str, no_answer: NoAnswer, current: Terms | None, now: float
) -> None:
    """Stop waiting for an attempt: it is overdue, or its worker is gone."""
    if record.attempt_id != attempt_id or not record.live:
        return
    facts = record.facts
    running = record.state == State.RUNNING
    if not running and no_answer.gone_at is None:
        return
    if running:
        _end_without_answer(record, no_answer, record.terms.stricter(current), now)
        facts.unreported[attempt_id] = record.attempt
    if no_answer.gone_at is not None:
        record.live = 0
        facts.absent_from = max(facts.absent_from, no_answer.gone_at)
        if no_answer.proven:
            facts.unreported.pop(attempt_id, None)
        if record.state == State.IN_DOUBT:
            record.check_at = now
    conclude(record, now, ended=True)


def _end_without_answer(record: Record, no_answer: NoAnswer, terms: Terms, now: float) -> None:
    harmless = terms.workflow or (terms.prepares and not record.facts.entered)
    refund = terms.workflow or (harmless and no_answer.clean)
    outcome = Outcome.NOTHING if harmless else Outcome.UNKNOWN
    backoff = backoff_seconds(record.spent) if no_answer.backoff is None else no_answer.backoff
    delay = 0.0 if refund else backoff
    _end(record, AttemptResult(outcome, no_answer.reason, delay=delay, refund=refund), now)
    if not harmless:
        record.facts.window = min(record.facts.window or 0.0, terms.window)
        resending.note_doubt(record, terms)
    record.log(now, outcome.name.lower(), no_answer.reason, attempt=record.attempt)


def still_alive(record: Record, attempt_id: str, now: float) -> None:
    """A worker that was taken for dead says that this handler is running after all."""
    unreported = record.attempt_id == attempt_id and attempt_id in record.facts.unreported
    if unreported and not record.settled:
        record.live = 1
        schedule(record, now)


def wake(workflow: Record, now: float) -> None:
    facts = workflow.facts
    if facts.parked or facts.sleeping:
        facts.parked = facts.sleeping = False
        facts.not_before = workflow.due_at = None
        if workflow.code != DIVERGED:  # which stands until a pass shows otherwise
            workflow.reason = None
        conclude(workflow, now)


def doubt_next_retry(record: Record, now: float, actor: str | None) -> None:
    """It looks finished, but its next retry may have run in the time that a restore has lost."""
    if not record.facts.restored:
        record.facts.restored = True
        text = "The ledger was restored from an earlier copy, and this may have been retried since."
        record.log(now, "restored", text, actor=actor)
        record.touch(now)


def doubt_this_retry(record: Record, now: float) -> None:
    """For a command that has just been retried. It acts only on what `doubt_next_retry` marked."""
    if record.facts.restored and not record.terms.workflow:
        record.facts.restored = False
        doubt_after_restore(record, now, None)


def doubt_after_restore(record: Record, now: float, actor: str | None) -> None:
    """The ledger went back in time, so an unfinished command may have run in the part it lost."""
    facts = record.facts
    if record.state in FINISHED:
        return
    reason = "The ledger was restored from an earlier copy, and this may have run since."
    record.log(now, "restored", reason, actor=actor)
    running = record.state == State.RUNNING
    if running and record.attempt_id:
        facts.unreported[record.attempt_id] = record.attempt
    record.live = 0
    if record.terms.workflow:
        facts.restored = True
        facts.refunded += running
    else:
        if not running and not (facts.doubts and record.state == State.IN_DOUBT):
            record.attempt += 1
            record.attempt_id = None
            facts.refunded += 1
        if record.attempt not in facts.doubts:
            _doubt(record, record.terms)
            record.log(now, "unknown", reason, attempt=record.attempt)
        facts.window, facts.forced, facts.tokens_ahead = 0.0, False, 0
        facts.resend_past = 0
        facts.absent_from = max(facts.absent_from, now + record.terms.timeout)
        record.reason = reason
    conclude(record, now, ended=True)
