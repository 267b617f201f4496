"""Declaring budgets, and working out what a command costs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from semel.core.amounts import checked_amount, plain
from semel.core.budgets import Budget, Every, Over, Price
from semel.core.errors import InvalidInput
from semel.core.limits import checked_name
from semel.core.payload import scrubbed
from semel.core.record import JsonPath, Record
from semel.core.spelling import no_such
from semel.runtime.declaration import arguments_of as arguments_of
from semel.runtime.definition import Definition
from semel.runtime.invoke import describe
from semel.runtime.per import value_of
from semel.runtime.registry import Registry


def declare_budget(
    name: str,
    cap: float | Decimal | None,
    every: Every | None,
    timezone: str | None,
    per: str | None,
    over: Over | None,
    default: float,
) -> Budget:
    name = checked_name(name, "the budget's name")
    what = f"the budget {name!r}"
    for option, given in {"every": every, "timezone": timezone, "per": per, "over": over}.items():
        if given is not None and cap is None:
            raise InvalidInput(f"{what}: {option} means nothing without a cap")
    if every is None and (timezone is not None or over == "wait"):
        option = "timezone" if timezone is not None else 'over="wait"'
        raise InvalidInput(f"{what}: {option} needs every, as the cap never renews without it")
    if timezone is not None:
        try:
            ZoneInfo(timezone)
        except (KeyError, ValueError, OSError):
            known = available_timezones()
            cause = no_such("time zone", timezone, known) if known else "pip install tzdata"
            raise InvalidInput(f"{what}: timezone: {cause}") from None
    return Budget(
        name,
        plain(checked_amount(default, f"the default of {what}")),
        None if cap is None else checked_amount(cap, f"the cap of {what}"),
        every,
        timezone,
        None if per is None else checked_name(per, f"{what}: per"),
        over or ("wait" if every else "refuse"),
    )


def cost_of(action: Definition, values: Mapping[str, Any]) -> dict[str, Decimal]:
    """A function gets the arguments that it names, or with `**` all of them."""
    cost, what = action.declared.cost or {}, f"the cost of {action.name}"
    if callable(cost):
        wanted = action.declared.cost_arguments
        try:
            cost = cost(**{n: values[n] for n in values if wanted is None or n in wanted})
        except Exception as error:
            raise InvalidInput(f"{what} could not be worked out: {describe(error)}") from None
    if not isinstance(cost, Mapping):
        raise InvalidInput(f"{what} must map budgets to amounts, not be a {type(cost).__name__}")
    named = {checked_name(name, f"a budget's name in {what}"): cost[name] for name in cost}
    return {name: checked_amount(named[name], f"{what} in {name}") for name in named}


def price_of(
    budgets: Mapping[str, Budget], action: Definition, args: str, secrets: Sequence[JsonPath]
) -> Price:
    """From the stored arguments, read afresh, so that a cost function cannot change a handler's."""
    try:
        values = action.codec.arguments.load(args)
        amounts, costs = cost_of(action, values), []
        for name, amount in amounts.items():
            budget = budgets.get(name)
            if budget is None or budget.cap is None or not amount:
                continue
            if budget.per is not None and budget.per not in values:
                raise InvalidInput(lacks_argument(action, budget))
            value = "" if budget.per is None else value_of(values[budget.per])
            costs.append(budget.cost(amount, value))
    except ValueError as error:
        raise InvalidInput(scrubbed(str(error), args, secrets)) from None
    return Price(amounts, costs)


def pricing(registry: Registry, action: Definition) -> Callable[[Record], Price] | None:
    """How a command that is about to begin is priced, if its action declares a cost."""
    if action.declared.cost is None:
        return None
    return lambda r: price_of(registry.budgets, action, r.args or "", r.facts.secret_args)


def lacks_argument(action: Definition, budget: Budget) -> str:
    cause = no_such("argument", budget.per, action.codec.parameters)
    return f"{action.name} costs {budget.name}, which is a budget per {budget.per!r}, but {cause}"
