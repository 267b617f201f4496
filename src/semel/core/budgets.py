"""Budgets: which caps bind a command, and what a command over its cap does next.

An app's cap binds every command that names its budget in `cost`. A *scoped* cap binds only the
commands that it is given to, and their descendants: those of a plan's run, say. A command's facts
hold its `costs`, one for each cap that binds it. `core/charges.py` has what is taken for them.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal, NamedTuple

from semel.core import charges
from semel.core.amounts import Amount, exact, plain
from semel.core.command import moment
from semel.core.costs import APP_WIDE, Cap, Cost
from semel.core.derive import conclude
from semel.core.record import Record
from semel.core.rule import State, Stop

Every = Literal["hour", "day", "week", "month"]
Over = Literal["wait", "hold", "refuse"]
# A fourth value of `over`, for scoped caps. The cost is reserved as the command is accepted, once
# for all its attempts, and a command that the cap cannot afford is not accepted.
NOT_ACCEPTED = "not accepted"
OVER_BUDGET, INVALID_COST = "over_budget", "invalid_cost"  # codes of failures
_ANY_OTHER = ""  # in place of a budget's name, in caps that are closed


@dataclass(frozen=True)
class Budget:
    name: str
    default: float = 0  # the cap of a plan's run, if its plan states none
    cap: Decimal | None = None
    every: Every | None = None
    timezone: str | None = None
    per: str | None = None
    over: Over = "refuse"

    def cost(self, amount: Decimal, value: str) -> Cost:
        cost = _cost(self.name, APP_WIDE, amount, str(self.cap), self.over)
        return cost | {"value": value, "every": self.every, "timezone": self.timezone}


class Price(NamedTuple):
    """What the action's code makes of a command's arguments."""

    amounts: Mapping[str, Decimal]  # by budget
    costs: list[Cost]  # against the app's caps


def _cost(budget: str, scope: str, amount: Decimal, cap: str, over: str) -> Cost:
    return Cost(budget=budget, scope=scope, value="", amount=str(amount), cap=cap, over=over)


def scope_of(workflow: str) -> str:
    return f"workflow/{workflow}"


def scoped(
    scope: str, caps: Mapping[str, Amount], *, over: str = "refuse", closed: bool = False
) -> dict[str, Cap]:
    """Caps that all commands with this `scope` share. If `closed`, any other has a cap of 0."""
    assert scope != APP_WIDE and over != "wait"
    listed = {**caps, _ANY_OTHER: 0} if closed else caps
    return {name: Cap(scope=scope, cap=str(exact(listed[name])), over=over) for name in listed}


def set_price(record: Record, price: Price) -> None:
    costs, caps = [], record.facts.caps or {}
    for budget, amount in price.amounts.items():
        if amount and (cap := caps.get(budget) or caps.get(_ANY_OTHER)):
            costs.append(_cost(budget, cap["scope"], amount, cap["cap"], cap["over"]))
    record.facts.costs = [*costs, *price.costs] or None


def is_charged_at_once(new: Record) -> bool:
    """Whether accepting it takes from a budget. After a restore, it may be in doubt already."""
    costs = new.facts.costs or ()
    return any(cost["over"] == NOT_ACCEPTED or new.facts.doubts for cost in costs)


def inherit_caps(child: Record, workflow: Record, own: dict[str, Cap] | None) -> None:
    """Caps that were given to the child itself take the place of its workflow's."""
    child.facts.caps = own or caps_of_children(workflow)


def caps_of_children(workflow: Record) -> dict[str, Cap] | None:
    """A workflow is charged its own cost, and its children draw on that amount."""
    facts = workflow.facts
    if not (facts.caps or facts.child_caps or facts.costs):
        return None
    caps = facts.caps or {}
    if facts.child_caps is not None:
        return facts.child_caps if _ANY_OTHER in facts.child_caps else caps | facts.child_caps
    amounts = {cost["budget"]: exact(cost["amount"]) for cost in facts.costs or ()}
    closed = _ANY_OTHER in caps
    own = scoped(scope_of(workflow.id), amounts, over=NOT_ACCEPTED, closed=closed)
    for budget, cap in own.items():
        cap["declared_by"] = workflow.action
        cap["prepaid"] = (caps[budget].get("prepaid", []) if budget in caps else []) + [
            [cost["value"], period]
            for cost in facts.costs or ()
            if (cost["scope"], cost["budget"]) == (APP_WIDE, budget)
            for period in sorted({charge["period"] for charge in facts.charges or ()})
            if charges.pays_all(facts.charges or (), period, cost)
        ]
    return (own if closed else caps | own) or None


