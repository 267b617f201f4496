"""Approval of a command's exact arguments, by anyone or by a number of named people."""

import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from semel.core.record import Record


class Approvals(NamedTuple):
    """Who has approved a command's present arguments, and how many more people must."""

    by: tuple[str, ...]
    missing: int


class Demand(NamedTuple):
    """What corrected arguments need, apart from what the command's stored terms say."""

    exempt: bool = False  # its action's `when` has been asked, and said no
    people_above: int | None = None  # if a workflow above it has an approval: of how many people
    requesters: tuple[str | None, ...] = ()  # of those workflows


def approvals_of(record: Record) -> Approvals | None:
    facts = record.facts
    if not facts.needs_approval:
        return None
    missing = 0 if facts.approved else max(1, facts.people - len(facts.approvers))
    return Approvals(tuple(facts.approvers), missing)


def spoken(record: Record) -> str:
    """A sentence on how many named people must still approve it. Empty if none must."""
    approvals = approvals_of(record)
    if approvals is None or not (record.facts.people and approvals.missing):
        return ""
    people = "person" if approvals.missing == 1 else "people"
    if approvals.by:
        return f"Approved by {', '.join(approvals.by)}; {approvals.missing} more {people} must."
    return f"{approvals.missing} {people} other than its requester must approve it."


def require(record: Record, people: int) -> bool:
    """Require at least this many approvers. Returns whether that is more than before."""
    facts = record.facts
    if facts.needs_approval and people <= facts.people:
        return False
    facts.needs_approval, facts.people = True, max(people, facts.people)
    if facts.people:  # anyone's approval may have been enough until a deploy
        facts.approvers = [name for name in facts.approvers if not _is_requester(record, name)]
        facts.approved = len(facts.approvers) >= facts.people
    return True


def add_requesters(record: Record, names: Iterable[str | None]) -> None:
    for name in names:
        if name is not None and not _is_requester(record, name):
            record.facts.requesters.append(name)


def ask_again(record: Record, corrector: str | None, demand: Demand) -> None:
    """Its arguments have changed, and no approval was of these."""
    facts, terms = record.facts, record.terms
    own = (facts.needs_approval or terms.approval) and not demand.exempt
    people = max(facts.people, terms.people) if own else 0
    facts.needs_approval = own or demand.people_above is not None
    facts.people = max(people, demand.people_above or 0)
    facts.approved, facts.approvers = False, []
    add_requesters(record, (corrector, *demand.requesters))
    record.held_anew = True


def why_not_approve(record: Record, name: str | None) -> str | None:
    if not record.facts.people:
        return None
    if name is None or not _person(name):
        return "needs the approval of named people, so say who you are with actor"
    if _is_requester(record, name):
        return f"was requested or corrected by {name}, so someone else must approve it"
    is_about_a_cap = record.facts.over_budget == "hold"  # which one approver may let it pass
    if _person(name) in map(_person, record.facts.approvers) and not is_about_a_cap:
        return f"has been approved by {name} already, and needs someone else's approval too"
    return None


def add(record: Record, name: str | None) -> None:
    facts = record.facts
    facts.approvers += [] if name is None else [name]
    facts.approved = len(facts.approvers) >= facts.people


def _is_requester(record: Record, name: str) -> bool:
    requesters = filter(None, (record.actor, *record.facts.requesters))
    return _person(name) in map(_person, requesters)


def _person(name: str) -> str:
    """Another spelling of a name, or the same name at the command line, is no other person."""
    return unicodedata.normalize("NFKC", name).casefold().strip().removeprefix("cli:")
