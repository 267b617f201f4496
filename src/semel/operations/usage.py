"""Each limit and budget with what is used of it, and what the doctor says of budgets."""

from __future__ import annotations

from typing import Any

from semel.core.amounts import plain
from semel.core.command import moment
from semel.core.flow import OWN_LIMIT
from semel.operations.findings import Finding, some_of
from semel.runtime import controls
from semel.runtime.engine import Engine
from semel.runtime.registry import Registry
from semel.store import policy, unbound_costs, usage
from semel.store.database import Tx
from semel.store.usage import BudgetUsage as BudgetUsage


async def limits(engine: Engine) -> list[dict[str, Any]]:
    """An action's own rate and concurrency are a limit with no name."""

    async def read(tx: Tx) -> list[dict[str, Any]]:
        known = await policy.current(tx)
        return [_limit_as_json(each, known) for each in await usage.of_limits(tx, engine.scope)]

    return await engine.ledger.read(read)


def _limit_as_json(found: usage.LimitUsage, known: policy.Policy) -> dict[str, Any]:
    app, limit, actions, values = found
    return {
        "name": None if limit.name.startswith(OWN_LIMIT) else limit.name,
        "app": app,
        "actions": sorted(known.shown_name(app, action) for action in actions),
        "rate": limit.rate and f"{limit.rate.starts}/{limit.rate.per_seconds:.12g}s",
        "concurrency": limit.concurrency,
        "per": limit.per,
        "running": max((counted.running for counted in values), default=0),
        "starts": max((counted.starts for counted in values), default=0),
        "values": [counted._asdict() for counted in values if limit.per],
    }


async def budgets(engine: Engine) -> list[dict[str, Any]]:
    """Those that have a cap."""
    found = await engine.ledger.read(lambda tx: usage.of_budgets(tx, engine.scope))
    return [_budget_as_json(each) for each in found]


def most_used(found: BudgetUsage) -> float:
    return plain(max((spent.used for spent in found.values), default=0))


def _budget_as_json(found: BudgetUsage) -> dict[str, Any]:
    budget = found.budget
    return {
        "name": budget.name,
        "app": found.app,
        "cap": plain(budget.cap or 0),
        "every": budget.every,
        "timezone": budget.every and (budget.timezone or "UTC"),
        "per": budget.per,
        "over": budget.over,
        "used": most_used(found),
        "spent": found.spent > 0,
        "waiting": found.waiting,
        "renewsAt": budget.every and moment(found.period.end).isoformat(),
        "values": [
            {"value": value, "used": plain(used), "spent": is_spent}
            for value, used, is_spent in (found.values if budget.per else ())
        ],
    }


async def findings(tx: Tx, code: Registry | None) -> list[Finding]:
    """Nothing for an app that has neither caps nor costs."""
    app, found = code.name if code else None, []
    capped, unbound = await usage.of_budgets(tx, app), await unbound_costs.read(tx, app)
    if code is not None:
        unbound = {code.name: controls.unbound_in(code, unbound.get(code.name, ()))}
    if loose := [
        f"{owner}/{each}"
        for owner in sorted(unbound)
        for each in await unbound_costs.worth_telling(tx, owner, unbound[owner])
    ]:
        text = f"Costs that no cap binds: {some_of(loose)}."
        found.append(Finding("budgets", "warning", text, controls.REMEDY))
    if spent := [_as_spent(each) for each in capped if each.spent]:
        remedy = (
            "Wait for it to renew, settle the doubts that hold a share of it, or raise its cap."
        )
        found.append(Finding("budgets", "warning", f"Spent budgets: {some_of(spent)}.", remedy))
    return found or [Finding("budgets", "ok", "Every cap has room.")] * bool(capped)


def _as_spent(found: BudgetUsage) -> str:
    budget = found.budget
    parts = [f"{plain(found.values[0].used):,} of {plain(budget.cap or 0):,} used"]
    if budget.per:
        others = f" and {found.spent - 1:,} more" if found.spent > 1 else ""
        parts[0] += f" for {budget.per} {found.values[0].value!r}{others}"
    if found.waiting:
        parts.append(f"{found.waiting:,} waiting")
    return f"{found.app}/{budget.name} ({', '.join(parts)})"
