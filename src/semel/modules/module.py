"""A bundle of declarations under one name, written apart from the app that includes it."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any, ParamSpec, TypeVar, Unpack, cast, overload

from semel.core.budgets import Every, Over
from semel.core.command import Command
from semel.core.errors import InvalidInput
from semel.core.limits import checked_name
from semel.core.options import checks_options
from semel.core.spelling import no_such
from semel.kernel import (
    BINDING,
    RESOURCE_DECLARER,
    Action,
    ActionOptions,
    AsyncHandler,
    Binding,
    Declarer,
    Definition,
    Engine,
    Registry,
    SharedLimit,
    SyncHandler,
    WorkflowOptions,
    as_context_manager,
    current_pass,
    declare,
    declare_budget,
    declare_limit,
    declared_name,
    describe,
)
from semel.plans.declarations import Declarations
from semel.resources.actions import ResourceActions
from semel.resources.door import ask_to_reconcile

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

API = (1, 0)
ENTRY_POINTS = "semel.modules"


class _BindingProxy:
    """Stands in for the `Binding` of a module's actions, since several apps may include a module.

    Inside a workflow it is that of the workflow's app. Elsewhere it is that of the app that
    included the module last.
    """

    def __init__(self, own: Registry) -> None:
        self.own = own
        self.latest: Binding | None = None

    def __getattr__(self, name: str) -> Any:
        if self.latest is None:
            if name == "registry":
                return self.own
            raise InvalidInput(f"the module {self.own.name!r} is in no app; call app.include first")
        calling = current_pass.get()
        return getattr(
            calling.attempt.app.registry.services[BINDING] if calling else self.latest, name
        )


class ModuleState:
    """What a `Module` holds, and hides from its users."""

    def __init__(self, name: str, api: str) -> None:
        self.api = api
        self.registry = Registry(name)
        self.registry.services[RESOURCE_DECLARER] = ResourceActions(self.registry)
        self.declared = Declarations(self.registry)
        self.binding = _BindingProxy(self.registry)


class Module:
    """Actions, budgets, option sources and event types. Each is known as `module.name`."""

    @checks_options("Module")
    def __init__(self, name: str, api: str = "1.0") -> None:
        if not isinstance(name, str) or not re.fullmatch(r"(?!semel$)[A-Za-z][\w-]{0,63}", name):
            raise InvalidInput(f"a module's name is one word other than semel, not {name!r:.80}")
        if not isinstance(api, str) or not re.fullmatch(r"[0-9]{1,4}\.[0-9]{1,4}", api):
            raise InvalidInput(f'{name}: api must look like "1.0", not {api!r:.80}')
        self.name = name
        self._state = ModuleState(name, api)

    def __repr__(self) -> str:
        return f"<Module {self.name}>"

    def _qualified(self, name: object) -> str:
        if self._state.binding.latest is not None:
            raise InvalidInput(f"the module {self.name!r} is in an app already; declare it first")
        return checked_name(f"{self.name}.{checked_name(name, 'a name')}", "a name")

    @overload
    def action(self, handler: AsyncHandler[P, R], /) -> Action[P, R]: ...
    @overload
    def action(self, handler: SyncHandler[P, R], /) -> Action[P, R]: ...
    @overload
    def action(self, /, **options: Unpack[ActionOptions]) -> Declarer: ...
    def action(self, handler: Any = None, /, **options: Any) -> Any:
        """As `app.action`."""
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
        """As `app.workflow`."""
        if handler is None:
            return lambda function: self._declare(function, options, workflow=True)
        return self._declare(handler, options, workflow=True)

    def _declare(
        self, handler: Callable[..., Any], options: Mapping[str, Any], *, workflow: bool = False
    ) -> Action[..., Any]:
        decorator = "module.workflow" if workflow else "module.action"
        name = self._qualified(declared_name(handler, options, decorator))
        declaration = declare(name, options, workflow=workflow)
        former = options.get("renamed_from") and self._qualified(options["renamed_from"])
        definition = Definition(name, handler, declaration, former)
        self._state.registry.add(definition)
        return Action(cast(Binding, self._state.binding), definition)

    @checks_options("module.budget")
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
        """As `app.budget`."""
        budget = declare_budget(self._qualified(name), cap, every, timezone, per, over, default)
        self._state.registry.add_budget(budget)

    @checks_options("module.limit")
    def limit(
        self,
        name: str,
        *,
        rate: str | None = None,
        concurrency: int | None = None,
        per: str | None = None,
    ) -> SharedLimit:
        """As `app.limit`."""
        limit = declare_limit(self._qualified(name), rate, concurrency, per)
        return SharedLimit(self._state.registry.add_limit(limit))

    @checks_options("module.options")
    def options(self, name: str) -> Callable[[F], F]:
        return self._state.declared.options(self._qualified(name))

    @checks_options("module.event")
    def event(self, name: str, payload: Any = None) -> None:
        self._state.declared.event(self._qualified(name), payload)

    @checks_options("module.service")
    def service(self, function: F) -> F:
        """Declare a function that yields once. It is entered for as long as a worker runs."""
        enter = as_context_manager(function, "a module's service")
        self._state.registry.background.append(lambda: enter(self))
        return function

    @checks_options("module.emit")
    async def emit(
        self, name: str, payload: Any = None, *, key: str, backfill: bool = False
    ) -> Command:
        """As `app.emit`, for one of this module's event types, named without the module."""
        from semel.plans import events

        engine = await self._app().services[BINDING].ready()
        return await events.emit(engine, f"{self.name}.{name}", payload, key, backfill)

    async def reconcile(self) -> list[Command]:
        """Have this module's resources asked about. It does not wait for the answers."""
        return await ask_to_reconcile(self._app(), self.name)

    def _app(self) -> Registry:
        engine: Engine = self._state.binding.current()
        return engine.registry


