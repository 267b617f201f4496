"""An action, and one keyed call of it."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterable, Awaitable, Callable, Coroutine, Iterable, Mapping
from datetime import datetime
from typing import (
    Any,
    Concatenate,
    Generic,
    NoReturn,
    ParamSpec,
    Protocol,
    TypeVar,
    Unpack,
    overload,
)

from semel.core.command import Command
from semel.core.durations import Duration, seconds
from semel.core.errors import InvalidInput, Unavailable
from semel.core.limits import checked_name
from semel.core.options import checks_options, require_options
from semel.core.statement import Line, StatementReport
from semel.loops import running_loop
from semel.runtime import calls, hooks, signalling, undoing
from semel.runtime.binding import Binding
from semel.runtime.context import Context
from semel.runtime.declaration import ActionOptions, RevertOptions
from semel.runtime.definition import Check, Definition
from semel.runtime.request import Request
from semel.runtime.services import ServiceKey
from semel.runtime.workflow import end_any_pass

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])


class ResourceDeclarer(Protocol):
    def revert(self, action: Definition, function: F, options: Mapping[str, Any]) -> F: ...

    def reconcile(self, action: Definition, function: F) -> F: ...


RESOURCE_DECLARER = ServiceKey[ResourceDeclarer]()
SETTLER = ServiceKey[Callable[..., Awaitable[StatementReport]]]()


class Action(Generic[P, R]):
    """A handler with a name in the ledger. Run it with `once(key)`."""

    def __init__(self, binding: Binding, definition: Definition) -> None:
        self.name = definition.name
        self.__doc__ = definition.doc
        self._binding = binding
        self._definition = definition

    @property
    def handler(self) -> Callable[..., Any]:
        """The plain function."""
        return self._definition.handler

    @handler.setter
    def handler(self, function: Callable[..., Any]) -> None:
        self._definition.handler = function

    def __repr__(self) -> str:
        return f"<{'Workflow' if self._definition.terms.workflow else 'Action'} {self.name}>"

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError(
            f"{self.name} is an action, and runs only under a key: write "
            f"`await {self.name}.once(key).run(...)`, or `{self.name}.handler(ctx, ...)` "
            "for the plain function"
        )

    def once(
        self,
        key: str,
        *,
        lane: str | None = None,
        delay: Duration | datetime | None = None,
        start_within: Duration | None = None,
        wait: Duration | None = None,
        actor: str | None = None,
        tx: object = None,
        priority: int | None = None,
        subject: str | None = None,
    ) -> Call[P, R]:
        """Name one unit of work. However often it is called, the effect starts at most once."""
        # By position, as passing a class its arguments by name takes twice as long.
        request = Request(
            self._definition, key, lane, delay, start_within, wait, actor, tx, priority, subject
        )
        return Call(self._binding, request)

    async def signal(
        self,
        key: str,
        name: str,
        value: Any = None,
        *,
        id: str | None = None,
        actor: str | None = None,
        tx: object = None,
    ) -> bool:
        """Send a value to `ctx.receive(name)` in the workflow under this key, now or once it asks.

        Returns False if a signal with this name and `id` was sent to it before.
        """
        sending = self._sending(key, name, value, id, actor)
        return await signalling.send(self._binding.current(), sending, tx)

    def signal_sync(
        self,
        key: str,
        name: str,
        value: Any = None,
        *,
        id: str | None = None,
        actor: str | None = None,
        tx: object = None,
    ) -> bool:
        sending = self._sending(key, name, value, id, actor)
        return signalling.send_sync(self._binding.current(), sending, tx)

    def _sending(
        self, key: str, name: str, value: Any, id: str | None, actor: str | None
    ) -> signalling.Sending:
        signalling.require_workflow(self._definition)
        return signalling.Sending(self.name, key, name, value, id, actor)

    @overload
    def check(self, function: F, /) -> F: ...
    @overload
    def check(self, /, *, trust_absence_after: Duration | None = 60) -> Callable[[F], F]: ...
    @checks_options("action.check")
    def check(
        self,
        function: Callable[..., Any] | None = None,
        /,
        *,
        trust_absence_after: Duration | None = 60,
    ) -> Any:
        """Declare how to ask the target whether an attempt in doubt happened."""
        trust = trust_absence_after
        trust = None if trust is None else seconds(trust, f"{self.name}: trust_absence_after")

        def register(function: F) -> F:
            self._definition.set_check(Check(self._as_declared(function), trust))
            return function

        return register if function is None else register(function)

    def _as_declared(self, check: Callable[..., Any]) -> Callable[..., Any]:
        return check

    @overload
    def undo(self, function: Callable[[Context, Command], Any], /) -> Action[..., Any]: ...
    @overload
    def undo(
        self, /, **options: Unpack[ActionOptions]
    ) -> Callable[[Callable[[Context, Command], Any]], Action[..., Any]]: ...
    def undo(self, function: Any = None, /, **options: Any) -> Any:
        """Declare `(ctx, command)`, an action of its own that takes this one's effect back."""
        if function is None:
            return lambda function: self.undo(function, **options)
        registry = self._binding.registry
        undo = undoing.declare_undo(registry, self._definition, function, options)
        return _Undo(self._binding, undo)

    @overload
    def revert(self, function: F, /) -> F: ...
    @overload
    def revert(self, /, **options: Unpack[RevertOptions]) -> Callable[[F], F]: ...
    def revert(self, function: Any = None, /, **options: Any) -> Any:
        """Declare `(ctx, resource)`, which takes down what `ctx.track` entered. It may repeat."""
        require_options(f"the revert of {self.name}", options, RevertOptions)
        if function is None:
            return lambda function: self.revert(function, **options)
        return self._binding.registry.services[RESOURCE_DECLARER].revert(
            self._definition, function, options
        )

    @checks_options("action.reconcile")
    def reconcile(self, function: F, /) -> F:
        """Declare `(ctx, resources)`, which returns those that are gone, or None if unsure."""
        self._binding.registry.services[RESOURCE_DECLARER].reconcile(self._definition, function)
        return function

    async def settle(
        self,
        lines: Iterable[Line] | AsyncIterable[Line],
        *,
        covers: tuple[datetime, datetime] | None = None,
        apply: bool = False,
        retry: bool = False,
        lag: Duration = "1d",
        name: str = "unnamed",
        actor: str | None = None,
        note: str | None = None,
    ) -> StatementReport:
        """Hold the target's list of all that it did against the ledger, and perhaps `apply` it."""
        options: dict[str, Any] = {"covers": covers, "apply": apply, "retry": retry, "lag": lag}
        options |= {"name": name, "actor": actor, "note": note}
        settle, engine = self._binding.registry.services[SETTLER], await self._binding.ready()
        return await settle(engine, self._definition, lines, **options)

    def settle_sync(self, lines: Iterable[Line], **options: Any) -> StatementReport:
        # On a loop in this thread, as the lines may come from a cursor that belongs to it.
        if running_loop() is not None:
            raise InvalidInput("settle_sync would block this event loop; await settle instead")
        return asyncio.run(self.settle(lines, **options))

    @checks_options("action.on")
    def on(self, *states: str, name: str | None = None) -> Callable[[F], F]:
        """Declare a hook `(ctx, command)`, run when a command of this action enters a state."""
        return hooks.declarer(self._binding, self.name, states, name)


