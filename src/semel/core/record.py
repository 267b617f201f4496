"""A command as the ledger stores it: one row, its rarely needed facts, and lines of history."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, NamedTuple

from semel.core import identity
from semel.core.costs import Cap, Charge, Cost
from semel.core.limits import cut_reason
from semel.core.rule import DID_NOT_HAPPEN, FINISHED, State
from semel.core.stored import read_fields
from semel.core.terms import Terms, parse_terms

JsonPath = list[str | int]
LOST = '\n{"lost":true}'  # ends a result of which only a part could be stored
TRACE = "trace"  # in `Facts.door`: the W3C trace context of the call that submitted it
SET_ASIDE = "A worker cannot decode"  # begins the reason of a command that waits for other code
DIVERGED = "diverged"  # the `code` of a pending workflow whose children no longer fit its function
INTERRUPTED = "interrupted"  # the `code` of a command whose handler was cut off on a person's order
RESENT = "It was sent again after an unknown attempt, so it may have acted twice."
# The keys of `Facts.door` that say which door a command came by. See `Extension.origin_key`.
ORIGIN_KEYS: list[str] = []
_ONLY_A_TRACE = re.compile(r'\{"door":\{"trace":\{"traceparent":"([0-9a-f-]+)"\}\}\}')
_WHOLE_DIGEST = re.compile("[0-9a-f]{32}")


class Line(NamedTuple):
    at: float
    event: str
    attempt: int | None
    actor: str | None
    text: str | None


@dataclass(slots=True)
class Facts:
    """Stored as JSON, and only where they differ from these defaults. Most commands have none."""

    doubts: list[int] = field(default_factory=list)  # attempts that ended unknown
    cleared: list[int] = field(default_factory=list)  # doubts ruled out by a check or a person
    unreported: dict[str, int] = field(default_factory=dict)  # attempts that may yet report, by id
    stop: str | None = None  # a `Stop`: who has said that there must be no further attempt
    approved: bool = False
    needs_approval: bool = False
    forced: bool = False  # a person has ordered one more attempt despite a doubt
    resend_past: int = 0  # the attempt whose doubt need not hold up an action that resends
    resent: bool = False  # an attempt was begun past such a doubt, so it may have acted twice
    interrupt: int = 0  # the attempt whose handler a person has ordered cut off
    entered: bool = False  # the latest attempt is past `ctx.irreversible()`
    refunded: int = 0  # attempts that do not count against `max_attempts`
    not_before: float | None = None
    start_by: float | None = None
    timed_from_acceptance: bool = False  # those two were given as durations, not by a date
    token_since: float | None = None  # when its present token was first sent
    token_doubted: bool = False  # the target may hold a request under that token
    window: float | None = None  # the shortest window declared for any attempt in doubt
    absent_from: float = 0.0  # `trust_absence_after` counts from here
    checker: str | None = None  # the worker that is asking its check
    asked: int = 0  # how often the check has answered about the present doubt
    # After a restore: how far past the command's own token its check is next asked, and whether an
    # earlier token of this round was not ruled out.
    tokens_ahead: int | None = None
    earlier_token_open: bool = False
    confirmed: bool = False  # a check or a person said that it happened, not its handler
    notes: dict[str, Any] = field(default_factory=dict)
    secret_args: list[JsonPath] = field(default_factory=list)
    secret_results: list[JsonPath] = field(default_factory=list)
    digests: dict[str, str] | None = None  # of each argument, once pruning has dropped them
    any_args: bool = False  # settled elsewhere, so every repeat matches
    silent: bool = False  # fires no hooks
    parked: bool = False  # a workflow that waits, off any worker, with no time at which to go on
    sleeping: bool = False  # the same, but it goes on at `not_before` unless it is woken sooner
    signals: list[str] = field(default_factory=list)  # the names of those that would wake it
    wait_ends: dict[str, float] = field(default_factory=dict)  # of each `wait=` it was parked in
    accepted_version: int = 1  # `Terms.version` when it was accepted
    unasked: list[str] = field(default_factory=list)  # the children for which it has diverged
    corrected: bool = False  # a workflow with corrected arguments, which may want other children
    left_behind: list[str] = field(default_factory=list)  # those that a person told it to ignore
    waiters: list[str] = field(default_factory=list)  # workflows parked on this command
    culprit: str | None = None  # the child whose error failed this workflow
    # Its passes set `moved_past` on its children. Those of format 4 did not, and there the
    # children's times must show whether it went on without one.
    marks_children: bool = False
    moved_past: bool = False  # a workflow was told that it did not succeed, and went on
    retry_when_asked: bool = False  # its workflow was retried, and has yet to ask for it again
    # What its workflow passed before a correction, as `digests` and `Record.passed` have it.
    first_args: dict[str, str] | None = None
    first_passed: str | None = None
    outer_lanes: list[str] = field(default_factory=list)  # lanes that its ancestors hold
    restored: bool = False  # its children, or else its next retry, may have run and been forgotten
    dismissed: bool = False  # it failed, and a person has chosen to leave it so
    retried_with_step: bool = False  # its latest retry followed from that of a step
    undoing: str | None = None  # the `semel.undo` workflow that covers it, which makes it final
    undo: str | None = None  # the command that undoes it
    undoes: str | None = None  # of an undo or an undoing: as in its arguments, but not encrypted
    behind: str | None = None  # of an undo: the one that goes before it
    keeps_lane: bool = False  # it has finished, but holds its lane until it is undone
    people: int = 0  # how many named people must approve it; 0 if anyone may
    approvers: list[str] = field(default_factory=list)  # who has approved its present arguments
    requesters: list[str] = field(default_factory=list)  # besides `actor`; they may not approve
    # Budgets. `core/costs.py` describes the first four.
    caps: dict[str, Cap] | None = None  # the scoped caps that bind it, by budget
    child_caps: dict[str, Cap] | None = None  # those that bind only its descendants
    costs: list[Cost] | None = None
    charges: list[Charge] | None = None
    over_budget: str | None = None  # "wait" or "hold", while a cap keeps it from starting
    short_of: str | None = None  # the budget of that cap
    may_overspend: dict[str, str] | None = None  # the costs that a person has let pass their caps
    door: dict[str, Any] = field(default_factory=dict)  # kept for the door it came by

    def __post_init__(self) -> None:
        if isinstance(self.digests, dict):  # format 4 kept them whole
            self.digests = {
                name: identity.shortened(kept) if _WHOLE_DIGEST.fullmatch(str(kept)) else kept
                for name, kept in self.digests.items()
            }

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        """A `Command` may have been pickled by an older release, with fewer or other fields."""
        Facts.__init__(self, **{_FIELD_OF.get(name, name): v for name, v in state[1].items()})

    def text(self) -> str | None:
        stated = {
            name: value
            for name, value, default in zip(_FACT_NAMES, _fact_values(self), _NO_FACTS, strict=True)
            if value != default
        }
        return json.dumps(stated, separators=(",", ":")) if stated else None


# The JSON keeps its first names.
_STORED_AS = {"unreported": "unheard", "confirmed": "vouched", "dismissed": "letter_dismissed"}
_FACT_NAMES = tuple(_STORED_AS.get(f.name, f.name) for f in fields(Facts))
_fact_values = attrgetter(*(f.name for f in fields(Facts)))
_FIELD_OF = {stored: name for name, stored in _STORED_AS.items()}
_NO_FACTS = _fact_values(Facts())


@dataclass(slots=True, eq=False)
class Record:
    """The fields up to `seq` are the columns of `semel_commands`, in order."""

    id: str
    app: str
    action: str
    key: str
    created_at: float
    actor: str | None
    lane: str | None
    parent: str | None
    args: str | None  # None once pruned
    passed: str | None  # the arguments that the caller named, if not all
    terms_text: str
    changed_at: float
    state: str = State.PENDING.value
    version: int = 1
    due_at: float | None = None  # set exactly while a worker may begin it
    attempt: int = 0
    attempt_id: str | None = None
    worker: str | None = None
    began_at: float | None = None
    deadline: float | None = None
    live: int = 0  # 1 while the latest attempt's handler may still be running
    result: str | None = None  # None if there is none to give
    reason: str | None = None
    code: str | None = None
    finished_at: float | None = None
    generation: int = 0  # how often a retry has given it a new token
    unknowns: int = 0  # how many of its attempts are in doubt
    conflict: int = 0  # 1 while evidence contradicts a decision, and nobody has acknowledged that
    lane_role: str | None = None  # 'queued' or 'head' while it occupies its lane
    review_at: float | None = None  # when the passing of time alone can change its state
    check_at: float | None = None  # when its check is next to be asked
    lines: int = 0  # of history; 0 while the other columns imply all of it
    facts_text: str | None = None
    check_deadline: float | None = None  # set while its check is being asked
    # `row` derives these from the rest, so that SQL can filter on them. None of them changes when
    # a command is begun or succeeds, so the statements that do only that can leave them out.
    asked: int = 0
    set_aside: int = 0
    parked: int = 0
    confirmed: int = 0
    dismissed: int = 0
    doubt_ignored: int = 0  # it is in doubt, and its action is declared with `doubt="ignore"`
    no_effect: int = 0  # it did not happen, and is not a workflow, whose children may have acted
    origin: str | None = None  # the one of `ORIGIN_KEYS` that its facts hold
    priority: int = 0
    limit_key: str | None = None  # the values of the arguments that its limits are `per`
    queue: str = ""  # its `limit_key`, while those limits hold it back; see `store/queues.py`
    subject: str | None = None  # whom it is about
    seq: int = 0

    story: list[Line] | None = None  # its lines of history, once `rows.with_stories` has read them
    new_lines: list[Line] | None = None  # history that has yet to be written
    known_outcome: bool | None = None  # of an attempt that ended in this transaction
    held_anew: bool = False  # it was corrected in this transaction, and needs another approval
    _facts: Facts | None = None
    _damage: str | None = None

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        """Fields that an older release's pickle lacks get their defaults."""
        Record.__init__(self, **state[1])

    @property
    def facts(self) -> Facts:
        if self._facts is None:
            text = self.facts_text
            self._facts, self._damage = (
                read_fields(Facts, text, _FIELD_OF) if text else (Facts(), None)
            )
        return self._facts

    @property
    def unreadable(self) -> str | None:
        """Why its facts or terms are not understood in full. It may then be shown, not changed."""
        if self.facts_text:
            _ = self.facts
        return self._damage or parse_terms(self.terms_text)[1]

    @property
    def terms(self) -> Terms:
        return parse_terms(self.terms_text)[0]

    @property
    def trace(self) -> dict[str, str] | None:
        """Its submitter's W3C trace context. Most traced commands have no other fact to decode."""
        if self._facts is None and (bare := _ONLY_A_TRACE.fullmatch(self.facts_text or "")):
            return {"traceparent": bare[1]}
        return self.facts.door.get(TRACE)

    @property
    def token(self) -> str:
        return identity.token(self.app, self.action, self.key, self.generation)

    @property
    def tokens(self) -> list[str]:
        return identity.tokens(self.app, self.action, self.key, self.generation)

    @property
    def shown_reason(self) -> str | None:
        """Pruning stores no reason, as that would take more room than many a result."""
        pruned = self.state == State.SUCCEEDED and self.args is None and self.result is None
        if self.reason or pruned:
            return self.reason or "Its result was pruned."
        return RESENT if self.facts.resent else None

    @property
    def spent(self) -> int:
        return self.attempt - self.facts.refunded

    @property
    def settled(self) -> bool:
        """Whether lanes and workflows may move past it."""
        return self.state in FINISHED or (self.state == State.IN_DOUBT and self.terms.ignore_doubt)

    @property
    def has_diverged(self) -> bool:
        return self.code == DIVERGED and self.state == State.PENDING

    @property
    def is_waiting(self) -> bool:
        """Whether it is parked, with a time at which to go on or without one."""
        return self.facts.parked or self.facts.sleeping

    @property
    def lacks_result(self) -> bool:
        """Whether it succeeded with no result to give, other than by pruning."""
        has_none = self.result is None or self.result.endswith(LOST)
        return self.state == State.SUCCEEDED and has_none and self.args is not None

    def row(self) -> tuple[Any, ...]:
        if self._facts is not None or self.facts_text:
            facts = self.facts
            self.facts_text = self.facts_text if self._damage else facts.text()
            self.asked, self.parked = facts.asked, int(facts.parked)
            self.confirmed, self.dismissed = int(facts.confirmed), int(facts.dismissed)
            door = facts.door
            self.origin = next((key for key in ORIGIN_KEYS if key in door), None) if door else None
        self.doubt_ignored = int(self.state == State.IN_DOUBT and self.terms.ignore_doubt)
        self.no_effect = int(self.state in DID_NOT_HAPPEN and not self.terms.workflow)
        self.set_aside = int(bool(self.reason and self.reason.startswith(SET_ASIDE)))
        return tuple(column_values(self))

    def log(
        self,
        at: float,
        event: str,
        text: str | None = None,
        *,
        attempt: int | None = None,
        actor: str | None = None,
    ) -> None:
        if self.new_lines is None:
            self.new_lines = []
        self.new_lines.append(Line(at, event, attempt, actor, text and cut_reason(text)))

    def touch(self, now: float) -> None:
        """Mark it as changed, so that whoever follows or has seen the command notices."""
        self.version += 1
        self.changed_at = now

    def implied_story(self) -> list[Line]:
        """The history of a command that has only been accepted, begun once and succeeded.

        Nearly all commands are such, and not writing their lines halves the cost of each.
        """
        story = [Line(self.created_at, "accepted", None, self.actor, None)]
        if self.began_at is not None:
            story.append(Line(self.began_at, "began", 1, self.worker, None))
        if self.finished_at is not None:
            story.append(Line(self.finished_at, "happened", 1, self.worker, None))
        return story


_NAMES = [f.name for f in fields(Record)]
# What a row of format 4 lacks, until `row` is called.
ADDED_COLUMNS = {
    f.name: f.default for f in fields(Record)[_NAMES.index("check_deadline") : _NAMES.index("seq")]
}
WRITTEN_COLUMNS = tuple(_NAMES[: _NAMES.index("seq")])
column_values = attrgetter(*WRITTEN_COLUMNS)
