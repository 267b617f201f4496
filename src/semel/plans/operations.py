"""`app.plans`: all that an operator does with plans. The command line and the API call it too."""

from __future__ import annotations

import builtins
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from semel import kernel
from semel.core import limits
from semel.core.command import Command
from semel.core.decisions import Signature
from semel.core.errors import InvalidInput, NotAllowed
from semel.core.options import checks_options
from semel.core.spelling import no_such
from semel.kernel import Engine, Job, Registry, Session, Tx
from semel.plans import catalogue, choices, controls, dry_run, views
from semel.plans.choices import Choice
from semel.plans.door import door_of
from semel.plans.owners import RUNS
from semel.plans.report import DryRunReport, checked_plan, problem_lines
from semel.plans.tables import plans, runs
from semel.plans.tables.plans import Published
from semel.plans.views import Json
from semel.resources import tables as resources
from semel.resources.reverting import order_revert
from semel.resources.views import resource_list

PAGE_ROWS = 1_000


class Plans:
    """Only checking, publishing and options need the app's code. The rest needs the ledger."""

    def __init__(self, registry: Registry, ready: Callable[[], Awaitable[Engine]]) -> None:
        self._registry = registry
        self._ready = ready
        self._app = registry.name or None

    async def options(self, name: str) -> builtins.list[Choice]:
        """A source's values. While it cannot answer, those that it last gave."""
        return await choices.offered(self._registry, self._ready, name, remember=True)

    async def check(self, text: str, *, file: str = "plan") -> DryRunReport:
        """The dry run. It calls no handler and writes nothing."""
        return await self._check(text, file, remember=False)

    async def _check(self, text: str, file: str, *, remember: bool) -> DryRunReport:
        door = door_of(self._registry)
        lookup = partial(choices.offered, self._registry, self._ready, remember=remember)
        return await dry_run.check(door, lookup, text, file, door.binding.host.time())

    @checks_options("plans.publish")
    async def publish(
        self, text: str, *, file: str = "plan", destructive: bool = False, actor: str | None = None
    ) -> Json:
        """Store a plan that passes as its next version. The same text again changes nothing."""
        job = await self._publishing(text, file, destructive, kernel.signature(actor, None, None))

        async def store(session: Session) -> Json:
            return await views.plan_summary(session.tx, await job(session))

        return await (await self._ready()).ledger.transact(store, repeatable=True)

    async def _publishing(
        self, text: str, file: str, destructive: bool, by: Signature
    ) -> Job[Published]:
        """Check the plan, and give the step that stores it."""
        report = await self._check(text, file, remember=True)
        if (plan := checked_plan(report)) is None:
            raise InvalidInput("\n".join(problem_lines(report)))
        if report.destructive and not destructive:
            listed = ", ".join(report.destructive)
            raise NotAllowed(f"{plan.name} has destructive steps ({listed}); confirm to publish it")
        return lambda session: catalogue.publish(session, self._registry.name, plan, text, by)

    async def list(self) -> builtins.list[Json]:
        """By name, with those that are retired last."""

        async def read(tx: Tx) -> builtins.list[Json]:
            found = sorted(
                await plans.find(tx, self._app), key=lambda p: (p.retired, p.app, p.called)
            )
            return [await views.plan_summary(tx, plan) for plan in found]

        return await (await self._ready()).ledger.read(read)

    async def plan(self, name: str) -> Json:
        async def read(tx: Tx) -> Json:
            return await views.plan_in_full(tx, await catalogue.find(tx, self._app, name))

        return await (await self._ready()).ledger.read(read)

    @checks_options("plans.hold")
    async def hold(self, name: str, held: bool = True, *, actor: str | None = None) -> Json:
        """Stop a plan's schedule from firing, or let it fire again."""
        by = kernel.signature(actor, None, None)

        async def job(session: Session) -> None:
            plan = await catalogue.lock(session.tx, self._app, name)
            await catalogue.hold(session, plan, held, by)

        await (await self._ready()).ledger.transact(job, repeatable=True)
        return await self.plan(name)

    async def rename(self, name: str, to: str, *, actor: str | None = None) -> Json:
        """Its schedule, runs and used keys go with it."""
        by, to = kernel.signature(actor, None, None), limits.checked_name(to, "the new name")
        await (await self._ready()).ledger.transact(
            lambda session: catalogue.rename(session, self._app, name, to, by), repeatable=True
        )
        return await self.plan(name)

    async def retire(self, name: str, *, actor: str | None = None) -> Json:
        """Let nothing start it, until it is published again. Runs under way go on."""
        by = kernel.signature(actor, None, None)

        async def job(session: Session) -> None:
            await catalogue.retire(session, await catalogue.lock(session.tx, self._app, name), by)

        await (await self._ready()).ledger.transact(job, repeatable=True)
        return await self.plan(name)

    async def start(
        self, name: str, *, key: str, event: Any = None, actor: str | None = None
    ) -> Json:
        """Start one run for this key. `event` stands in for the event that would trigger it."""
        by, key = kernel.signature(actor, None, None), limits.checked_name(key, "the key")

        engine = await self._ready()

        async def job(session: Session) -> tuple[str, bool]:
            if event is not None:  # without the ledger's keys it would be stored unencrypted
                engine.ledger.require_keys(session.policy)
            plan = await catalogue.find(session.tx, self._app, name)
            return await catalogue.start_by_hand(session, self._registry, plan, key, event, by)

        run_id, is_new = await engine.ledger.transact(job, repeatable=True)
        return {**await self.run(run_id), "replayed": not is_new}

    async def runs(
        self, plan: str | None = None, *, limit: int = 100, after: str | None = None
    ) -> builtins.list[Json]:
        """Newest first. For the next page, pass the last one's id as `after`."""
        limits.checked_count(limit, "limit", PAGE_ROWS)

        async def read(tx: Tx) -> builtins.list[Json]:
            named = (self._app, None) if plan is None else await catalogue.find(tx, self._app, plan)
            found = await runs.newest(
                tx, named[0], named[1], after and limits.storable(after), limit
            )
            return [views.run_summary(row) for row in found]

        return await (await self._ready()).ledger.read(read)

    async def run(self, id: str) -> Json:
        """A run with its phases, budgets, resources and log."""
        return await (await self._ready()).ledger.read(
            lambda tx: views.run_in_full(tx, self._app, id)
        )

    @checks_options("plans.control")
    async def control(
        self,
        id: str,
        control: controls.Control,
        *,
        step: str | None = None,
        force: bool = False,
        actor: str | None = None,
        note: str | None = None,
        version: int | None = None,
    ) -> Json:
        """Pause, resume or cancel a run, or skip or retry one of its steps."""
        engine, by = await self._ready(), kernel.signature(actor, note, version)
        row = await engine.ledger.transact(
            lambda session: controls.apply(session, engine, id, control, by, step=step, force=force)
        )
        return views.run_summary(row)

    async def resources(
        self,
        *,
        state: str | None = None,
        run: str | None = None,
        limit: int = 100,
        after: str | None = None,
    ) -> builtins.list[Json]:
        limits.checked_count(limit, "limit", PAGE_ROWS)
        if state not in (None, *resources.STATES):
            raise InvalidInput(no_such("state of a resource", state, resources.STATES))
        run, after = run and limits.storable(run), after and limits.storable(after)

        async def read(tx: Tx) -> builtins.list[Json]:
            found = await resources.find(tx, limit, after, app=self._app, state=state, run=run)
            return await resource_list(tx, found)

        return await (await self._ready()).ledger.read(read)

    async def revert(self, resource: str, *, actor: str | None = None) -> Command:
        """Try a failed revert again, or take down a resource that belongs to no run."""
        engine, by = await self._ready(), kernel.signature(actor, None, None)
        return await kernel.decide(engine, lambda s: order_revert(s, RUNS, self._app, resource, by))


async def publishing_job(
    engine: Engine, text: str, destructive: bool, by: Signature
) -> Job[Published]:
    """As `Plans.publish`, for a caller that stores the plan in a transaction of its own."""

    async def ready() -> Engine:
        return engine

    return await Plans(engine.registry, ready)._publishing(text, "plan", destructive, by)  # noqa: SLF001
