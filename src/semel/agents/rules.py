"""The options of `app.tools`, and what they say about one tool."""

from __future__ import annotations

import dataclasses
import inspect
import logging
from collections.abc import Callable, Collection, Iterable, Mapping
from decimal import Decimal, InvalidOperation
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple, TypedDict, TypeVar

from semel.agents.extension import PREFIX
from semel.core.amounts import Amount, checked_amount
from semel.core.codec import Codec
from semel.core.durations import Duration
from semel.core.errors import InvalidInput
from semel.core.limits import checked_name
from semel.core.options import require_options, require_type
from semel.core.payload import plain
from semel.core.spelling import suggestion
from semel.core.values.arguments import Arguments
from semel.kernel import Approval, Check, Definition, Registry, arguments_of, declare, is_async

log = logging.getLogger("semel")

T = TypeVar("T")
Repeat = Literal["allow", "approve"]
Cost = Mapping[str, Amount] | Callable[..., Mapping[str, Amount]]
_WHAT = "app.tools"
_TOOLS_KEPT = 4_096


class Options(TypedDict, total=False):
    """Wherever a tool is named, a pattern such as "delete_*" may stand."""

    reads: Iterable[str]
    approval: Iterable[str] | Mapping[str, bool | Approval]
    same: Mapping[str, Iterable[str]]
    repeat: Repeat | Mapping[str, Repeat]
    cost: Mapping[str, Cost]
    budgets: Mapping[str, Amount]
    timeout: Duration
    refuse_on: type[Exception] | Iterable[type[Exception]]


class Rule(NamedTuple):
    action: Definition
    approval: bool | Approval
    same: list[str] | None
    repeat: Repeat


class _AnyArguments(Arguments):
    def load(self, text: str) -> dict[str, Any]:
        return dict(plain(text))


class _ToolCodec(Codec):
    """A tool's types belong to its framework, so here its arguments are plain JSON."""

    @cached_property
    def arguments(self) -> Arguments:
        return _AnyArguments(self._action, {})


def _runs_in_place(ctx: object) -> Any:
    """A placeholder handler. Only the agent has the real tool, and passes it with each call."""


def _for_tool(by_pattern: Mapping[str, T], tool: str) -> T | None:
    """The value under the tool's exact name, or else under the first pattern that fits."""
    if tool in by_pattern:
        return by_pattern[tool]
    return next((v for pattern, v in by_pattern.items() if fnmatchcase(tool, pattern)), None)


def _names(given: Any, what: str) -> list[str]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise InvalidInput(f"{what} must be a list of names, not {given!r:.80}")
    return [checked_name(name, f"a name in {what}") for name in given]


def with_arguments(function: Callable[..., T], values: Mapping[str, Any], *first: Any) -> T:
    """Call it with those that it names. One that the model left out is its default, or None."""
    wanted = list(inspect.signature(function).parameters.values())[len(first) :]
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in wanted):
        return function(*first, **values)
    named = (p.name for p in wanted if p.name in values or p.default is p.empty)
    return function(*first, **{name: values.get(name) for name in named})


def _number(amount: Any) -> Any:
    """A `Decimal` argument is stored as text."""
    try:
        return Decimal(amount) if isinstance(amount, str) else amount
    except InvalidOperation:
        return amount


