"""Telling the ledger of an app's budgets, and the log of any cost that binds nothing."""

from __future__ import annotations

import functools

from semel.runtime.registry import Registry
from semel.store import budget_upkeep
from semel.store.ledger import Ledger
from semel.store.session import Session

_WOKEN_AT_ONCE = 500


async def publish(ledger: Ledger, registry: Registry) -> None:
    """For a worker, as it starts and whenever more is declared."""

    async def declare(session: Session) -> list[str]:
        is_whole_app = registry.asked_for is None
        return await budget_upkeep.declare(
            session.tx, registry.name, registry.budgets, drop=is_whole_app
        )

    waiting = await ledger.transact(declare, repeatable=True)
    for start in range(0, len(waiting), _WOKEN_AT_ONCE):
        some = waiting[start : start + _WOKEN_AT_ONCE]
        await ledger.transact(functools.partial(budget_upkeep.wake, commands=some), repeatable=True)
