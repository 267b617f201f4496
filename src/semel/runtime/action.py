"""An action, and one keyed call of it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import (
    TYPE_CHECKING,
    Any,
    Generic,
    NamedTuple,
    NoReturn,
    ParamSpec,
    TypeVar,
    Unpack,
    overload,
)

from semel.core.codec import Codec
from semel.core.command import Command
from semel.core.durations import Duration, seconds
from semel.core.errors import InvalidInput, Unavailable
from semel.core.limits import checked_name
from semel.runtime import calls, hooks
from semel.runtime.calls import Request
from semel.runtime.declaration import Declaration, RevertOptions, refuse_unknown
from semel.runtime.invoke import is_async
from semel.runtime.workflow import end_any_pass

if TYPE_CHECKING:
    from semel.runtime.binding import Binding

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

# `datetime.max` itself would round to a year that cannot be shown.
_LAST_MOMENT = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


class Check(NamedTuple):
    function: Callable[..., Any]
    trust_absence_after: float | None


class Action(Generic[P, R]):
    """A handler with a name in the ledger. Run it with `once(key)`."""

    def __init__(
        self,
        binding: Binding,
        handler: Callable[..., Any],
        name: str,
        declaration: Declaration,
        renamed_from: str | None = None,
    ) -> None:
        if inspect.isgeneratorfunction(handler) or inspect.isasyncgenfunction(handler):
            raise InvalidInput(f"{name}: a handler must return, not yield")
        self.name = name
        self.handler = handler
        self.__doc__ = handler.__doc__
        self._binding = binding
        self._declared = declaration
        self._terms = declaration.terms
        self._renamed_from = renamed_from
        self._codec = Codec(name, handler)
        self._is_async = is_async(handler)
        self._check: Check | None = None
        if self._terms.workflow and not self._is_async:
            raise InvalidInput(f"{name}: a workflow must be an async function")

    def __repr__(self) -> str:
        return f"<{'Workflow' if self._terms.workflow else 'Action'} {self.name}>"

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
    ) -> Call[P, R]:
        """Name one unit of work. However often it is called, the effect starts at most once."""
        request = Request(self, checked_name(key, "the key"))
        request.tx = tx
        if lane is not None:
            request.lane = checked_name(lane, "lane")
        if actor is not None:
            request.actor = checked_name(actor, "actor")
        if isinstance(delay, datetime):
            if delay.utcoffset() is None:
                raise InvalidInput("delay is a datetime with no time zone; give it one")
            request.not_before = min(delay.timestamp(), _LAST_MOMENT)
        elif delay is not None:
            request.delay = seconds(delay, "delay")
        if start_within is not None:
            request.start_within = seconds(start_within, "start_within", positive=True)
        if wait is not None:
            request.wait = seconds(wait, "wait")
        return Call(request)

    @overload
    def check(self, function: F, /) -> F: ...
    @overload
    def check(self, /, *, trust_absence_after: Duration | None = 60) -> Callable[[F], F]: ...
    def check(self, function: Any = None, /, *, trust_absence_after: Duration | None = 60) -> Any:
        """Declare how to ask the target whether an attempt in doubt happened."""
        trust = trust_absence_after
        trust = None if trust is None else seconds(trust, f"{self.name}: trust_absence_after")

        def register(function: F) -> F:
            if self._terms.workflow or self._check is not None:
                cause = "has a check already" if self._check else "is never in doubt itself"
                raise InvalidInput(f"{self.name} {cause}")
            _require_same_parameters(function, self._codec.parameters, f"the check of {self.name}")
            self._check = Check(function, trust)
            return function

        return register if function is None else register(function)

    @overload
    def revert(self, function: F, /) -> F: ...
    @overload
    def revert(self, /, **options: Unpack[RevertOptions]) -> Callable[[F], F]: ...
    def revert(self, function: Any = None, /, **options: Any) -> Any:
        """Declare `(ctx, resource)`, which takes down what `ctx.track` entered. It may repeat."""
        refuse_unknown(f"the revert of {self.name}", options, RevertOptions)
        if function is None:
            return lambda function: self.revert(function, **options)
        return self._binding.registry.doors["plans"].revert(self, function, options)

    def reconcile(self, function: F, /) -> F:
        """Declare `(ctx, resources)`, which returns those that are gone, or None if unsure."""
        self._binding.registry.doors["plans"].reconcile(self, function)
        return function

    def on(self, *states: str, name: str | None = None) -> Callable[[F], F]:
        """Declare a hook `(ctx, command)`, run when a command of this action enters a state."""
        return hooks.declarer(self._binding, self.name, states, name)


def declared_name(handler: object, options: Mapping[str, Any], decorator: str) -> str:
    if not callable(handler) or isinstance(handler, Action):
        raise TypeError(f'an action is a function; to name it, write @{decorator}(name="...")')
    given = options.get("name") or getattr(handler, "__name__", None)
    return checked_name(given, "an action's name")


def _require_same_parameters(
    function: Callable[..., Any], names: Mapping[str, Any], what: str
) -> None:
    try:
        inspect.signature(function).bind(None, **names)
    except TypeError as error:
        expected = ", ".join(["ctx", *names])
        raise InvalidInput(f"{what} must take ({expected}): {error}") from None


class Call(Generic[P, R]):
    """An action under a key, waiting for its arguments."""

    __slots__ = ("_request",)

    def __init__(self, request: Request) -> None:
        self._request = request

    async def run(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Accept the command and wait for its result, or replay the result it already has."""
        try:
            result: R = await calls.run(self._request, *self._request.encode(args, kwargs))
        except Unavailable as outage:
            end_any_pass(outage)
            raise
        return result

    async def submit(self, /, *args: P.args, **kwargs: P.kwargs) -> Command:
        """Accept the command durably, without waiting for it to run."""
        try:
            return await calls.submit(self._request, self._request.encode(args, kwargs)[0])
        except Unavailable as outage:
            end_any_pass(outage)
            raise

    def run_sync(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = calls.run_sync(self._request, *self._request.encode(args, kwargs))
        return result

    def submit_sync(self, /, *args: P.args, **kwargs: P.kwargs) -> Command:
        return calls.submit_sync(self._request, self._request.encode(args, kwargs)[0])