class Rules:
    def __init__(self, registry: Registry, options: Mapping[str, Any]) -> None:
        self._registry = registry
        self._reads = dict.fromkeys(_names(options.get("reads", ()), f"{_WHAT}: reads"), True)
        approval, repeat = options.get("approval") or (), options.get("repeat") or "allow"
        if not isinstance(approval, Mapping):
            approval = dict.fromkeys(_names(approval, f"{_WHAT}: approval"), True)
        require_options(_WHAT, {**options, "reads": [], "approval": []}, Options)
        self._approval: dict[str, bool | Approval] = dict(approval)
        self._repeat: dict[str, Any] = {"*": repeat} if isinstance(repeat, str) else dict(repeat)
        self._cost: dict[str, Cost] = dict(options.get("cost") or {})
        self._same = {
            tool: _names(names, f"{_WHAT}: same for {tool}")
            for tool, names in (options.get("same") or {}).items()
        }
        self.budgets = {
            checked_name(name, f"{_WHAT}: a budget's name"): checked_amount(cap, f"{_WHAT}: {name}")
            for name, cap in (options.get("budgets") or {}).items()
        }
        self._declared = declare(
            _WHAT,
            {
                "timeout": options.get("timeout", "5m"),
                "refuse_on": options.get("refuse_on", ()),
                "max_attempts": 1,  # only the model's next call tries again
                "backoff": 0,
            },
        )
        self.checks: dict[str, Check] = {}
        self._told: set[str] = set()
        self.of = lru_cache(_TOOLS_KEPT)(self._rule)
        self._require_sense()

    def _require_sense(self) -> None:
        for option, given, kind in (
            ("approval", self._approval, bool | Approval),
            ("repeat", self._repeat, Repeat),
            ("cost", self._cost, Cost),
        ):
            for tool, value in given.items():
                require_type(f"{_WHAT}: {option} for {tool}", value, kind)
        for tool, cost in self._cost.items():
            if isinstance(cost, Mapping):
                declare(f"{_WHAT}: {tool}", {"cost": cost})
                for budget, amount in cost.items():
                    checked_amount(amount, f"{_WHAT}: the cost of {tool} in {budget}")
            elif is_async(cost):
                raise InvalidInput(f"{_WHAT}: the cost of {tool} must be a plain function")
        if self.budgets and not self._cost:
            raise InvalidInput(f"{_WHAT}: budgets bind nothing until a tool has a cost")
        for tool in (*self._approval, *self._same, *self._cost):
            self._require_guarded(tool)

    def _require_guarded(self, tool: str) -> None:
        if self.is_read(tool) and "*" not in tool:
            raise InvalidInput(f"{_WHAT}: {tool} is among the reads, to which no option applies")

    def is_read(self, tool: str) -> bool:
        return bool(_for_tool(self._reads, tool))

    def add_check(self, tool: str, check: Check) -> None:
        """The action joins the registry, so that any worker of the app can ask the check."""
        self._require_guarded(tool)
        if tool in self.checks:
            raise InvalidInput(f"the tool {tool!r} has a check already")

        def ask(ctx: object, /, **values: Any) -> Any:
            return with_arguments(check.function, values, ctx)

        async def ask_async(ctx: object, /, **values: Any) -> Any:
            return await ask(ctx, **values)

        action = self._definition(tool, None)
        action.check = check._replace(function=ask_async if is_async(check.function) else ask)
        self._registry.add(action)
        self.checks[tool] = check

    def _definition(self, tool: str, cost: Cost | None) -> Definition:
        name = checked_name(PREFIX + tool, "the tool's name, with its prefix,")
        action = Definition(name, _runs_in_place, dataclasses.replace(self._declared, cost=cost))
        action.codec = _ToolCodec(name, _runs_in_place)
        return action

    def _rule(self, tool: str) -> Rule:
        cost = _for_tool(self._cost, tool)

        def amounts(**values: Any) -> Any:
            found = with_arguments(cost, values) if callable(cost) else cost
            if not isinstance(found, Mapping):
                return found
            for name in found.keys() - self.budgets.keys():
                if name not in self._registry.budgets or self._registry.budgets[name].cap is None:
                    self._warn(f"no budget caps the cost of {tool} in {name!r}")
            return {name: _number(amount) for name, amount in found.items()}

        return Rule(
            self._definition(tool, None if cost is None else amounts),
            _for_tool(self._approval, tool) or False,
            _for_tool(self._same, tool),
            _for_tool(self._repeat, tool) or "allow",
        )

    def require_fit(self, tool: str, known: Collection[str]) -> None:
        """A misspelt argument in `same` would make every call a replay of the first."""
        approval, check = self.of(tool).approval, self.checks.get(tool)
        cost, when = _for_tool(self._cost, tool), getattr(approval, "when", None)
        for option, names in (
            ("same", self.of(tool).same),
            ("cost", arguments_of(cost) if callable(cost) else None),
            ("approval", when and arguments_of(when)),
            ("check", check and arguments_of(check.function) and _after_ctx(check.function)),
        ):
            for name in (name for name in names or () if known and name not in known):
                hint = suggestion(name, known) or f"; it has: {', '.join(known)}"
                raise InvalidInput(f"{_WHAT}: {option}: {tool} has no argument {name!r}{hint}")

    def warn_of_unknown_tools(self, tools: Collection[str]) -> None:
        """Only a warning, as several agents with different tools may share a guard."""
        for named in (
            self._reads,
            self._approval,
            self._same,
            self._repeat,
            self._cost,
            self.checks,
        ):
            for pattern in named:
                if tools and not any(fnmatchcase(tool, pattern) for tool in tools):
                    self._warn(f"this agent has no tool {pattern!r}{suggestion(pattern, tools)}")

    def _warn(self, text: str) -> None:
        if text not in self._told and len(self._told) < _TOOLS_KEPT:
            self._told.add(text)
            log.warning("%s: %s", _WHAT, text)


def _after_ctx(function: Callable[..., Any]) -> list[str]:
    return list(inspect.signature(function).parameters)[1:]
