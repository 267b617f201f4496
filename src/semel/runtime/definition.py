"""An action as the kernel knows it: a handler, its options and its check."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from semel.core.codec import Codec
from semel.core.errors import InvalidInput
from semel.core.flow import OWN_LIMIT, Limit, limit_key
from semel.core.spelling import no_such
from semel.runtime.approval import Condition
from semel.runtime.declaration import Declaration, check_cost
from semel.runtime.invoke import is_async
from semel.runtime.per import value_of


class Check(NamedTuple):
    function: Callable[..., Any]
    trust_absence_after: float | None


class Definition:
    """Users hold an `Action`, which shows only the public part of this."""

    def __init__(
        self,
        name: str,
        handler: Callable[..., Any],
        declared: Declaration,
        renamed_from: str | None = None,
    ) -> None:
        if inspect.isgeneratorfunction(handler) or inspect.isasyncgenfunction(handler):
            raise InvalidInput(f"{name}: a handler must return, not yield")
        self.name = name
        self.handler = handler
        self.doc = handler.__doc__
        self.declared = declared
        self.terms = declared.terms
        self.renamed_from = renamed_from
        self.codec = Codec(name, handler)
        self.is_async = is_async(handler)
        self.check: Check | None = None
        when = declared.approve_when
        self.approve_when = None if when is None else Condition(name, when, self.codec.parameters)
        check_cost(name, declared.cost, self.codec.parameters)
        self.is_limited = bool(declared.limits or declared.concurrency or declared.rate)
        self.per = sorted({limit.per for limit in declared.limits if limit.per})
        for limit in declared.limits:
            if limit.per and limit.per not in self.codec.parameters:
                cause = no_such("argument", limit.per, self.codec.parameters)
                raise InvalidInput(f"{name}: the limit {limit.name!r} is per an argument: {cause}")

    def limits(self, stored_name: str) -> tuple[Limit, ...]:
        """Its own `rate` and `concurrency` are a limit that no other action names."""
        declared = self.declared
        if not (declared.concurrency or declared.rate):
            return declared.limits
        own = Limit(OWN_LIMIT + stored_name, declared.rate, declared.concurrency)
        return (own, *declared.limits)

    def limit_key(self, values: Mapping[str, Any]) -> str:
        return limit_key({name: value_of(values[name]) for name in self.per})

    def is_exempt(self, args: str) -> bool:
        """Whether its approval has a `when` that says no to these stored arguments."""
        when = self.approve_when
        return when is not None and not when(self.codec.arguments.load(args))

    def set_check(self, check: Check) -> None:
        if self.terms.workflow or self.check is not None:
            cause = "has a check already" if self.check else "is never in doubt itself"
            raise InvalidInput(f"{self.name} {cause}")
        try:
            inspect.signature(check.function).bind(None, **self.codec.parameters)
        except TypeError as error:
            expected = ", ".join(["ctx", *self.codec.parameters])
            raise InvalidInput(
                f"the check of {self.name} must take ({expected}): {error}"
            ) from None
        self.check = check
        self.terms = replace(self.terms, checks_first=self.terms.resend)