class _Undo(Action[..., Any]):
    """Its functions take the command to undo, and only an undoing accepts its commands."""

    @property
    def handler(self) -> Callable[..., Any]:
        return self._definition.handler.__wrapped__  # type: ignore[attr-defined,no-any-return]

    @handler.setter
    def handler(self, function: Callable[..., Any]) -> None:
        self._definition.handler = undoing.given_its_command(function, self.name)

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError(
            f"{self.name} is an undo: order it with `await app.undo(id)`, "
            "or call its `.handler(ctx, command)` for the plain function"
        )

    def once(self, key: str, **options: Any) -> NoReturn:
        raise InvalidInput(f"{self.name} is an undo: order it with `await app.undo(id)`")

    def _as_declared(self, check: Callable[..., Any]) -> Callable[..., Any]:
        return undoing.given_its_command(check, f"the check of {self.name}")


def declared_name(handler: object, options: Mapping[str, Any], decorator: str) -> str:
    if not callable(handler) or isinstance(handler, Action):
        raise TypeError(f'an action is a function; to name it, write @{decorator}(name="...")')
    given = options.get("name") or getattr(handler, "__name__", None)
    return checked_name(given, "an action's name")


AsyncHandler = Callable[Concatenate[Context, P], Coroutine[Any, Any, R]]
SyncHandler = Callable[Concatenate[Context, P], R]


class Declarer(Protocol):
    @overload
    def __call__(self, handler: AsyncHandler[P, R], /) -> Action[P, R]: ...
    @overload
    def __call__(self, handler: SyncHandler[P, R], /) -> Action[P, R]: ...


def definition_of(action: Action[..., Any]) -> Definition:
    return action._definition  # noqa: SLF001


def binding_of_action(action: Action[..., Any]) -> Binding:
    return action._binding  # noqa: SLF001


class Call(Generic[P, R]):
    """An action under a key, waiting for its arguments."""

    __slots__ = ("_binding", "_request")

    def __init__(self, binding: Binding, request: Request) -> None:
        self._binding = binding
        self._request = request

    async def run(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Accept the command and wait for its result, or replay the result it already has."""
        payload, values = self._request.encode(args, kwargs)
        try:
            result: R = await calls.run(self._binding.current(), self._request, payload, values)
        except Unavailable as outage:
            end_any_pass(outage)
            raise
        return result

    async def submit(self, /, *args: P.args, **kwargs: P.kwargs) -> Command:
        """Accept the command durably, without waiting for it to run."""
        payload, _ = self._request.encode(args, kwargs)
        try:
            return await calls.submit(self._binding.current(), self._request, payload)
        except Unavailable as outage:
            end_any_pass(outage)
            raise

    def run_sync(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        payload, values = self._request.encode(args, kwargs)
        result: R = calls.run_sync(self._binding.current(), self._request, payload, values)
        return result

    def submit_sync(self, /, *args: P.args, **kwargs: P.kwargs) -> Command:
        payload, _ = self._request.encode(args, kwargs)
        return calls.submit_sync(self._binding.current(), self._request, payload)
