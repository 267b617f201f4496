"""Telling the ledger of an app's limits and budgets, and the log of any cost that binds nothing."""

from __future__ import annotations

import functools

from semel.core.flow import Limit
from semel.runtime.app_ledger import AppLedger
from semel.store import budget_upkeep, limit_upkeep
from semel.store.session import Session

_WOKEN_AT_ONCE = 500


async def publish(app: AppLedger) -> None:
    """For a worker, as it starts and whenever more is declared."""
    ledger, registry = app.ledger, app.registry
    sharing: dict[Limit, set[str]] = {}
    for name, action in app.by_stored_name.items():
        for limit in action.limits(name):
            sharing.setdefault(limit, set()).add(name)

    async def declare(session: Session) -> list[str]:
        await limit_upkeep.declare(session.tx, registry.name, sharing, app.by_stored_name)
        is_whole_app = registry.asked_for is None
        return await budget_upkeep.declare(
            session.tx, registry.name, registry.budgets, drop=is_whole_app
        )

    waiting = await ledger.transact(declare, repeatable=True)
    for start in range(0, len(waiting), _WOKEN_AT_ONCE):
        some = waiting[start : start + _WOKEN_AT_ONCE]
        await ledger.transact(functools.partial(budget_upkeep.wake, commands=some), repeatable=True)
