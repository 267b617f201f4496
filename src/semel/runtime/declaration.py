"""The options of `@app.action`, checked when they are declared."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypedDict

from semel.core import durations, limits
from semel.core.amounts import Amount, checked_amount
from semel.core.durations import Duration, Rate, backoff_seconds, seconds
from semel.core.errors import InvalidInput
from semel.core.flow import Limit
from semel.core.options import require_options
from semel.core.spelling import no_such
from semel.core.terms import FOR_EVER_SECONDS, Terms
from semel.runtime.approval import Approval, checked_approval
from semel.runtime.invoke import is_async
from semel.runtime.limiting import SharedLimit, checked_limits

Exceptions = type[Exception] | Iterable[type[Exception]]
Backoff = Duration | Callable[[int], Duration]
Cost = Mapping[str, Amount] | Callable[..., Mapping[str, Amount]]


class CommonOptions(TypedDict, total=False):
    max_attempts: int
    backoff: Backoff
    refuse_on: Exceptions
    approval: bool | Approval
    concurrency: int | None
    rate: str | None
    limits: Iterable[SharedLimit]
    renamed_from: str | None


class _NamedOptions(CommonOptions, total=False):
    name: str | None
    risk: Literal["notify", "change", "destructive"]
    cost: Cost


class WorkflowOptions(_NamedOptions, total=False):
    undo: bool
    version: int


class ActionOptions(_NamedOptions, total=False):
    idempotent: bool | Duration
    timeout: Duration
    retry_on: Exceptions
    prepares: bool
    doubt: Literal["hold", "ignore", "resend"]
    pause_after: int | None


class RevertOptions(TypedDict, total=False):
    timeout: Duration
    max_attempts: int
    backoff: Backoff
    retry_on: Exceptions
    refuse_on: Exceptions
    concurrency: int | None
    rate: str | None
    limits: Iterable[SharedLimit]


@dataclass(frozen=True)
class Declaration:
    terms: Terms
    backoff: float | Callable[[int], Duration] = 1.0
    retry_on: tuple[type[Exception], ...] = ()
    refuse_on: tuple[type[Exception], ...] = ()
    concurrency: int | None = None
    rate: Rate | None = None
    risk: str = "change"
    cost: Cost | None = None
    limits: tuple[Limit, ...] = ()  # those that it shares with other actions
    approve_when: Callable[..., object] | None = None

    @cached_property
    def cost_arguments(self) -> frozenset[str] | None:
        return arguments_of(self.cost) if callable(self.cost) else frozenset()

    def wait_after(self, spent: int, chance: float) -> float:
        if callable(self.backoff):
            return seconds(self.backoff(spent), "the result of backoff")
        return backoff_seconds(spent, self.backoff) * (1 + chance / 4)


def declare(action: str, options: Mapping[str, Any], *, workflow: bool = False) -> Declaration:
    approval = checked_approval(action, options.get("approval"))  # first, as it has advice to give
    require_options(action, options, WorkflowOptions if workflow else ActionOptions)

    def count(name: str, most: int) -> int | None:
        value = options.get(name)
        return None if value is None else limits.checked_count(value, f"{action}: {name}", most)

    risk, cost = options.get("risk") or "change", options.get("cost")
    timeout = seconds(options.get("timeout", 30), f"{action}: timeout", positive=True)
    backoff, rate = options.get("backoff", 1.0), options.get("rate")
    for option in ("backoff", "cost"):
        if callable(given := options.get(option)) and is_async(given):
            raise InvalidInput(f"{action}: {option} must be a plain function, not an async one")
    terms = Terms(
        timeout=timeout,
        max_attempts=count("max_attempts", limits.ATTEMPTS) or 5,
        window=_window(action, options.get("idempotent", False)),
        prepares=bool(options.get("prepares")),
        workflow=workflow,
        version=count("version", limits.WORKFLOW_VERSION) or 1,
        approval=bool(approval),
        people=approval.people if isinstance(approval, Approval) else 0,
        undo=bool(options.get("undo")),
        ignore_doubt=options.get("doubt") == "ignore",
        resend=options.get("doubt") == "resend",
        pause_after=count("pause_after", limits.ATTEMPTS) or 0,
    )
    return Declaration(
        terms,
        backoff if callable(backoff) else seconds(backoff, f"{action}: backoff"),
        _exceptions(options.get("retry_on", ()), f"{action}: retry_on"),
        _exceptions(options.get("refuse_on", ()), f"{action}: refuse_on"),
        count("concurrency", limits.CONCURRENCY),
        None if rate is None else durations.rate(rate, f"{action}: rate"),
        risk,
        cost,
        checked_limits(action, options.get("limits")),
        approve_when=approval.when if isinstance(approval, Approval) else None,
    )


def arguments_of(function: Callable[..., Any]) -> frozenset[str] | None:
    """The names that a cost function takes, or None if it takes all."""
    wanted = inspect.signature(function).parameters
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in wanted.values())
    return None if takes_all else frozenset(wanted)


def check_cost(action: str, cost: Cost | None, known: Collection[str]) -> None:
    """As far as it can be told without a command."""
    if isinstance(cost, Mapping):
        for budget, amount in cost.items():
            name = limits.checked_name(budget, f"{action}: a budget's name in cost")
            checked_amount(amount, f"{action}: the cost in {name}")
    elif cost is not None:
        for name, parameter in inspect.signature(cost).parameters.items():
            is_needed = parameter.default is parameter.empty and not str(parameter).startswith("*")
            if is_needed and name not in known:
                raise InvalidInput(f"{action}: cost: {no_such('argument', name, known)}")


def _window(action: str, idempotent: object) -> float:
    if idempotent is None or isinstance(idempotent, bool):
        return FOR_EVER_SECONDS if idempotent else 0.0
    return seconds(idempotent, f"{action}: idempotent", positive=True)


def _exceptions(given: Any, what: str) -> tuple[type[Exception], ...]:
    classes = tuple(given) if isinstance(given, Iterable) else (given,)
    if not all(isinstance(kind, type) and issubclass(kind, Exception) for kind in classes):
        raise InvalidInput(f"{what} must be exception classes, not {given!r}")
    return classes
