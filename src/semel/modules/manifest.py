"""All that an app declares, as JSON that can be frozen and compared."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from functools import partial
from typing import Any

from pydantic import PydanticUserError

from semel.core.amounts import Amount, plain
from semel.core.terms import Terms
from semel.kernel import Definition, Registry
from semel.plans.declarations import declarations_of
from semel.resources.model import RECONCILE_PREFIX, REVERT_PREFIX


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


def _action(registry: Registry, action: Definition) -> dict[str, Any]:
    declared, cost = action.declared, action.declared.cost
    return {
        "risk": declared.risk,
        "cost": "a function of the arguments" if callable(cost) else _amounts(cost or {}),
        "revert": REVERT_PREFIX + action.name in registry.actions,
        "reconcile": RECONCILE_PREFIX + action.name in registry.actions,
        "check": action.check is not None,
        "workflow": declared.terms.workflow,
        # Left out at 1, so that a copy which was frozen before there were versions still matches.
        **({"version": declared.terms.version} if declared.terms.version != 1 else {}),
        "idempotentSeconds": declared.terms.window,
        "timeout": declared.terms.timeout,
        "maxAttempts": declared.terms.max_attempts,
        "prepares": declared.terms.prepares,
        "approval": declared.terms.approval,
        "doubt": _doubt(declared.terms),
        "pauseAfter": declared.terms.pause_after or None,
        "concurrency": declared.concurrency,
        "rate": declared.rate and f"{declared.rate.starts}/{declared.rate.per_seconds:g}s",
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
        "budgets": {name: {"default": default} for name, default in declared.budgets.items()},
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
