"""Joins plans to an app. Any worker may be handed a run, as plans are published to the ledger."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

from semel.core.command import Command
from semel.core.intake import Draft
from semel.core.record import Record
from semel.kernel import (
    RESOURCE_DECLARER,
    RESOURCE_TRACKER,
    Action,
    Attempt,
    Binding,
    Context,
    Definition,
    Registry,
    ServiceKey,
    context_state,
    ticks,
)
from semel.plans.allowance import ALLOWANCE
from semel.plans.declarations import PLAN_DECLARATION, RECONCILE_PREFIX, Declarations
from semel.plans.resource_actions import ResourceActions
from semel.plans.tables import plans
from semel.plans.tables.plans import PLAN_ACTION


async def _handle(
    ctx: Context, of: str, part: str = "tick", at: float | None = None, plan: str | None = None
) -> str:
    """A run of a plan, the teardown of a run, or one tick of a plan's schedule."""
    from semel.plans import running, schedules, teardown

    attempt = context_state(ctx).own_attempt("play")
    if at is not None:
        return await schedules.tick(attempt, of, at)
    if part == "run":
        return await running.one_pass(attempt, of, plan)
    return await teardown.one_pass(attempt, of)


class Door(Declarations):
    def __init__(self, binding: Binding) -> None:
        super().__init__(binding.registry)
        self.binding = binding
        self.registry.add(Definition(PLAN_ACTION, _handle, PLAN_DECLARATION))
        self.registry.services[_DOOR] = self.registry.services[RESOURCE_TRACKER] = self
        self.registry.services[RESOURCE_DECLARER] = ResourceActions(self.registry)
        self.registry.on_child.append(_set_child_cost)
        self.registry.background.append(self._at_start)

    @contextlib.asynccontextmanager
    async def _at_start(self) -> AsyncIterator[None]:
        engine = self.binding.current()
        await self.ask_to_reconcile(None)
        if await engine.ledger.read(lambda tx: plans.find(tx, self.registry.name), quick=True):
            from semel.plans import running

            arm = partial(ticks.arm_all, app=self.registry.name, tick_action=PLAN_ACTION)
            await engine.ledger.transact(arm, repeatable=True)
            await running.wake_runs_lacking_actions(engine)
        yield

    async def ask_to_reconcile(self, module: str | None) -> list[Command]:
        prefix = RECONCILE_PREFIX + (f"{module}." if module else "")
        return [
            await Action[..., Any](self.binding, action).once(self.binding.host.new_id()).submit()
            for name, action in self.registry.actions.items()
            if name.startswith(prefix)
        ]

    async def emit(self, name: str, payload: Any, key: str, backfill: bool) -> Command:
        from semel.plans import events

        return await events.emit(await self.binding.ready(), name, payload, key, backfill)

    async def track(
        self, attempt: Attempt, ref: str, stamp: str | None, payload: dict[str, Any]
    ) -> None:
        from semel.plans import resources

        await resources.track(attempt, ref, stamp, payload)


_DOOR = ServiceKey[Door]()


def _set_child_cost(workflow: Record, action: Definition, child: Draft) -> None:
    """Work out a child's cost, if its workflow spends a run's budget. `allowance` charges it."""
    if ALLOWANCE in workflow.facts.door:
        from semel.plans import costs

        child.cost = costs.cost_of(action, action.codec.arguments.load(child.args.text))
        if action.terms.workflow:
            child.door = {**(child.door or {}), ALLOWANCE: child.cost}


def door_of(registry: Registry) -> Door:
    """It takes an app's registry. A module's registry has declarations, but no door."""
    return registry.services[_DOOR]
