"""Charging a workflow for its children, when that workflow is a step of a plan.

The run reserves the workflow's declared cost from its budgets. That amount is the workflow's
allowance, and its children together may cost no more.
"""

from decimal import Decimal

from semel.core.intake import Draft
from semel.core.record import Record

ALLOWANCE = "allowance"  # in `Facts.door`: amounts by budget
_CHARGED = "charged"  # each child's cost, by its identity, so that a replay is charged once


def charge(workflow: Record, child: Draft) -> str | None:
    """Charge the locked workflow for its child, or say why it cannot afford it."""
    door = workflow.facts.door
    name, charged = f"{child.action}/{child.key}", door.get(_CHARGED, {})
    if not child.cost or ALLOWANCE not in door or name in charged:
        return None
    for budget, amount in child.cost.items():
        used = sum(Decimal(str(cost.get(budget, 0))) for cost in charged.values())
        allowed = door[ALLOWANCE].get(budget, 0)
        if used + Decimal(str(amount)) > Decimal(str(allowed)):
            return (
                f"{child.action} costs {amount} {budget}, and {used} of the {allowed} that "
                f"{workflow.action} declares as its cost are used"
            )
    door[_CHARGED] = {**charged, name: child.cost}
    return None
