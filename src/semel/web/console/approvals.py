"""Who has approved a command, who still must, and whether the reader may."""

from __future__ import annotations

from typing import NamedTuple

from semel.core import approval
from semel.core.record import Line, Record
from semel.core.rule import State
from semel.web.console.rendering import Visit


class Approvers(NamedTuple):
    given: list[tuple[str, Line | None]]  # each name, with its line of the history
    missing: int
    barred: list[str]  # its requesters, if it needs other people than them


def approvers_of(record: Record) -> Approvers | None:
    if (approvals := approval.approvals_of(record)) is None:
        return None
    lines = {line.actor: line for line in record.story or () if line.event == "approved"}
    requesters = filter(None, (record.actor, *record.facts.requesters))
    return Approvers(
        [(name, lines.get(name)) for name in approvals.by],
        approvals.missing,
        list(dict.fromkeys(requesters)) if record.facts.people else [],
    )


def why_not_you(visit: Visit, record: Record) -> str:
    if record.state != State.HELD or not visit.holder.may_act_as("operator"):
        return ""
    obstacle = approval.why_not_approve(record, visit.holder.name)
    return f"You cannot: it {obstacle}." if obstacle else ""
