"""What people may decide about a command. A refused decision leaves the record untouched."""

from dataclasses import dataclass

from semel.core import approval, budgets, parking
from semel.core.approval import Demand
from semel.core.attempts import flag_if_ruled_out, keep_result
from semel.core.changes import describe_changes
from semel.core.checks import clear_doubts, confirm
from semel.core.derive import conclude
from semel.core.errors import NotAllowed, Stale
from semel.core.limits import cut_reason
from semel.core.payload import Payload, digests
from semel.core.record import Record
from semel.core.rule import FINISHED, State, Stop

_DECISIONS = ("approved", "retried", "resolved", "cancelled", "stopped", "dismissed")


@dataclass(frozen=True, slots=True)
class Signature:
    """Who decides, why, and which version of the command they were looking at."""

    actor: str | None = None
    note: str | None = None
    version: int | None = None

    def says(self, what: str) -> str:
        by = f" by {self.actor}" if self.actor else ""
        return cut_reason(f"{what}{by}: {self.note}" if self.note else f"{what}{by}.")


def require_version(record: Record, by: Signature) -> None:
    """If the record has its history, the refusal says who last decided what."""
    if by.version is not None and by.version != record.version:
        raise Stale(
            f"{named(record)} has changed since you saw it: {_last_decision(record)}"
            f"it is now {record.state.replace('_', ' ')}, at version {record.version}; "
            "look at it again"
        )


def _last_decision(record: Record) -> str:
    story = record.story or []
    for place, line in reversed(list(enumerate(story))):
        if line.event in _DECISIONS:
            what = line.event
            following = story[place + 1].event if story[place + 1 :] else ""
            if what == "resolved" and following in ("happened", "nothing"):
                what += " as happened" if following == "happened" else " as not happened"
            if what == "retried" and place and story[place - 1].event == "corrected":
                what = "corrected"
            return f"it was last {what}{f' by {line.actor}' if line.actor else ''}, and "
    return ""


def resolve_happened(
    record: Record, result: Payload | None, why: str | None, by: Signature, now: float
) -> None:
    if _acknowledges_conflict(record, by, now):
        return
    if record.state == State.SUCCEEDED or not record.facts.cleared:
        _require_doubt(record)
    ruled_out = None if record.facts.doubts else record.facts.cleared[-1]
    flag_if_ruled_out(record, "It is said to have happened", by.actor, now, attempt=ruled_out)
    record.log(now, "resolved", by.note, actor=by.actor)
    confirm(record, result, why, by.says("Resolved as happened"), by.actor, now)


def supply_result(record: Record, result: Payload, by: Signature, now: float) -> None:
    """For a command that is known to have happened, and has no result that a caller could get."""
    keep_result(record, result, None)
    record.log(now, "resolved", by.says("Result supplied"), actor=by.actor)
    conclude(record, now)


def resolve_absent(record: Record, by: Signature, now: float) -> None:
    _require_doubt(record)
    if record.state == State.RUNNING:
        raise NotAllowed(f"{named(record)} has an attempt under way; wait for it to end")
    record.reason = by.says("Resolved as not happened")
    record.facts.stop = record.facts.stop or Stop.RESOLVED.value
    record.facts.forced = False
    record.log(now, "resolved", by.note, actor=by.actor)
    clear_doubts(record, record.reason, by.actor, now)
    conclude(record, now)


def _acknowledges_conflict(record: Record, by: Signature, now: float) -> bool:
    """Resolving a conflict as happened says that a person has seen it. The result stands."""
    if not (record.conflict and record.state == State.SUCCEEDED):
        return False
    record.conflict = 0
    record.log(now, "resolved", by.says("Conflict acknowledged"), actor=by.actor)
    conclude(record, now)
    return True


def _require_doubt(record: Record) -> None:
    if record.state in FINISHED or not record.facts.doubts:
        raise NotAllowed(f"{named(record)} is {record.state}, with no attempt in doubt to resolve")


def why_not_retryable(record: Record) -> str | None:
    if record.state in (State.SUCCEEDED, State.RUNNING):
        return f"is {record.state}"
    if record.facts.undoing:
        return "is final, as undoing has begun"
    if record.facts.stop == Stop.CANCELLED:
        return "was cancelled, which is final"
    return None


def retry(
    record: Record,
    force: bool,
    args: Payload | None,
    by: Signature,
    now: float,
    *,
    keep_times: bool = False,
    demand: Demand | None = None,
) -> None:
    facts = record.facts
    require_retryable(record, force, args, by)
    # A 409 may mean that the target is still working on a request with this token.
    facts.token_doubted = facts.token_doubted or record.code == "409"
    refused_cleanly = facts.stop == Stop.REFUSED and not facts.token_doubted
    # A workflow's token stays, because its children's keys may have been made from it.
    if (args is not None or refused_cleanly) and not record.terms.workflow:
        record.generation += 1
        facts.token_since, facts.token_doubted = None, False
    changes = None if args is None else describe_changes(record, args)
    if args is not None:
        if record.parent is not None and record.args is not None and facts.first_args is None:
            facts.first_args, facts.first_passed = digests(record.args), record.passed
        record.args, record.passed, record.limit_key = args.text, args.passed, None
        facts.secret_args, facts.digests, facts.any_args = list(args.secrets), None, False
        facts.corrected = record.terms.workflow
        facts.notes = {}  # they were about the old arguments
        approval.ask_again(record, by.actor, demand or Demand())
    facts.forced = force and bool(facts.doubts)
    facts.refunded = record.attempt
    budgets.forget_decision(record)
    if not keep_times:
        facts.start_by = facts.not_before = None
    facts.stop = facts.culprit = None
    facts.marks_children = facts.moved_past = facts.retry_when_asked = False
    facts.retried_with_step = False
    if force:
        parking.go_on_without_unasked(record)
    facts.parked = facts.sleeping = facts.dismissed = False
    record.reason = record.code = record.due_at = None
    what = "Forced" if facts.forced else "Retried with corrected arguments" if args else "Retried"
    if changes:
        record.log(now, "corrected", changes, actor=by.actor)
    record.log(now, "retried", by.says(what), actor=by.actor)
    conclude(record, now)


