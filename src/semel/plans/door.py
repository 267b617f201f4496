"""Joins plans to an app. Any worker may be handed a run, as plans are published to the ledger."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

from semel.core.command import Command
from semel.kernel import (
    Binding,
    Context,
    Definition,
    Registry,
    ServiceKey,
    context_state,
    ticks,
)
from semel.plans.declarations import PLAN_DECLARATION, Declarations
from semel.plans.owners import RUNS
from semel.plans.tables import plans
from semel.plans.tables.plans import PLAN_ACTION
from semel.resources.door import Resources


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
        self.registry.services[_DOOR] = self
        self.resources = Resources(binding, RUNS)
        self.registry.background.append(self._at_start)

    @contextlib.asynccontextmanager
    async def _at_start(self) -> AsyncIterator[None]:
        engine = self.binding.current()
        await self.resources.ask_to_reconcile(None)
        if await engine.ledger.read(lambda tx: plans.find(tx, self.registry.name), quick=True):
            from semel.plans import running

            arm = partial(ticks.arm_all, app=self.registry.name, tick_action=PLAN_ACTION)
            await engine.ledger.transact(arm, repeatable=True)
            await running.wake_runs_lacking_actions(engine)
        yield

    async def emit(self, name: str, payload: Any, key: str, backfill: bool) -> Command:
        from semel.plans import events

        return await events.emit(await self.binding.ready(), name, payload, key, backfill)


_DOOR = ServiceKey[Door]()


def door_of(registry: Registry) -> Door:
    """It takes an app's registry. A module's registry has declarations, but no door."""
    return registry.services[_DOOR]
