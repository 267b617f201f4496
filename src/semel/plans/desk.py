"""`app.plans`: all that an operator does with plans. The command line and the API call it too."""

from __future__ import annotations

import builtins
import contextlib
import json
from collections.abc import Awaitable, Callable
from typing import Any

from semel.core import limits
from semel.core.codec import untyped_payload
from semel.core.command import Command
from semel.core.decisions import Signature
from semel.core.errors import Error, InvalidInput, NotAllowed, NotFound, Stale
from semel.plans import choices, controls, dry_run, events, run, schedules, views
from semel.plans.choices import Choice
from semel.plans.declarations import declarations_of, no_such
from semel.plans.door import door_of
from semel.plans.model import stored_plan
from semel.plans.report import Report
from semel.plans.resources import order_revert
from semel.plans.views import Json
from semel.runtime import deciding
from semel.runtime.engine import Engine
from semel.runtime.invoke import describe
from semel.runtime.registry import Registry
from semel.store import plans, resources, runs
from semel.store.database import Tx
from semel.store.ledger import Job
from semel.store.plans import Published
from semel.store.session import Session

PAGE_ROWS = 1_000


class Plans:
    """Only checking, publishing and options need the app's code. The rest needs the ledger."""

    def __init__(self, registry: Registry, ready: Callable[[], Awaitable[Engine]]) -> None:
        self._registry = registry
        self._ready = ready
        self._app = registry.name or None

    async def options(self, name: str) -> builtins.list[Choice]:
        """A source's values. While it cannot answer, those that it last gave."""
        return await self._options(name, remember=True)

    async def _options(self, name: str, *, remember: bool) -> builtins.list[Choice]:
        app, sources = self._registry.name, declarations_of(self._registry).sources
        if name not in sources:
            raise NotFound(no_such("option source", name, sources))
        try:
            found = await choices.ask(name, sources[name])
        except choices.Unfit:
            raise
        except Exception as error:
            with contextlib.suppress(Error):
                ledger = (await self._ready()).ledger
                if kept := await ledger.read(lambda tx: plans.recall_options(tx, app, name)):
                    return [Choice(*pair) for pair in json.loads(kept)]
            raise InvalidInput(f"the option source {name!r} failed: {describe(error)}") from None
        if remember:
            ledger, text = (await self._ready()).ledger, json.dumps(found)
            if await ledger.read(lambda tx: plans.recall_options(tx, app, name)) != text:
                await ledger.transact(lambda s: plans.remember_options(s.tx, app, name, text))
        return found

    async def check(self, text: str, *, file: str = "plan") -> Report:
        """The dry run. It calls no handler and writes nothing."""
        return await self._check(text, file, remember=False)

    async def _check(self, text: str, file: str, *, remember: bool) -> Report:
        door = door_of(self._registry)
        now = door.binding.host.time()
        return await dry_run.check(
            door, lambda n: self._options(n, remember=remember), text, file, now
        )

    async def publish(
        self, text: str, *, file: str = "plan", destructive: bool = False, actor: str | None = None
    ) -> Json:
        """Store a plan that passes as its next version. Publishing it again changes nothing."""
        job = await self._publishing(text, file, destructive, deciding.signature(actor, None, None))
        return views.plan_summary(await (await self._ready()).ledger.transact(job, repeatable=True))

    async def _publishing(
        self, text: str, file: str, destructive: bool, by: Signature
    ) -> Job[Published]:
        """Check the plan, and give the step that stores it. A new plan is at version 0."""
        report = await self._check(text, file, remember=True)
        if (plan := report._plan) is None:
            raise InvalidInput("\n".join(report._problem_lines()))
        if report.destructive and not destructive:
            listed = ", ".join(report.destructive)
            raise NotAllowed(f"{plan.name} has destructive steps ({listed}); confirm to publish it")
        app, definition = self._registry.name, plan.model_dump_json()

        async def job(session: Session) -> Published:
            former = await plans.lock(session.tx, app, plan.name)
            if former is not None and former.definition == definition:
                return former
            if by.version not in (None, present := former.version if former else 0):
                raise Stale(
                    f"{plan.name} is at version {present}, not {by.version}; look at it again"
                )
            ticked_at = session.now if plan.schedule else None
            if former is not None and stored_plan(former.definition).schedule == plan.schedule:
                ticked_at = former.ticked_at
            version, held = (former.version + 1, former.held) if former else (1, 0)
            event = plan.trigger.event if plan.trigger else None
            held = held if plan.schedule else 0
            published = Published(app, plan.name, version, event, ticked_at, held, definition)
            await plans.add_version(session.tx, published, text)
            await plans.save(session.tx, published)
            line = by.says(f"Version {version} was published")
            await plans.write_log(session.tx, published.subject, session.now, [line])
            await schedules.arm(session, published)
            return published

        return job

    async def _published(self, tx: Tx, name: str) -> Published:
        found = await plans.find(tx, self._app, limits.checked_name(name, "the plan's name"))
        if not found:
            known = [plan.name for plan in await plans.find(tx, self._app)]
            raise NotFound(no_such("published plan", name, known))
        if len(found) > 1:
            apps = ", ".join(plan.app for plan in found)
            raise InvalidInput(f"several apps have a plan {name!r} ({apps}); name one with --app")
        return found[0]

    async def list(self) -> builtins.list[Json]:
        found = await (await self._ready()).ledger.read(lambda tx: plans.find(tx, self._app))
        return [views.plan_summary(plan) for plan in found]

    async def plan(self, name: str) -> Json:
        async def read(tx: Tx) -> Json:
            return await views.plan_in_full(tx, await self._published(tx, name))

        return await (await self._ready()).ledger.read(read)

    async def hold(self, name: str, held: bool = True, *, actor: str | None = None) -> Json:
        """Stop a plan's schedule from firing, or let it fire again."""
        line = deciding.signature(actor, None, None).says("Held" if held else "Released")

        async def job(session: Session) -> None:
            seen = await self._published(session.tx, name)
            plan = await plans.lock(session.tx, seen.app, name) or seen
            if plan.ticked_at is None:
                raise NotAllowed(f"{name} has no schedule")
            await schedules.set_held(session, plan, held, line)

        await (await self._ready()).ledger.transact(job, repeatable=True)
        return await self.plan(name)

    async def start(
        self, name: str, *, key: str, event: Any = None, actor: str | None = None
    ) -> Json:
        """Start one run for this key. `event` stands in for the event that would trigger it."""
        job = self._starting(name, key, event, deciding.signature(actor, None, None))
        run_id, is_new = await (await self._ready()).ledger.transact(job, repeatable=True)
        return {**await self.run(run_id), "replayed": not is_new}

    def _starting(self, name: str, key: str, event: Any, by: Signature) -> Job[tuple[str, bool]]:
        key = limits.checked_name(key, "the key")
        why = f"by hand{f' by {by.actor}' if by.actor else ''}, under the key {key!r}"

        async def job(session: Session) -> tuple[str, bool]:
            plan, payload = await self._published(session.tx, name), None
            if event is not None and plan.starts_on and "plans" in self._registry.doors:
                payload = events.encoded(self._registry, plan.starts_on, event)
            elif event is not None:
                payload = untyped_payload(event, "the event")
            return await run.start(session, plan, "by hand", key, why, payload)

        return job

    async def runs(
        self, plan: str | None = None, *, limit: int = 100, after: str | None = None
    ) -> builtins.list[Json]:
        """Newest first. For the next page, pass the last one's id as `after`."""
        limits.checked_count(limit, "limit", PAGE_ROWS)

        async def read(tx: Tx) -> builtins.list[Json]:
            app = self._app if plan is None else (await self._published(tx, plan)).app
            found = await runs.newest(tx, app, plan, after and limits.storable(after), limit)
            return [views.run_summary(row) for row in found]

        return await (await self._ready()).ledger.read(read)

    async def run(self, id: str) -> Json:
        """A run with its phases, budgets, resources and log."""
        return await (await self._ready()).ledger.read(
            lambda tx: views.run_in_full(tx, self._app, id)
        )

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
        if control not in controls.CONTROLS:
            raise InvalidInput(no_such("control", control, controls.CONTROLS))
        engine, by = await self._ready(), deciding.signature(actor, note, version)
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
            return await views.resource_list(tx, found)

        return await (await self._ready()).ledger.read(read)

    async def revert(self, resource: str, *, actor: str | None = None) -> Command:
        """Try a failed revert again, or take down a resource that belongs to no run."""
        engine, by = await self._ready(), deciding.signature(actor, None, None)
        return await deciding.decide(engine, lambda s: order_revert(s, self._app, resource, by))
