"""From a caller's request to a new record."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from semel.core import approval, attempts, budgets
from semel.core.budgets import Price
from semel.core.codec import Codec
from semel.core.costs import Cap
from semel.core.derive import conclude, schedule
from semel.core.identity import UNDO_ACTION
from semel.core.payload import Payload, compact_json
from semel.core.record import TRACE, Facts, Record
from semel.core.terms import Terms

# The facts of a workflow, as they are stored, that have no bearing on a child which is an action.
_NOT_HANDED_DOWN = frozenset(
    {"refunded", "token_since", "accepted_version", "timed_from_acceptance", "wait_ends"}
    | {"approved", "needs_approval", "secret_args", "notes", "waiters", "door"}
)


@dataclass(slots=True)
class Draft:
    """A command that has not been accepted yet. Its random id tells a repeat from the original."""

    id: str
    app: str
    action: str
    key: str
    args: Payload
    terms: Terms
    actor: str | None = None
    lane: str | None = None
    delay: float = 0.0
    not_before: float | None = None
    start_within: float | None = None
    parent: str | None = None
    parent_attempt: str | None = None  # accepted only while this pass of the parent is current
    # The parent's stored facts, if the draft is bare apart from its parent. While the parent still
    # has exactly these, the child inherits nothing, and so a fast statement may insert it.
    parent_facts: str | None = None
    door: dict[str, Any] | None = None
    exempt: bool = False  # the `when` of its action's approval said no
    refusal: str | None = None  # set by the store, if a cap does not let it be accepted
    moved_past: Sequence[attempts.Failure] = ()  # what the pass had heard of before it asked
    codec: Codec | None = None  # set in a workflow, for `differs_from`
    price: Price | None = None  # if its action declares a cost
    caps: dict[str, Cap] | None = None  # scoped caps for it and its descendants
    child_caps: dict[str, Cap] | None = None  # for its descendants only
    priority: int | None = None  # None for that of its parent, or else 0
    limit_key: str | None = None
    subject: str | None = None  # None for that of its parent
    trace: dict[str, str] | None = None  # its submitter's W3C trace context

    @property
    def is_bare(self) -> bool:
        """Whether it concerns no other row, is due at once, and has no fact but its trace."""
        # One expression with no calls, because this is asked about every command.
        return not (
            self.lane is not None
            or self.parent is not None
            or self.not_before is not None
            or self.start_within is not None
            or self.terms.approval
            or self.terms.version != 1
            or self.delay
            or self.caps
            or self.child_caps
            or (self.price and self.price.costs)
            or self.priority
            or self.limit_key
            or self.subject
            or self.args.secrets
            or self.door
        )

    def differs_from(self, record: Record) -> bool:
        """Whether a workflow's child has other arguments than this."""
        assert self.codec is not None
        return bool(self.codec.differing(record, self.args))

    def was_corrected_in(self, record: Record) -> bool:
        """Whether a workflow passes what it always did, and a person has corrected that since."""
        facts = record.facts
        if facts.first_args is None or self.codec is None:
            return False
        first = Facts(digests=facts.first_args)
        return not self.differs_from(
            replace(record, args=None, passed=facts.first_passed, _facts=first)
        )


def new_record(draft: Draft, now: float, parent: Record | None = None) -> Record:
    record = plain_record(draft, now)
    if (draft.parent_facts is None or parent is not None) and not draft.is_bare:
        record.facts_text = None
        _add_facts(record, draft, now, parent)
    return record


def plain_record(draft: Draft, now: float) -> Record:
    """The whole record of a draft that is bare, apart from a parent that hands nothing down."""
    args = draft.args
    record = Record(
        draft.id,
        draft.app,
        draft.action,
        draft.key,
        now,
        draft.actor,
        draft.lane,
        draft.parent,
        args.text,
        args.passed,
        draft.terms.text,
        now,
    )
    record.due_at = now
    if draft.trace:
        record.facts_text = facts_of_trace(draft.trace)
    return record


def facts_of_trace(trace: dict[str, str]) -> str:
    """What `Facts.text` gives for a bare draft, at a fraction of its cost."""
    return compact_json({"door": {TRACE: trace}})


def plain_parents_facts(workflow: Record) -> str | None:
    """For `Draft.parent_facts`. None unless its children are known to take nothing from it."""
    text = workflow.facts_text or ""
    own_facts_only = not text or _NOT_HANDED_DOWN.issuperset(json.loads(text))
    return (
        text
        if own_facts_only and not (workflow.lane or workflow.priority or workflow.subject)
        else None
    )


def silent_record(draft: Draft, now: float) -> Record:
    """A new record that fires no hooks, as those are meant for the app's own commands."""
    record = new_record(draft, now)
    record.facts.silent = True
    return record


def finished_record(draft: Draft, worker: str, result: str, now: float) -> Record:
    """A command whose whole effect is the transaction that inserts it. It fires no hooks."""
    record = silent_record(draft, now)
    attempts.begin_first(record, draft.id, worker, draft.terms, now)
    attempts.finish_first(record, result, now)
    return record


def _add_facts(record: Record, draft: Draft, now: float, parent: Record | None) -> None:
    facts = record.facts
    record.limit_key = draft.limit_key
    record.subject = draft.subject or (parent.subject if parent else None)
    record.priority = (
        (parent.priority if parent else 0) if draft.priority is None else draft.priority
    )
    facts.secret_args = list(draft.args.secrets)
    facts.door = (draft.door or {}) | ({TRACE: draft.trace} if draft.trace else {})
    due = max(now + draft.delay, draft.not_before or now)
    facts.not_before = due if due > now else None
    if draft.start_within is not None:
        facts.start_by = (draft.not_before or due) + draft.start_within
    if draft.not_before is None and (draft.delay or draft.start_within is not None):
        facts.timed_from_acceptance = True
    if parent is not None:
        facts.outer_lanes = [*parent.facts.outer_lanes, *([parent.lane] if parent.lane else [])]
    facts.caps, facts.child_caps = draft.caps, draft.child_caps
    # What a workflow may spend does not limit what it may take back.
    if parent is not None and not draft.action.startswith(UNDO_ACTION):
        budgets.inherit_caps(record, parent, draft.caps)
    if draft.price is not None:
        budgets.set_price(record, draft.price)
    if draft.terms.version != 1:
        facts.accepted_version = draft.terms.version
        # Stored history keeps it off the fast statements, so `attempts.begin` checks the version.
        record.new_lines = record.implied_story()
    if parent is not None and (draft.terms.approval or draft.terms.workflow):
        approval.add_requesters(record, (parent.actor, *parent.facts.requesters))
    if draft.terms.approval and not draft.exempt:
        approval.require(record, draft.terms.people)
    schedule(record, now)
    if parent is not None and parent.facts.restored:
        record.new_lines = record.implied_story()
        attempts.doubt_after_restore(record, now, None)
        record.version = 1
    elif facts.needs_approval:
        record.new_lines = record.implied_story()
        conclude(record, now)
        record.version = 1
