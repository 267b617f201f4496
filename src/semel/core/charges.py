"""What a command has taken from budgets.

A charge belongs to attempts, and follows their evidence: it is held while one of them is under way,
unknown or has happened. It is all in the command's facts, so a process without the app's code can
return a charge, and take it again.
"""

from __future__ import annotations

from collections.abc import Iterable
from decimal import Decimal
from typing import NamedTuple

from semel.core.amounts import exact, less, total
from semel.core.costs import APP_WIDE, Charge, Cost
from semel.core.periods import Period, period_at
from semel.core.record import Record
from semel.core.rule import DID_NOT_HAPPEN, State


class Account(NamedTuple):
    """A row of `semel_spending`."""

    scope: str
    app: str
    budget: str
    value: str
    period: float


Changes = list[tuple[Account, Decimal]]


def account_of(record: Record, charge: Charge) -> Account:
    return Account(charge["scope"], record.app, charge["budget"], charge["value"], charge["period"])


def held_by(record: Record) -> Changes:
    found = record.facts.charges or ()
    return [(account_of(record, c), exact(c["amount"])) for c in found if c["held"]]


def period_of(cost: Cost, now: float) -> Period:
    return period_at(now, cost.get("every"), cost.get("timezone"))


def _covering(record: Record, cost: Cost, now: float) -> list[Charge]:
    """A repeat that the target deduplicates is paid for, unless it falls into a new period."""
    facts, period = record.facts, period_of(cost, now).start
    found = [
        charge
        for charge in facts.charges or ()
        if charge["held"]
        and (charge["scope"], charge["budget"]) == (cost["scope"], cost["budget"])
        and charge["value"] == cost["value"]
        and (charge.get("standing") or (charge["period"] == period and not _may_act_again(record)))
    ]
    # Children may spend all of a workflow's raised cost now, so an earlier period pays no part.
    periods = {charge["period"] for charge in found}
    paid_in = next((p for p in sorted(periods) if pays_all(found, p, cost)), period)
    return [charge for charge in found if charge["period"] == paid_in]


def pays_all(charges: Iterable[Charge], period: float, cost: Cost) -> bool:
    """Whether these charges took the whole cost from its own account in that period."""
    account = (cost["scope"], cost["budget"], cost["value"], period)
    own = (c for c in charges if (c["scope"], c["budget"], c["value"], c["period"]) == account)
    return total(charge["amount"] for charge in own) >= exact(cost["amount"])


def _may_act_again(record: Record) -> bool:
    facts = record.facts
    return facts.forced or (record.terms.resend and bool(facts.doubts))


def still_needed(record: Record, cost: Cost, now: float) -> Decimal:
    """How much of this cost the next attempt must take."""
    facts = record.facts
    may_be_prepaid = cost["scope"] == APP_WIDE and not _may_act_again(record)
    if may_be_prepaid and cost["budget"] in (facts.caps or ()):
        assert facts.caps is not None
        if [cost["value"], period_of(cost, now).start] in facts.caps[cost["budget"]].get(
            "prepaid", ()
        ):
            return Decimal(0)
    paid = total(charge["amount"] for charge in _covering(record, cost, now))
    return max(Decimal(0), less(cost["amount"], paid))


def take(record: Record, cost: Cost, attempt: int | None, now: float) -> None:
    """Charge an attempt or, with None, the command as it is accepted. `settle` must follow."""
    facts, attempts = record.facts, [] if attempt is None else [attempt]
    amount = still_needed(record, cost, now)
    for charge in _covering(record, cost, now):
        charge["attempts"] += attempts
    if not amount:
        return
    charge = Charge(
        budget=cost["budget"],
        scope=cost["scope"],
        value=cost["value"],
        period=period_of(cost, now).start,
        amount=str(amount),
        attempts=attempts,
        held=False,
    )
    if attempt is None or record.terms.workflow:
        charge["standing"] = True
    # Were a child's share of its workflow's cost returned, a later pass could afford a child that
    # an earlier one was refused, and take both paths.
    caps = (facts.caps or {}).values()
    if any(cap["scope"] == cost["scope"] and "declared_by" in cap for cap in caps):
        charge["standing"] = charge["kept"] = True
    facts.charges = [*(facts.charges or ()), charge]


def keep(record: Record, attempt: int) -> None:
    """This attempt happened, even if it had been ruled out. So may one that is still under way."""
    attempts = {attempt, record.attempt} if record.state == State.RUNNING else {attempt}
    for charge in record.facts.charges or ():
        if attempts.intersection(charge["attempts"]):
            charge["kept"] = True


def return_share(child: Record, scope: str) -> None:
    """Its workflow was corrected, and may want another child in place of one that did nothing."""
    if child.state in DID_NOT_HAPPEN and not child.facts.moved_past:
        for charge in child.facts.charges or ():
            if charge["scope"] == scope:
                charge.pop("kept", None)


def settle(record: Record, now: float) -> Changes:
    """Bring the charges into line with the evidence. Returns what that adds to each account."""
    facts = record.facts
    charged = {attempt for charge in facts.charges or () for attempt in charge["attempts"]}
    changes = _follow_evidence(record)
    for attempt in facts.doubts if facts.costs else ():
        if attempt not in charged:  # it is in doubt after a restore, and was never seen to begin
            for cost in facts.costs or ():
                take(record, cost, attempt, now)
            changes += _follow_evidence(record)
    if record.state == State.SUCCEEDED and not record.terms.workflow:
        facts.costs = facts.caps = None
    if record.state not in (State.PENDING, State.HELD):
        facts.over_budget = facts.short_of = None
    return changes


def _follow_evidence(record: Record) -> Changes:
    facts, changes, left = record.facts, [], []
    possible = {*facts.doubts, *([record.attempt] if record.state == State.RUNNING else [])}
    may_be_heard_of = {*possible, *facts.cleared, *facts.unreported.values(), record.attempt}
    for charge in facts.charges or ():
        charge["attempts"] = [number for number in charge["attempts"] if number in may_be_heard_of]
        if record.terms.workflow and record.attempt:  # its children may have acted
            charge["kept"] = True
        if record.state in DID_NOT_HAPPEN and not charge.get("kept"):
            charge.pop("standing", None)
        held = bool(charge.get("kept") or charge.get("standing"))
        held = held or not possible.isdisjoint(charge["attempts"])
        if held != charge["held"]:
            amount = exact(charge["amount"])
            changes.append((account_of(record, charge), amount if held else amount.copy_negate()))
            charge["held"] = held
        if held or charge["attempts"]:
            left.append(charge)
    facts.charges = left or None
    return changes
