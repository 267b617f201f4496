"""What a step costs."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

from semel.core.errors import InvalidInput
from semel.kernel import Definition, describe
from semel.plans.declarations import checked_amount


def cost_of(action: Definition, values: Mapping[str, Any]) -> dict[str, float]:
    """A function gets the arguments that it names, or with `**` all of them."""
    cost, what = action.declared.cost or {}, f"the cost of {action.name}"
    if callable(cost):
        wanted = inspect.signature(cost).parameters
        takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in wanted.values())
        try:
            cost = cost(**{name: values[name] for name in values if takes_all or name in wanted})
        except Exception as error:
            raise InvalidInput(f"{what} could not be worked out: {describe(error)}") from None
    if not isinstance(cost, Mapping):
        raise InvalidInput(f"{what} must map budgets to amounts, not be a {type(cost).__name__}")
    return {str(name): checked_amount(cost[name], f"{what} in {name}") for name in cost}


def total(amounts: Iterable[float]) -> float:
    """Added as written, so that three steps of 0.1 fit a cap of 0.3."""
    return plain(float(sum(Decimal(str(amount)) for amount in amounts)))


def plain(amount: float) -> float:
    return int(amount) if amount == int(amount) else amount
