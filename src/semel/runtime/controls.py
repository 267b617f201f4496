"""Telling the ledger of an app's limits and budgets, and people of any cost that binds nothing."""

from __future__ import annotations

import contextlib
import functools
import logging
from collections.abc import Collection, Mapping

from semel.core.errors import Error, InvalidInput
from semel.core.flow import Limit
from semel.core.record import Record
from semel.runtime.app_ledger import AppLedger
from semel.runtime.costs import price_of
from semel.runtime.definition import Definition
from semel.runtime.registry import Registry
from semel.store import budget_upkeep, limit_upkeep, unbound_costs, workers
from semel.store.session import Session
from semel.store.unbound_costs import Unbound

log = logging.getLogger("semel")

_WOKEN_AT_ONCE = 500
REMEDY = "Declare the budget with a cap, as in app.budget(name, cap=...), or remove the cost."


class Controls:
    """Writes one worker's limits and budgets to the ledger, and warns of costs with no cap."""

    def __init__(self, app: AppLedger) -> None:
        self._app = app
        self._priced: set[str] = set()  # actions that have had a command outside any scoped cap
        self._seen: set[Unbound] = set()
        self._told: set[Unbound] = set()

    async def publish(self) -> None:
        """As the worker starts, and whenever more is declared."""
        ledger = self._app.ledger
        waiting, unbound = await ledger.transact(self._declare, repeatable=True)
        if news := [each for each in unbound if each not in self._told]:
            self._told.update(news)
            log.warning("no cap binds the cost of %s. %s", ", ".join(map(str, news)), REMEDY)
        for start in range(0, len(waiting), _WOKEN_AT_ONCE):
            wake = functools.partial(budget_upkeep.wake, commands=waiting[start:][:_WOKEN_AT_ONCE])
            await ledger.transact(wake, repeatable=True)

    async def publish_last_news(self) -> None:
        """At shutdown, as a script's last command may be the first with a cost that has no cap."""
        if not self._seen <= self._told and self._app.ledger.gate_is_open:
            with contextlib.suppress(Error):
                await self.publish()

    async def _declare(self, session: Session) -> tuple[list[str], list[Unbound]]:
        tx, registry, served = session.tx, self._app.registry, self._app.by_stored_name
        app, sharing = registry.name, dict[Limit, set[str]]()
        for name, action in served.items():
            for limit in action.limits(name):
                sharing.setdefault(limit, set()).add(name)
        await tx.lock([f"controls/{app}"])
        await limit_upkeep.declare(tx, app, sharing, served)
        # Another worker may serve other actions of the app, and have budgets that we lack.
        fleet = [worker for worker in await workers.read_all(tx, app) if worker.alive]
        is_whole_app = all(name in served for worker in fleet for name in worker.actions)
        is_whole_app = is_whole_app and registry.asked_for is None
        waiting = await budget_upkeep.declare(tx, app, registry.budgets, drop=is_whole_app)
        held = (await unbound_costs.read(tx, app)).get(app, set())
        unbound = unbound_in(registry, held | self._seen)
        await unbound_costs.replace(tx, app, held, unbound)
        return waiting, await unbound_costs.worth_telling(tx, app, unbound)

    def note_attempt(self, action: Definition, record: Record) -> None:
        """Which budgets a cost function names is known only once it has been called."""
        if action.name in self._priced or record.facts.caps or record.args is None:
            return
        self._priced.add(action.name)
        registry = self._app.registry
        with contextlib.suppress(InvalidInput):
            price = price_of(registry.budgets, action, record.args, record.facts.secret_args)
            if names := [name for name in price.amounts if not _is_capped(registry, name)]:
                self._seen.update(Unbound(action.name, name, 0) for name in names)
                registry.revision += 1


def _is_capped(registry: Registry, name: str) -> bool:
    return name in registry.budgets and registry.budgets[name].cap is not None


def unbound_in(registry: Registry, seen: Collection[Unbound]) -> set[Unbound]:
    """What the declarations show, and what still holds of that which was seen earlier."""
    found, budgets = set(), registry.budgets
    for name, action in registry.actions.items():
        cost = action.declared.cost
        if isinstance(cost, Mapping):
            loose = [budget for budget in cost if not _is_capped(registry, budget)]
            found |= {Unbound(name, str(budget), int(budget in budgets)) for budget in loose}
        elif cost is not None and not any(_is_capped(registry, budget) for budget in budgets):
            found.add(Unbound(name, "", int(bool(budgets))))
    for each in seen:
        cost = (
            registry.actions[each.action].declared.cost if each.action in registry.actions else None
        )
        is_named = callable(cost) or each.budget in (cost or ())
        if each.budget and is_named and not (each.if_unscoped or _is_capped(registry, each.budget)):
            found.add(each)
    return found