def module_state(module: Module) -> ModuleState:
    return module._state  # noqa: SLF001


def include(ours: Declarations, given: Module | str) -> Module:
    """Add all of a module's declarations to an app, or on any clash none of them."""
    module = _installed(given) if isinstance(given, str) else given
    if not isinstance(module, Module):
        raise InvalidInput(f"include takes a semel.Module or its name, not {module!r:.80}")
    state = module_state(module)
    _require_compatible(ours, module)
    registry, own = ours.registry, state.registry
    for action in map(copy.copy, own.actions.values()):
        registry.add(action)
    for budget in own.budgets.values():
        registry.add_budget(budget)
    registry.subscriptions += own.subscriptions
    registry.background += own.background
    for kind, table in state.declared.tables().items():
        ours.tables()[kind].update(table)
    ours.modules[module.name] = state.api
    state.binding.latest = registry.services[BINDING]
    return module


def _require_compatible(ours: Declarations, module: Module) -> None:
    state = module_state(module)
    major, minor = map(int, state.api.split("."))
    if major != API[0] or minor > API[1]:
        advice = "upgrade semel" if (major, minor) > API else "upgrade the module"
        raise InvalidInput(
            f"the module {module.name!r} needs the module API {state.api}, "
            f"and this semel has {API[0]}.{API[1]}; {advice}"
        )

    for name, limit in state.registry.limits.items():
        if ours.registry.limits.get(name, limit) != limit:
            raise InvalidInput(
                f"the module {module.name!r} and its app both declare a limit {name!r}"
            )

    def names(declared: Declarations) -> set[tuple[str, str]]:
        actions = declared.registry.actions.values()
        found = {("action", n) for a in actions for n in (a.name, a.renamed_from) if n}
        found |= {("budget", name) for name in declared.registry.budgets}
        return found | {(kind, n) for kind, table in declared.tables().items() for n in table}

    app = ours.registry.name
    if module.name in ours.modules:
        raise InvalidInput(f"the app {app!r} already includes a module called {module.name!r}")
    if clashes := sorted(names(ours) & names(state.declared)):
        listed = ", ".join(f"the {kind} {name!r}" for kind, name in clashes)
        raise InvalidInput(f"the module {module.name!r} and the app {app!r} both declare {listed}")


def _installed(name: str) -> object:
    from importlib.metadata import entry_points

    installed = entry_points(group=ENTRY_POINTS)
    if name not in installed.names:
        raise InvalidInput(no_such("installed module", name, installed.names))
    try:
        return installed[name].load()
    except Exception as error:
        raise InvalidInput(f"the module {name!r} could not be loaded: {describe(error)}") from error
