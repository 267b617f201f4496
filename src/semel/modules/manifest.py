"""All that an app declares, as JSON that can be frozen and compared."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from functools import partial
from typing import Any

from pydantic import PydanticUserError

from semel.core.amounts import Amount, plain
from semel.core.budgets import Budget
from semel.core.durations import Rate
from semel.core.flow import Limit
from semel.core.terms import Terms
from semel.kernel import Definition, Registry, declared_schedules, schedules
from semel.plans.declarations import REVERT_PREFIX, declarations_of
from semel.resources.model import RECONCILE_PREFIX


def _schema(describe: Callable[[], Any]) -> Any:
    """Drop what pydantic derives from names and docstrings, as a change there breaks no plan."""

    def bare(node: Any) -> Any:
        if isinstance(node, list):
            return [bare(item) for item in node]
        if not isinstance(node, dict):
            return node
        wording = {n for n in ("title", "description") if isinstance(node.get(n), str)}
        return {name: bare(inner) for name, inner in node.items() if name not in wording}

    try:
        return bare(describe())
    except PydanticUserError:
        return {}


def _amounts(cost: Mapping[str, Amount]) -> dict[str, float]:
    return {name: plain(n) if isinstance(n, Decimal) else n for name, n in cost.items()}


def _doubt(terms: Terms) -> str:
    return "ignore" if terms.ignore_doubt else "resend" if terms.resend else "hold"


def _if_set(**members: object) -> dict[str, Any]:
    """So that a copy which was frozen before these could be declared still matches."""
    return {name: value for name, value in members.items() if value}


def _rate(rate: Rate | None) -> str | None:
    return rate and f"{rate.starts}/{rate.per_seconds:g}s"


def _budget(budget: Budget) -> dict[str, Any]:
    if budget.cap is None:
        return {"default": budget.default}
    return {
        "default": budget.default,
        "cap": plain(budget.cap),
        "every": budget.every,
        "timezone": budget.timezone,
        "per": budget.per,
        "over": budget.over,
    }


def _limit(limit: Limit) -> dict[str, Any]:
    return {"rate": _rate(limit.rate), "concurrency": limit.concurrency, "per": limit.per}


def _schedule(row: schedules.Schedule) -> dict[str, Any]:
    return {
        "action": row.action,
        "args": "a function of the time" if row.args is None else json.loads(row.args),
        "cron": row.cron,
        "timezone": row.timezone,
        "grace": row.grace,
        "missed": row.missed,
        "overlap": row.overlap,
    }


def _action(registry: Registry, action: Definition) -> dict[str, Any]:
    declared, cost = action.declared, action.declared.cost
    return {
        "risk": declared.risk,
        "cost": "a function of the arguments" if callable(cost) else _amounts(cost or {}),
        "revert": REVERT_PREFIX + action.name in registry.actions,
        "reconcile": RECONCILE_PREFIX + action.name in registry.actions,
        "check": action.check is not None,
        "workflow": declared.terms.workflow,
        **_if_set(
            version=declared.terms.version if declared.terms.version != 1 else None,
            undo=action.terms.undo,
            people=declared.terms.people,
            approvalWhen=declared.approve_when is not None,
            limits=sorted(limit.name for limit in declared.limits),
        ),
        "idempotentSeconds": declared.terms.window,
        "timeout": declared.terms.timeout,
        "maxAttempts": declared.terms.max_attempts,
        "prepares": declared.terms.prepares,
        "approval": declared.terms.approval,
        "doubt": _doubt(declared.terms),
        "pauseAfter": declared.terms.pause_after or None,
        "concurrency": declared.concurrency,
        "rate": _rate(declared.rate),
        "renamedFrom": action.renamed_from,
        "arguments": _schema(action.codec.arguments.json_schema),
        "result": _schema(action.codec.result.json_schema),
    }


def manifest(registry: Registry) -> dict[str, Any]:
    declared = declarations_of(registry)
    return {
        "app": registry.name,
        "modules": {name: {"api": api} for name, api in declared.modules.items()},
        "actions": {name: _action(registry, action) for name, action in registry.public().items()},
        "budgets": {name: _budget(budget) for name, budget in registry.budgets.items()},
        **_if_set(
            limits={name: _limit(limit) for name, limit in registry.limits.items()},
            schedules={name: _schedule(s.row) for name, s in declared_schedules(registry).items()},
        ),
        "options": {name: {} for name in declared.sources},
        "events": {name: _schema(partial(declared.event_schema, name)) for name in declared.events},
    }


def differences(frozen: Any, present: Any, place: str = "") -> Iterator[str]:
    if not (isinstance(frozen, dict) and isinstance(present, dict)):
        if frozen != present:
            was, now = (json.dumps(value, ensure_ascii=False) for value in (frozen, present))
            yield f"changed: {place} was {was:.200}, and is {now:.200}"
        return
    for name in sorted(frozen.keys() | present.keys()):
        inner = f"{place} > {name}" if place else name
        if name in frozen and name in present:
            yield from differences(frozen[name], present[name], inner)
        else:
            yield f"{'removed' if name in frozen else 'added'}: {inner}"
