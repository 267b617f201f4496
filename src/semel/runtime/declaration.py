"""The options of `@app.action`, checked when they are declared."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from semel.core import durations, limits
from semel.core.durations import Duration, Rate, backoff_seconds, seconds
from semel.core.errors import InvalidInput
from semel.core.flow import Limit
from semel.core.spelling import suggestion
from semel.core.terms import FOR_EVER_SECONDS, Terms
from semel.runtime.approval import Approval, checked_approval
from semel.runtime.limiting import checked_limits

Exceptions = type[Exception] | Iterable[type[Exception]]
Backoff = Duration | Callable[[int], Duration]
Cost = Mapping[str, float] | Callable[..., Mapping[str, float]]
RISKS = ("notify", "change", "destructive")


class CommonOptions(TypedDict, total=False):
    max_attempts: int
    backoff: Backoff
    refuse_on: Exceptions
    approval: bool | Approval
    concurrency: int | None
    rate: str | None
    limits: Iterable[Limit]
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
    doubt: Literal["hold", "ignore"]
    pause_after: int | None


class RevertOptions(TypedDict, total=False):
    timeout: Duration
    max_attempts: int
    backoff: Backoff
    retry_on: Exceptions
    refuse_on: Exceptions
    concurrency: int | None
    rate: str | None
    limits: Iterable[Limit]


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

    def wait_after(self, spent: int, chance: float) -> float:
        if callable(self.backoff):
            return seconds(self.backoff(spent), "the result of backoff")
        return backoff_seconds(spent, self.backoff) * (1 + chance / 4)


def declare(action: str, options: Mapping[str, Any], *, workflow: bool = False) -> Declaration:
    refuse_unknown(action, options, WorkflowOptions if workflow else ActionOptions)

    def count(name: str, most: int) -> int | None:
        value = options.get(name)
        return None if value is None else limits.checked_count(value, f"{action}: {name}", most)

    if options.get("doubt", "hold") not in ("hold", "ignore"):
        raise InvalidInput(f'{action}: doubt must be "hold" or "ignore", not {options["doubt"]!r}')
    risk, cost = options.get("risk", "change"), options.get("cost")
    if risk not in RISKS:
        raise InvalidInput(f"{action}: risk must be one of {', '.join(RISKS)}, not {risk!r}")
    if not (cost is None or callable(cost) or isinstance(cost, Mapping)):
        raise InvalidInput(f"{action}: cost must map budgets to amounts, or be a function")
    timeout = seconds(options.get("timeout", 30), f"{action}: timeout", positive=True)
    backoff, rate = options.get("backoff", 1.0), options.get("rate")
    approval, undo = checked_approval(action, options.get("approval")), options.get("undo", False)
    if not isinstance(undo, bool):
        raise InvalidInput(f"{action}: undo must be True or False, not {undo!r:.80}")
    terms = Terms(
        timeout=timeout,
        max_attempts=count("max_attempts", limits.ATTEMPTS) or 5,
        window=_window(action, options.get("idempotent", False)),
        prepares=bool(options.get("prepares")),
        workflow=workflow,
        version=count("version", limits.WORKFLOW_VERSION) or 1,
        approval=bool(approval),
        people=approval.people if isinstance(approval, Approval) else 0,
        undo=undo,
        ignore_doubt=options.get("doubt") == "ignore",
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


def refuse_unknown(action: str, options: Mapping[str, Any], allowed: Any) -> None:
    known = sorted(allowed.__optional_keys__)
    for name in options.keys() - set(known):
        hint = suggestion(name, known) or f"; the options are {', '.join(known)}"
        raise TypeError(f"{action}: there is no option {name!r}{hint}")


def _window(action: str, idempotent: object) -> float:
    if idempotent is None or isinstance(idempotent, bool):
        return FOR_EVER_SECONDS if idempotent else 0.0
    return seconds(idempotent, f"{action}: idempotent", positive=True)


def _exceptions(given: Any, what: str) -> tuple[type[Exception], ...]:
    classes = tuple(given) if isinstance(given, list | tuple | set | frozenset) else (given,)
    if not all(isinstance(kind, type) and issubclass(kind, Exception) for kind in classes):
        raise InvalidInput(f"{what} must be exception classes, not {given!r}")
    return classes
