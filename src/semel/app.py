"""The public App. It is thin: each method checks its input and hands over to the runtime."""

from __future__ import annotations

import builtins
import contextlib
from collections.abc import Callable, Coroutine, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import (
    TYPE_CHECKING,
    Any,
    Literal,
    ParamSpec,
    Self,
    TypeVar,
    Unpack,
    overload,
)

from semel.access.extension import AccessExtension
from semel.agents.extension import AgentsExtension
from semel.alerts.door import alerts_of, configured
from semel.core import limits
from semel.core.answers import StillRunning, error_for
from semel.core.budgets import Every, Over
from semel.core.command import Command
from semel.core.durations import Duration, seconds
from semel.core.erasure import Erasure
from semel.core.errors import InvalidInput
from semel.core.identity import PING_ACTION
from semel.core.options import checks_options
from semel.core.signals import Verdict
from semel.core.statement import StatementReport
from semel.inbox.extension import InboxExtension
from semel.kernel import SETTLER, add_extension
from semel.modules.module import Module, include
from semel.plans import door as plans_door
from semel.plans.extension import PlansExtension
from semel.resources import door as resources_door
from semel.resources.extension import ResourcesExtension
from semel.runtime import bulk, deciding, hooks, reading, undoing, waiting
from semel.runtime.action import Action, AsyncHandler, Declarer, SyncHandler, declared_name
from semel.runtime.binding import NOT_GIVEN, Binding, Opening
from semel.runtime.context import Context
from semel.runtime.costs import declare_budget
from semel.runtime.declaration import ActionOptions, CommonOptions, WorkflowOptions, declare
from semel.runtime.definition import Definition
from semel.runtime.invoke import Around, as_context_manager
from semel.runtime.limiting import SharedLimit, declare_limit
from semel.runtime.registry import Registry, is_built_in
from semel.runtime.schedules import declared
from semel.statements import findings
from semel.statements.extension import StatementsExtension
from semel.statements.findings import Finding
from semel.store.keyring import keyring_of
from semel.store.listing import Search
from semel.store.policy import EVERY_ACTION
from semel.store.schedules import SchedulesExtension

if TYPE_CHECKING:
    from semel.agents.guard import Guard
    from semel.agents.rules import Options as ToolOptions
    from semel.inbox import Message, Source
    from semel.operations.plans import Plans

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])
_SHORTEST_LEASE_SECONDS = 0.1

# Importing any part of semel imports this module, so tools that load no app get these too.
add_extension(SchedulesExtension())
add_extension(PlansExtension())
add_extension(ResourcesExtension())
add_extension(InboxExtension())
add_extension(AccessExtension())
add_extension(StatementsExtension())
add_extension(AgentsExtension())


async def _ping(ctx: Context) -> str:
    """Proves the round trip from a caller, through the ledger, to a worker and back."""
    return "pong"


async def _settle(*args: Any, **options: Any) -> StatementReport:
    from semel.statements.door import settle  # most programs never need it

    return await settle(*args, **options)


