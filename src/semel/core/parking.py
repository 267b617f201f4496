"""Taking a waiting workflow off its worker, and putting it back."""

from collections.abc import Mapping, Sequence

from semel.core.attempts import AttemptResult, Outcome, is_current, report
from semel.core.derive import conclude
from semel.core.record import Record
from semel.core.rule import State


def park(
    workflow: Record,
    attempt_id: str,
    children: list[Record],
    why: str,
    now: float,
    without_result: Mapping[str, int] | None = None,
) -> None:
    """Take a workflow off its worker until one of these children is settled.

    `without_result` has the version of each child that is settled, but has yet to get a result.
    """
    if not is_current(workflow, attempt_id):
        report(workflow, attempt_id, AttemptResult(Outcome.NOTHING, why, refund=True), now)
        return
    unchanged = without_result or {}
    answered = any(c.settled and c.version != unchanged.get(c.id) for c in children)
    if children and not answered:
        park_until(workflow, attempt_id, children, None, why, now)
    else:
        park_until(workflow, attempt_id, (), 0.0, why, now)


def park_until(
    workflow: Record,
    attempt_id: str,
    children: Sequence[Record],
    seconds: float | None,
    why: str,
    now: float,
) -> None:
    """End a pass. The next comes after `seconds`; or without them, once a child wakes it."""
    workflow.facts.parked = seconds is None
    news = AttemptResult(Outcome.NOTHING, why, delay=seconds or 0.0, refund=True)
    report(workflow, attempt_id, news, now)
    for child in children:
        if workflow.id not in child.facts.waiters:
            child.facts.waiters.append(workflow.id)


def wake_early(workflow: Record, now: float) -> None:
    """As `attempts.wake`, but also if it is only waiting for its time."""
    if workflow.state == State.PENDING:
        workflow.facts.parked = False
        workflow.facts.not_before = workflow.due_at = workflow.reason = None
        conclude(workflow, now)