class Shortfall(NamedTuple):
    cost: Cost
    used: Decimal

    @property
    def over(self) -> str:
        """No new period would bring enough for a cost that is above the whole cap."""
        over, fits = self.cost["over"], exact(self.cost["amount"]) <= exact(self.cost["cap"])
        return {"wait": "wait" if fits else "hold", "hold": "hold"}.get(over, "refuse")

    def explained(self, record: Record) -> str:
        cost, caps = self.cost, record.facts.caps or {}
        costs = f"costs {plain(cost['amount'])} {cost['budget']}, and {plain(self.used)} of"
        cap = caps.get(cost["budget"]) or caps.get(_ANY_OTHER)
        if cost["scope"] != APP_WIDE and cap and (workflow := cap.get("declared_by")):
            allowance = f"the {plain(cost['cap'])} that {workflow} declares as its cost"
            return f"{record.action} {costs} {allowance} are used"
        whose = " by those with the same value" if cost["value"] else ""
        return f"it {costs} {plain(cost['cap'])} are used{whose}"


def turn_away(record: Record, shortfall: Shortfall, now: float, longest: float | None) -> None:
    """Begin no attempt now. One that waits is looked at again after `longest` seconds at most."""
    facts, cost, over = record.facts, shortfall.cost, shortfall.over
    why = f"Over budget: {shortfall.explained(record)}."
    if over == "refuse":
        refuse(record, why, OVER_BUDGET, now)
        return
    if over == "wait":
        renews_at = charges.period_of(cost, now).end
        facts.not_before = renews_at if longest is None else min(renews_at, now + longest)
        why += f" The cap renews at {moment(renews_at):%Y-%m-%d %H:%M} UTC."
    else:
        why += " Approve it to let it pass the cap."
    if facts.over_budget != over:  # or a long wait would fill its history
        record.log(now, "over_budget", why)
    facts.over_budget, facts.short_of = over, cost["budget"]
    record.reason, record.code = why, OVER_BUDGET
    conclude(record, now)


def refuse(record: Record, why: str, code: str, now: float) -> None:
    facts = record.facts
    facts.stop, facts.forced, facts.over_budget = Stop.REFUSED.value, False, None
    record.reason, record.code = why, code
    record.log(now, "over_budget", why)
    conclude(record, now)


def wake(record: Record, now: float) -> None:
    """The budget that it waits for may have room again."""
    if record.facts.over_budget == "wait" and record.state == State.PENDING:
        record.facts.not_before = record.due_at = None
        conclude(record, now)


def allow_overspend(record: Record) -> None:
    """A person lets a held command pass the cap that they were shown, with that cost."""
    facts = record.facts
    shown = {c["budget"]: c["amount"] for c in facts.costs or () if c["budget"] == facts.short_of}
    facts.may_overspend = (facts.may_overspend or {}) | shown
    facts.over_budget = record.reason = record.code = None


def may_overspend(record: Record, shortfall: Shortfall) -> bool:
    allowed = (record.facts.may_overspend or {}).get(shortfall.cost["budget"], 0)
    return shortfall.over == "hold" and exact(shortfall.cost["amount"]) <= exact(allowed)


def forget_decision(record: Record) -> None:
    """Drop a person's leave to pass a cap, because a retry asks the budget afresh."""
    facts = record.facts
    facts.may_overspend = None
    if facts.over_budget == "hold":
        facts.over_budget = None


def adopt(record: Record, caps: dict[str, Cap], amounts: Mapping[str, Amount], now: float) -> None:
    """Put a command that was accepted without them under these caps, whatever room they have."""
    record.facts.caps = caps
    set_price(record, Price({budget: exact(amounts[budget]) for budget in amounts}, []))
    for cost in record.facts.costs or ():
        charges.take(record, cost, None, now)