class App:
    """A named set of actions, and the ledger that remembers their commands."""

    @checks_options("App")
    def __init__(
        self,
        name: str,
        *,
        url: str | None = None,
        concurrency: int = 64,
        lease: Duration = 15,
        lifespan: Callable[..., Any] | None = None,
        encryption_keys: str | Sequence[str] | None = None,
    ) -> None:
        self.name = limits.checked_name(name, "the app's name")
        lease_seconds = seconds(lease, "lease")
        if lease_seconds < _SHORTEST_LEASE_SECONDS:
            raise InvalidInput(f"lease must be at least {_SHORTEST_LEASE_SECONDS} s, not {lease!r}")
        enter = None if lifespan is None else as_context_manager(lifespan, "lifespan")
        self._registry = Registry(self.name)
        if encryption_keys is not None:
            self._registry.keyring = keyring_of(encryption_keys)
        self._registry.undoing = undoing.undoing_workflow()
        self._binding = Binding(
            self._registry,
            url,
            limits.checked_count(concurrency, "concurrency", limits.CONCURRENCY),
            lease_seconds,
            None if enter is None else lambda: enter(self),
        )
        self._openings: builtins.list[Opening[Self]] = []
        self.sync = Sync(self, self._binding)
        resources_door.join(self._registry)
        self._plans = plans_door.join(self._binding, resources_door.tear_down)
        self._registry.services[SETTLER] = _settle
        self._registry.pollers.append(self._alerting)  # a test's sandbox leaves pollers out
        self._declare(_ping, {"name": PING_ACTION, "idempotent": True}, built_in=True)

    def __repr__(self) -> str:
        return f"<App {self.name}>"

    # Declaring.

    @overload
    def action(self, handler: AsyncHandler[P, R], /) -> Action[P, R]: ...
    @overload
    def action(self, handler: SyncHandler[P, R], /) -> Action[P, R]: ...
    @overload
    def action(self, /, **options: Unpack[ActionOptions]) -> Declarer: ...
    def action(self, handler: Any = None, /, **options: Any) -> Any:
        """Declare a function with one effect."""
        if handler is None:
            return lambda function: self._declare(function, options)
        return self._declare(handler, options)

    @overload
    def workflow(self, handler: AsyncHandler[P, R], /) -> Action[P, R]: ...
    @overload
    def workflow(self, handler: SyncHandler[P, R], /) -> Action[P, R]: ...
    @overload
    def workflow(self, /, **options: Unpack[WorkflowOptions]) -> Declarer: ...
    def workflow(self, handler: Any = None, /, **options: Any) -> Any:
        """Declare a function that has no effect of its own, and runs children."""
        if handler is None:
            return lambda function: self._declare(function, options, workflow=True)
        return self._declare(handler, options, workflow=True)

    def inbox(
        self,
        name: str,
        *,
        source: Source,
        subject: Callable[[Message], object] | None = None,
        **options: Unpack[CommonOptions],
    ) -> Callable[[Callable[[Context, Message], Coroutine[Any, Any, R]]], Action[..., R]]:
        """Declare a workflow `(ctx, message)` that handles each of a source's messages once."""
        from semel.inbox.door import declarer

        return declarer(self._binding, name, source, subject, options)

    def tools(self, **options: Unpack[ToolOptions]) -> Guard:
        """Make a guard for an agent's tools. It guards every tool that is not among `reads`."""
        from semel.agents.guard import Guard

        return Guard(self._binding, options)

    def _declare(
        self,
        handler: Callable[..., Any],
        options: Mapping[str, Any],
        *,
        workflow: bool = False,
        built_in: bool = False,
    ) -> Action[..., Any]:
        name = declared_name(handler, options, "app.workflow" if workflow else "app.action")
        if not built_in and (is_built_in(name) or name == EVERY_ACTION):
            raise InvalidInput(f"the name {name!r} is kept for semel's own actions")
        former = options.get("renamed_from")
        former = None if former is None else limits.checked_name(former, f"{name}: renamed_from")
        declaration = declare(name, options, workflow=workflow)
        definition = Definition(name, handler, declaration, former)
        self._registry.add(definition)
        return Action(self._binding, definition)

    @checks_options("app.on")
    def on(self, *states: str, name: str | None = None) -> Callable[[F], F]:
        """Declare a hook `(ctx, command)`, run when any action's command enters a state."""
        return hooks.declarer(self._binding, EVERY_ACTION, states, name)

    @checks_options("app.alerts")
    def alerts(self, url: str, *, link: str | None = None) -> None:
        """Tell this apprise address when something needs a person. `link` is the server's URL."""
        alerts = alerts_of(self._registry)
        alerts.add(url, "app.alerts")
        if link is not None:
            alerts.set_link(link, "app.alerts: link")

    def _alerting(self) -> contextlib.AbstractAsyncContextManager[None]:
        if configured(self._registry) is None:
            return contextlib.nullcontext()
        from semel.operations.alerts import service

        return service(self._binding)

    @checks_options("app.around")
    def around(self, function: F) -> F:
        """Wrap every attempt and check in a function that takes `ctx` and yields once."""
        self._registry.arounds.append(Around(function))
        return function

    # Schedules.

    @checks_options("app.schedule")
    def schedule(
        self,
        action: Action[..., Any] | str,
        cron: str,
        *,
        timezone: str = "UTC",
        args: declared.Args = None,
        name: str | None = None,
        grace: Duration = "5m",
        missed: Literal["skip", "run_once"] = "skip",
        overlap: Literal["allow", "skip"] = "allow",
    ) -> None:
        """Submit a command at each time of `cron`. `args` may be a function of that time."""
        declared.declare(
            self._registry,
            self._registry.require(_name_of(action)),
            cron,
            timezone=timezone,
            args=args,
            name=name,
            grace=grace,
            missed=missed,
            overlap=overlap,
        )

    async def schedules(self) -> builtins.list[dict[str, Any]]:
        """Each schedule in the ledger, with its next tick and those that started nothing."""
        from semel.operations import schedules

        return await schedules.listed(await self._binding.ready())

    @checks_options("app.hold_schedule")
    async def hold_schedule(
        self, name: str, held: bool = True, *, actor: str | None = None, note: str | None = None
    ) -> dict[str, Any]:
        """Stop a schedule from firing, or let it fire again from now on."""
        from semel.operations import schedules

        engine, by = await self._binding.ready(), deciding.signature(actor, note, None)
        return await schedules.hold(engine, name, held, by)

    @checks_options("app.limit")
    def limit(
        self,
        name: str,
        *,
        rate: str | None = None,
        concurrency: int | None = None,
        per: str | None = None,
    ) -> SharedLimit:
        """Declare a limit that all actions share which list it in `limits`, on every machine.

        With `per`, there is one for each value of that argument.
        """
        return SharedLimit(self._registry.add_limit(declare_limit(name, rate, concurrency, per)))

    @checks_options("app.budget")
    def budget(
        self,
        name: str,
        *,
        cap: float | Decimal | None = None,
        every: Every | None = None,
        timezone: str | None = None,
        per: str | None = None,
        over: Over | None = None,
        default: float = 0,
    ) -> None:
        """Declare something that actions cost, and the `cap` on all their commands together.

        `default` is the cap of a plan's run, where the plan states none.
        """
        self._registry.add_budget(declare_budget(name, cap, every, timezone, per, over, default))

    async def limits(self) -> builtins.list[dict[str, Any]]:
        """Each limit that a worker has declared, with what is used of it now."""
        from semel.operations import usage

        return await usage.limits(await self._binding.ready())

    async def budgets(self) -> builtins.list[dict[str, Any]]:
        """Each budget that a worker has declared with a cap, and what is used of that."""
        from semel.operations import usage

        return await usage.budgets(await self._binding.ready())

    # Plans and modules.

    @checks_options("app.options")
    def options(self, name: str) -> Callable[[F], F]:
        """Declare a function that lists the values of `semel.Options(name)`."""
        return self._plans.options(name)

    @checks_options("app.event")
    def event(self, name: str, payload: Any = None) -> None:
        """Declare an event type and, if it has one, its payload's type."""
        self._plans.event(name, payload)

    def include(self, module: Module | str) -> Module:
        """Take in a module's declarations. Text names an installed one by its entry point."""
        return include(self._plans, module)

    @checks_options("app.emit")
    async def emit(
        self, name: str, payload: Any = None, *, key: str, backfill: bool = False
    ) -> Command:
        """Record an event once. Unless it is `backfill`, it starts and advances runs."""
        from semel.plans import events

        return await events.emit(await self._binding.ready(), name, payload, key, backfill)

    async def reconcile(self) -> builtins.list[Command]:
        """Have every resource in force asked about. It does not wait for the answers."""
        return await resources_door.ask_to_reconcile(self._registry)

    @property
    def plans(self) -> Plans:
        """Check, publish, start and steer plans."""
        from semel.operations.plans import Plans

        return Plans(self._registry, self._binding.ready)

    # Opening.

    @checks_options("app.open")
    def open(
        self, *, url: str | None = None, work: bool = True, deps: Any = NOT_GIVEN
    ) -> Opening[Self]:
        """Open the ledger and, unless `work` is false, run commands in this process."""
        return Opening(self._binding.host, self, self._binding.opened(url, work, deps))

    def __enter__(self) -> Self:
        opening = self.open()
        opening.__enter__()
        self._openings.append(opening)
        return self

    def __exit__(self, *exception: object) -> None:
        self._openings.pop().__exit__()

    async def __aenter__(self) -> Self:
        opening = self.open()
        await opening.__aenter__()
        self._openings.append(opening)
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._openings.pop().__aexit__()

    # Submitting and reading.

    async def submit_many(
        self,
        action: Action[..., Any] | str,
        items: bulk.Items,
        *,
        lane: str | None = None,
        delay: Duration | datetime | None = None,
        start_within: Duration | None = None,
        actor: str | None = None,
        priority: int | None = None,
        subject: str | None = None,
    ) -> builtins.list[Command]:
        """Accept `(key, arguments)` pairs in one transaction: all of them, or none."""
        engine = await self._binding.ready()
        definition = self._registry.require(_name_of(action))
        options = {"lane": lane, "delay": delay, "start_within": start_within, "actor": actor}
        options |= {"priority": priority, "subject": subject}
        spans = self._registry.spans
        with (
            spans.calling("submit_many", self.name, definition.name)
            if spans
            else contextlib.nullcontext()
        ):
            drafts = bulk.drafts_of(engine, definition, items, options)
            return await bulk.submit_all(engine, definition, drafts)

    async def get(self, action: Action[..., Any] | str, key: str) -> Command | None:
        engine = await self._binding.ready()
        record = await reading.record_by_key(engine, _name_of(action), key)
        return None if record is None else engine.view(record)

    async def command(self, id: str) -> Command | None:
        engine = await self._binding.ready()
        record = await reading.record_by_id(engine, id)
        return None if record is None else engine.view(record)

    async def list(
        self,
        *,
        action: Action[..., Any] | str | None = None,
        state: str | None = None,
        key_prefix: str | None = None,
        parent: str | None = None,
        subject: str | None = None,
        token: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int = 100,
        after: str | None = None,
    ) -> builtins.list[Command]:
        """Commands in order of acceptance. For the next page, pass the last one's id as `after`."""
        name = None if action is None else _name_of(action)
        search = Search(
            *(None, name, state, None, key_prefix, parent),
            after=after,
            limit=limit,
            since=reading.checked_moment(since, "since"),
            until=reading.checked_moment(until, "until"),
            subject=subject,
            token=token,
        )
        return await reading.find(await self._binding.ready(), search)

    async def findings(
        self,
        *,
        action: Action[..., Any] | str | None = None,
        kind: str | None = None,
        limit: int = 100,
        after: str | None = None,
    ) -> builtins.list[Finding]:
        """What statements have left for a person, oldest first."""
        engine, name = await self._binding.ready(), None if action is None else _name_of(action)
        filters = findings.filters_of(engine, self.name, name, kind, None)
        return await findings.open_findings(engine, filters, after, limit)

    async def dismiss(
        self, id: str, *, actor: str | None = None, note: str | None = None
    ) -> Finding:
        """Say that a finding has been looked into."""
        by = deciding.signature(actor, note, None)
        return (await findings.dismiss(await self._binding.ready(), [id], by))[0]

    async def wait(self, id: str, timeout: Duration | None = None) -> Command:
        """The command once it has finished or stands in doubt. Past `timeout`, `StillRunning`."""
        engine = await self._binding.ready()
        limit = None if timeout is None else seconds(timeout, "timeout")
        record = await reading.require_record(engine, id)
        record = await waiting.until_answered(engine, record, limit)
        command = await reading.full_view(engine, record)
        if isinstance(error := error_for(command), StillRunning):
            raise error
        return command

    async def drain(self) -> None:
        """Wait until nothing is due or running."""
        await waiting.drain(await self._binding.ready())

    # Deciding.

    @checks_options("app.resolve")
    async def resolve(
        self,
        id: str,
        verdict: Verdict,
        *,
        actor: str | None = None,
        note: str | None = None,
        version: int | None = None,
        retry: bool = False,
    ) -> Command:
        """Say what became of a command in doubt. With `retry`, a "no" lets it try again."""
        engine, by = await self._binding.ready(), deciding.signature(actor, note, version)
        return await deciding.decide(
            engine, lambda s: deciding.resolve(s, engine, id, verdict, by, then_retry=retry)
        )

    @checks_options("app.retry")
    async def retry(
        self,
        id: str,
        *,
        force: bool = False,
        args: Mapping[str, Any] | None = None,
        actor: str | None = None,
        note: str | None = None,
        version: int | None = None,
    ) -> Command:
        """Try again. One in doubt needs `force` and its `version`, as it may then act twice."""
        engine, by = await self._binding.ready(), deciding.signature(actor, note, version)
        return await deciding.decide(
            engine, lambda session: deciding.retry(session, engine, id, by, force=force, args=args)
        )

    @checks_options("app.cancel")
    async def cancel(
        self,
        id: str,
        *,
        actor: str | None = None,
        note: str | None = None,
        version: int | None = None,
        interrupt: bool = False,
        attempt: int | None = None,
    ) -> Command:
        """Allow no further attempt, ever. With `interrupt`, cut off an async handler as well.

        It then waits a moment for the handler to end. One that has not is still `running`.
        """
        from semel.operations import cancelling

        engine, by = await self._binding.ready(), deciding.signature(actor, note, version)
        return (await cancelling.cancel(engine, id, by, interrupt=interrupt, attempt=attempt))[0]

    async def approve(
        self,
        id: str,
        *,
        actor: str | None = None,
        note: str | None = None,
        version: int | None = None,
    ) -> Command:
        """Let a held command run."""
        engine, by = await self._binding.ready(), deciding.signature(actor, note, version)
        return await deciding.decide(engine, lambda s: deciding.approve(s, engine, id, by))

    async def undo(
        self,
        id: str,
        *,
        actor: str | None = None,
        note: str | None = None,
        version: int | None = None,
    ) -> Command:
        """Undo a finished command or workflow. Returns the workflow that does so, to wait for."""
        engine, by = await self._binding.ready(), deciding.signature(actor, note, version)
        return await deciding.decide(engine, lambda s: deciding.undo(s, engine, id, by))

    async def erase(self, subject: str, *, actor: str | None = None) -> Erasure:
        """Remove the data of this subject's finished commands for good. Their keys stay."""
        from semel.operations import privacy

        by = deciding.signature(actor, None, None)
        return await privacy.erase(await self._binding.ready(), subject, by, app=self.name)

    async def pause(
        self, action: Action[..., Any] | str, *, actor: str | None = None, note: str | None = None
    ) -> None:
        """Begin no more commands of this action, on any worker. They are still accepted."""
        engine, by = await self._binding.ready(), deciding.signature(actor, note, None)
        await deciding.pause(
            engine, self.name, await deciding.known_action(engine, _name_of(action)), by
        )

    async def resume(
        self, action: Action[..., Any] | str, *, actor: str | None = None, note: str | None = None
    ) -> None:
        engine, by = await self._binding.ready(), deciding.signature(actor, note, None)
        await deciding.resume(
            engine, self.name, await deciding.known_action(engine, _name_of(action)), by
        )