def note_retry_with_step(workflow: Record) -> None:
    """So that a program which goes on to retry the workflow as well is not refused."""
    workflow.facts.retried_with_step = True


def forget_first_arguments(child: Record) -> None:
    """Its workflow now passes the new arguments itself, so the old ones are no repeat any more."""
    child.facts.first_args = None


def retry_for_repeat(record: Record, args: Payload, now: float) -> None:
    """Where no person is needed: a repeat of the key is the retry, and brings its own arguments."""
    corrected = not record.facts.doubts and record.args != args.text
    if corrected or record.state == State.FAILED:
        by = Signature(note="Its key came with a new request.")
        retry(record, False, args if corrected else None, by, now)


def require_retryable(record: Record, force: bool, args: Payload | None, by: Signature) -> None:
    name = named(record)
    if obstacle := why_not_retryable(record):
        raise NotAllowed(f"{name} {obstacle}, so it cannot be retried")
    if args is not None and (record.facts.doubts or record.live):
        raise NotAllowed(f"{name} may have happened, so its arguments cannot be corrected")
    if args is None and record.args is None:
        raise NotAllowed(f"{name} had its arguments pruned; give them again to retry it")
    risky = record.state == State.IN_DOUBT or (force and record.facts.doubts)
    if risky and not (force and by.version is not None):
        raise NotAllowed(
            f"{name} is in doubt, so a retry could act twice. Resolve it, "
            f"or retry with force and its version ({record.version})"
        )


def call_off(record: Record, stop: Stop, by: Signature, now: float) -> None:
    """Allow no further attempt. An effect under way is left to finish."""
    facts = record.facts
    if facts.stop in (Stop.CANCELLED, stop) and record.state != State.SUCCEEDED:
        return
    if record.state in (State.SUCCEEDED, State.FAILED):
        raise NotAllowed(f"{named(record)} has already {record.state}, so it cannot be cancelled")
    facts.stop, facts.forced = stop.value, False
    text = by.says(stop.value.capitalize())
    if not facts.doubts:
        record.reason = text
    record.log(now, stop.value, text, actor=by.actor)
    conclude(record, now)


def make_final(record: Record, why: str, by: Signature, now: float) -> None:
    """Rule out any further attempt, even by a retry. A failure keeps its state and its reason."""
    if record.state not in FINISHED:
        call_off(record, Stop.CANCELLED, by, now)
    elif record.state != State.SUCCEEDED and record.facts.stop != Stop.CANCELLED:
        record.facts.stop = Stop.CANCELLED.value
        record.log(now, "closed", why, actor=by.actor)
        record.version += 1


def hold(record: Record, why: str, people: int, now: float) -> None:
    """Demand a fresh approval of a command that has yet to begin, whatever its action declares."""
    approval.require(record, people)
    record.facts.approved, record.facts.approvers = False, []
    record.reason = cut_reason(why)
    record.log(now, "held", record.reason)
    conclude(record, now)


def approve(record: Record, by: Signature, now: float) -> None:
    if record.state != State.HELD:
        raise NotAllowed(f"{named(record)} is {record.state}, not held for approval")
    if obstacle := approval.why_not_approve(record, by.actor):
        raise NotAllowed(f"{named(record)} {obstacle}")
    if record.facts.over_budget == "hold":
        budgets.allow_overspend(record)
    else:
        approval.add(record, by.actor)
    record.log(now, "approved", by.says("Approved"), actor=by.actor)
    conclude(record, now)


def dismiss(record: Record, by: Signature, now: float) -> None:
    """A failed command asks for no more attention. It stays failed, and can still be retried."""
    if record.state != State.FAILED:
        raise NotAllowed(f"{named(record)} is {record.state}, so there is no failure to dismiss")
    if not record.facts.dismissed:
        record.facts.dismissed = True
        record.log(now, "dismissed", by.says("Dismissed"), actor=by.actor)
        record.touch(now)


def named(record: Record) -> str:
    return f"{record.action} {record.key!r}"


def lift_stop(record: Record, by: Signature, now: float) -> None:
    """For a child that was stopped with its workflow, and has not finished when that goes on."""
    record.facts.stop, record.facts.retry_when_asked = None, False
    record.log(now, "retried", by.says("Retried"), actor=by.actor)
    conclude(record, now)


def retry_when_asked(child: Record, by: Signature, now: float) -> None:
    """Leave the child as it is until a pass asks for it, which says what its arguments are."""
    if not child.facts.retry_when_asked:
        child.facts.retry_when_asked = True
        text = "It will be retried when its workflow asks for it again."
        child.log(now, "deferred", text, actor=by.actor)
        child.touch(now)


def move_past(child: Record, workflow: Record, now: float) -> None:
    """Had the child succeeded, the workflow might have gone another way, so both must not act."""
    if child.state != State.SUCCEEDED and not child.facts.moved_past:
        child.facts.moved_past, child.facts.retry_when_asked = True, False
        child.log(now, "passed", f"The workflow {named(workflow)} went on without it.")
        child.touch(now)
