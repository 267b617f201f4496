"""Taking a waiting workflow off its worker, and putting it back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from semel.core.attempts import AttemptResult, Outcome, is_current, report, wake
from semel.core.derive import conclude
from semel.core.record import DIVERGED, Record
from semel.core.rule import State

DIVERGED_REASON = "Diverged. "
LACKS_RESULT = "lacks_result"  # the `code` of a workflow whose child happened, but has no result
LOST = "lost/"  # with its key, the id of a child that a restore may have taken from the ledger


@dataclass(slots=True)
class Parking:
    """Everything that a pass was waiting for when it ended. The first to come wakes it."""

    why: str
    children: list[str] = field(default_factory=list)
    # The version of each of them that is settled, but has yet to get a result.
    without_result: dict[str, int] = field(default_factory=dict)
    signals: list[str] = field(default_factory=list)
    version: int | None = None  # of the workflow, when the pass last found none of those signals
    # Each timer's end, and the seconds that were left. The clock may have been stepped since.
    timers: list[tuple[float, float]] = field(default_factory=list)
    waits: dict[str, float] = field(default_factory=dict)  # the seconds left of each `wait=`
    unasked: list[str] = field(default_factory=list)  # the children for which it diverged


class Wait(NamedTuple):
    """What ends a wait: a change in one of the commands `on`, `seconds`, or one of the `signals`.

    With none of them, it lasts until `wake_early`.
    """

    why: str
    on: Sequence[Record] = ()
    seconds: float | None = None
    signals: Sequence[str] = ()


def park(
    workflow: Record, attempt_id: str, children: list[Record], parking: Parking, now: float
) -> None:
    """`children` are those of `parking.children` that still exist."""
    why = parking.why
    if not is_current(workflow, attempt_id):
        report(workflow, attempt_id, AttemptResult(Outcome.NOTHING, why, refund=True), now)
        return
    workflow.facts.wait_ends |= {name: now + left for name, left in parking.waits.items()}
    unchanged = parking.without_result
    if (
        len(children) < len(parking.children)
        or any(child.settled and child.version != unchanged.get(child.id) for child in children)
        or parking.version not in (None, workflow.version)
    ):
        park_until(workflow, attempt_id, Wait(why, seconds=0.0), now)
        return
    lengths = [max(0.0, min(ends_at - now, left)) for ends_at, left in parking.timers]
    seconds = min([*lengths, *parking.waits.values()], default=None)
    park_until(workflow, attempt_id, Wait(why, children, seconds, parking.signals), now)
    if parking.unasked and workflow.state == State.PENDING:
        workflow.code, workflow.facts.unasked = DIVERGED, parking.unasked
    elif unchanged and workflow.state == State.PENDING:
        workflow.code = LACKS_RESULT


def park_until(workflow: Record, attempt_id: str, wait: Wait, now: float) -> None:
    """End a pass. The next comes when the wait is over."""
    why, children, seconds, signals = wait
    facts = workflow.facts
    facts.parked, facts.sleeping, facts.signals = seconds is None, bool(seconds), list(signals)
    news = AttemptResult(Outcome.NOTHING, why, delay=seconds or 0.0, refund=True)
    report(workflow, attempt_id, news, now)
    for child in children:
        if workflow.id not in child.facts.waiters:
            child.facts.waiters.append(workflow.id)


def wake_early(workflow: Record, now: float) -> None:
    """As `attempts.wake`, but also if it is only waiting to be retried."""
    if workflow.state == State.PENDING:
        workflow.facts.parked = workflow.facts.sleeping = False
        workflow.facts.not_before = workflow.due_at = workflow.reason = None
        conclude(workflow, now)


def signalled(workflow: Record, name: str, signal: str, actor: str | None, now: float) -> None:
    """The version rises, which a pass that is under way takes as its cue to look again."""
    workflow.log(
        now, "signalled", f"The signal {name!r} came, with the id {signal!r}.", actor=actor
    )
    workflow.touch(now)
    if name in workflow.facts.signals:
        wake(workflow, now)


def timed_out(workflow: Record, name: str, passed_over: Sequence[str], now: float) -> None:
    text = " ".join([f"No signal {name!r} was received in time.", *passed_over[-1:]])
    workflow.log(now, "timeout", text)
    workflow.touch(now)


def divergence(action: str, new_key: str, unasked: Sequence[Record]) -> str:
    if unasked[0].id.startswith(LOST):
        return (
            f"{DIVERGED_REASON}The ledger was restored, and {action} {new_key!r} may have run as "
            f"{unasked[0].key!r}. If the target does not have that, retry the workflow with force."
        )
    more = f" and {len(unasked) - 1:,} more" if len(unasked) > 1 else ""
    return (
        f"{DIVERGED_REASON}It would start {action} {new_key!r}, but has not asked for "
        f"{unasked[0].key!r}{more} of an earlier pass. If the step was renamed, deploy "
        "ctx.child_key(new, was=old). To start it all the same, retry the workflow with force."
    )


def go_on_without_unasked(workflow: Record) -> None:
    """A person orders a diverged workflow to start the new child all the same."""
    if workflow.has_diverged:
        workflow.facts.left_behind += workflow.facts.unasked