class Sync:
    """`app.sync`: the app's async methods for code that has no event loop."""

    def __init__(self, app: App, binding: Binding) -> None:
        self._binding = binding
        self.submit_many = self._blocking(app.submit_many)
        self.get = self._blocking(app.get)
        self.command = self._blocking(app.command)
        self.list = self._blocking(app.list)
        self.wait = self._blocking(app.wait, needs_worker=True)
        self.drain = self._blocking(app.drain, needs_worker=True)
        self.resolve = self._blocking(app.resolve)
        self.retry = self._blocking(app.retry)
        self.cancel = self._blocking(app.cancel)
        self.approve = self._blocking(app.approve)
        self.undo = self._blocking(app.undo)
        self.erase = self._blocking(app.erase)
        self.pause = self._blocking(app.pause)
        self.resume = self._blocking(app.resume)
        self.schedules = self._blocking(app.schedules)
        self.hold_schedule = self._blocking(app.hold_schedule)
        self.limits = self._blocking(app.limits)
        self.budgets = self._blocking(app.budgets)
        self.emit = self._blocking(app.emit)
        self.findings = self._blocking(app.findings)
        self.dismiss = self._blocking(app.dismiss)
        self.reconcile = self._blocking(app.reconcile)

    def _blocking(
        self, method: Callable[P, Coroutine[Any, Any, R]], *, needs_worker: bool = False
    ) -> Callable[P, R]:
        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            if needs_worker:
                waiting.loop_for_waiting(self._binding.current(), f"app.sync.{method.__name__}")
            return self._binding.block_on(method(*args, **kwargs))

        call.__name__, call.__doc__ = method.__name__, method.__doc__
        return call


def binding_of(app: App) -> Binding:
    return app._binding  # noqa: SLF001


def _name_of(action: Action[..., Any] | str) -> str:
    return action.name if isinstance(action, Action) else action
