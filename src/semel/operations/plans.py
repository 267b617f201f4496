"""`app.plans`: all that an operator does with plans. The command line and the API call it too."""

from __future__ import annotations

import builtins
import json
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

from semel import kernel
from semel.core import limits
from semel.core.command import Command
from semel.core.decisions import Signature
from semel.core.errors import InvalidInput, NotAllowed
from semel.core.options import checks_options
from semel.core.spelling import no_such
from semel.kernel import BINDING, Engine, Job, Registry, Session, Tx, cron, schedules, ticks
from semel.operations import catalogue, run_controls
from semel.operations.runs import Json, log_of, run_in_full, run_summary
from semel.plans import choices, dry_run
from semel.plans.choices import Choice
from semel.plans.declarations import declarations_of
from semel.plans.model import stored_plan
from semel.plans.report import DryRunReport, checked_plan, problem_lines
from semel.plans.run import Run
from semel.plans.tables import plans, runs
from semel.plans.tables.plans import Published
from semel.resources import tables as resources
from semel.resources.reverting import order_revert
from semel.resources.views import resource_list
from semel.store.database import Work

T = TypeVar("T")
Ready = Callable[[], Awaitable[Engine]]

PAGE_ROWS = 1_000


class Plans:
    """Only checking, publishing and options need the app's code. The rest needs the ledger."""

    def __init__(self, registry: Registry, ready: Ready) -> None:
        self._registry = registry
        self._ready = ready
        self._app = registry.name or None

    async def _read(self, work: Work[T]) -> T:
        return await (await self._ready()).ledger.read(work)

    async def _transact(self, job: Job[T]) -> T:
        return await (await self._ready()).ledger.transact(job, repeatable=True)

    async def options(self, name: str) -> builtins.list[Choice]:
        """A source's values. While it cannot answer, those that it last gave."""
        return await choices.offered(self._registry, self._ready, name, remember=True)

    async def check(self, text: str, *, file: str = "plan") -> DryRunReport:
        """The dry run. It calls no handler and writes nothing."""
        return await _check(self._registry, self._ready, text, file, remember=False)

    @checks_options("plans.publish")
    async def publish(
        self, text: str, *, file: str = "plan", destructive: bool = False, actor: str | None = None
    ) -> Json:
        """Store a plan that passes as its next version. The same text again changes nothing."""
        by = kernel.signature(actor, None, None)
        job = await publishing_job(self._registry, self._ready, text, destructive, by, file)

        async def store(session: Session) -> Json:
            return await _summary(session.tx, await job(session))

        return await self._transact(store)

    async def list(self) -> builtins.list[Json]:
        """By name, with those that are retired last."""

        async def read(tx: Tx) -> builtins.list[Json]:
            found = sorted(
                await plans.find(tx, self._app), key=lambda p: (p.retired, p.app, p.called)
            )
            return [await _summary(tx, plan) for plan in found]

        return await self._read(read)

    async def plan(self, name: str) -> Json:
        async def read(tx: Tx) -> Json:
            return await _in_full(tx, await catalogue.find(tx, self._app, name))

        return await self._read(read)

    @checks_options("plans.hold")
    async def hold(self, name: str, held: bool = True, *, actor: str | None = None) -> Json:
        """Stop a plan's schedule from firing, or let it fire again."""
        by = kernel.signature(actor, None, None)
        await self._transact(lambda session: catalogue.hold(session, self._app, name, held, by))
        return await self.plan(name)

    async def rename(self, name: str, to: str, *, actor: str | None = None) -> Json:
        """Its schedule, runs and used keys go with it."""
        by, to = kernel.signature(actor, None, None), limits.checked_name(to, "the new name")
        await self._transact(lambda session: catalogue.rename(session, self._app, name, to, by))
        return await self.plan(name)

    async def retire(self, name: str, *, actor: str | None = None) -> Json:
        """Let nothing start it, until it is published again. Runs under way go on."""
        by = kernel.signature(actor, None, None)
        await self._transact(lambda session: catalogue.retire(session, self._app, name, by))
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

        run_id, is_new = await self._transact(job)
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
            return [run_summary(row) for row in found]

        return await self._read(read)

    async def run(self, id: str) -> Json:
        """A run with its phases, budgets, resources and log."""

        async def read(tx: Tx) -> Json:
            return await run_in_full(tx, await Run.read(tx, self._app, id))

        return await self._read(read)

    @checks_options("plans.control")
    async def control(
        self,
        id: str,
        control: run_controls.Control,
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
            lambda session: run_controls.apply(
                session, engine, id, control, by, step=step, force=force
            )
        )
        return run_summary(row)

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

        return await self._read(read)

    async def revert(self, resource: str, *, actor: str | None = None) -> Command:
        """Try a failed revert again, or take down a resource that belongs to no run."""
        engine, by = await self._ready(), kernel.signature(actor, None, None)
        return await kernel.decide(engine, lambda s: order_revert(s, self._app, resource, by))


async def _check(
    registry: Registry, ready: Ready, text: str, file: str, *, remember: bool
) -> DryRunReport:
    lookup = partial(choices.offered, registry, ready, remember=remember)
    now = registry.services[BINDING].host.time()
    return await dry_run.check(declarations_of(registry), lookup, text, file, now)


async def publishing_job(
    registry: Registry,
    ready: Ready,
    text: str,
    destructive: bool,
    by: Signature,
    file: str = "plan",
) -> Job[Published]:
    """Check the plan, and give the step that stores it."""
    report = await _check(registry, ready, text, file, remember=True)
    if (plan := checked_plan(report)) is None:
        raise InvalidInput("\n".join(problem_lines(report)))
    if report.destructive and not destructive:
        listed = ", ".join(report.destructive)
        raise NotAllowed(f"{plan.name} has destructive steps ({listed}); confirm to publish it")
    return lambda session: catalogue.publish(session, registry.name, plan, text, by)


async def _summary(tx: Tx, published: Published) -> Json:
    plan = stored_plan(published.definition)
    schedule = await schedules.get(tx, published.app, published.schedule_name)
    coming = ticks.next_fire_time(schedule) if schedule else None
    return {
        "name": plan.name,
        "app": published.app,
        "version": published.version,
        "description": plan.description,
        "schedule": plan.schedule and plan.schedule.model_dump(),
        "held": schedule is not None and schedule.state == schedules.HELD,
        "retired": published.retired,
        "nextFireTime": coming and cron.spelled(coming),
        "trigger": published.starts_on,
    }


async def _in_full(tx: Tx, published: Published) -> Json:
    definition, source = await plans.version(tx, *published[:3])
    of_schedule = await schedules.read_log(tx, published.app, published.schedule_name)
    return {
        **await _summary(tx, published),
        "definition": json.loads(definition),
        "source": source,
        "log": await log_of(tx, published.subject, [line[:2] for line in of_schedule]),
    }
