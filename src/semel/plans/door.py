"""Joins plans to an app. Any worker may be handed a run, as plans are published to the ledger."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

from semel.kernel import Attempt, Binding, Context, Definition, Session, context_state, ticks, wake
from semel.plans.declarations import PLAN_DECLARATION, Declarations
from semel.plans.tables import plans, runs
from semel.plans.tables.plans import PLAN_ACTION


def join(binding: Binding, tear_down: Callable[[Attempt, str], Awaitable[str]]) -> Declarations:
    """`tear_down` makes one pass of the teardown of the run with that id."""

    async def handle(
        ctx: Context, of: str, part: str = "tick", at: float | None = None, plan: str | None = None
    ) -> str:
        """A run of a plan, the teardown of a run, or one tick of a plan's schedule."""
        from semel.plans import running, schedules

        attempt = context_state(ctx).own_attempt("play")
        if at is not None:
            return await schedules.tick(attempt, of, at)
        if part == "run":
            return await running.one_pass(attempt, of, plan)
        return await tear_down(attempt, of)

    binding.registry.add(Definition(PLAN_ACTION, handle, PLAN_DECLARATION))
    binding.registry.background.append(partial(_at_start, binding))
    return Declarations(binding.registry)


@contextlib.asynccontextmanager
async def _at_start(binding: Binding) -> AsyncIterator[None]:
    ledger, registry = binding.current().ledger, binding.registry

    async def wake_runs_lacking_actions(session: Session) -> None:
        for run_id in await runs.lacking_one_of(session.tx, registry.name, list(registry.actions)):
            await wake(session, run_id)

    if await ledger.read(lambda tx: plans.find(tx, registry.name), quick=True):
        arm = partial(ticks.arm_all, app=registry.name, tick_action=PLAN_ACTION)
        await ledger.transact(arm, repeatable=True)
        await ledger.transact(wake_runs_lacking_actions, repeatable=True)
    yield
