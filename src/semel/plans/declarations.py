"""What an app or a module declares for plans, beside its actions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from semel.core.codec import shape_of
from semel.core.errors import InvalidInput
from semel.core.limits import checked_name
from semel.core.options import checks_options
from semel.kernel import (
    Registry,
    ServiceKey,
    declare,
)
from semel.plans.tables.plans import PLAN_ACTION

if TYPE_CHECKING:
    from pydantic import GetJsonSchemaHandler

    from semel.core.values.shape import Shape

F = TypeVar("F", bound=Callable[..., Any])

EVENT_PREFIX = "semel.event."
REVERT_PREFIX = "semel.revert."  # and the name of an action whose resources can be taken down
PLAN_DECLARATION = declare(PLAN_ACTION, {"max_attempts": 20}, workflow=True)
OPTIONS_KEYWORD = "x-semel-options"


@dataclass(frozen=True)
class Options:
    """In `Annotated[str, Options("regions")]`: a plan takes this argument from that source."""

    source: str

    def __post_init__(self) -> None:
        checked_name(self.source, "Options: source")

    def __get_pydantic_json_schema__(self, schema: Any, handler: GetJsonSchemaHandler) -> Any:
        return {**handler(schema), OPTIONS_KEYWORD: self.source}


class Declarations:
    def __init__(self, registry: Registry) -> None:
        self.registry = registry
        self.sources: dict[str, Callable[[], Any]] = {}
        self.events: dict[str, Any] = {}  # the payload's type, or None for any object
        self.modules: dict[str, str] = {}  # the API version that each was written for
        self._event_shapes: dict[str, Shape] = {}
        registry.services[DECLARATIONS] = self

    def tables(self) -> dict[str, dict[str, Any]]:
        return {"option source": self.sources, "event type": self.events}

    def _add(self, kind: str, name: str, value: Any) -> None:
        table = self.tables()[kind]
        if checked_name(name, f"the {kind}'s name") in table:
            raise InvalidInput(f"the {kind} {name!r} is already declared")
        table[name] = value

    @property
    def budgets(self) -> dict[str, float]:
        """The cap of a run whose plan states none, by budget."""
        return {name: budget.default for name, budget in self.registry.budgets.items()}

    def event(self, name: str, payload: Any) -> None:
        checked_name(f"{EVENT_PREFIX}{name}", "the event type's name")
        if isinstance(payload, int | float | dict | list | tuple | set):
            raise InvalidInput(f"the event type {name!r}: payload must be a type, such as a model")
        self._add("event type", name, payload)

    def event_shape(self, name: str) -> Shape:
        if name not in self._event_shapes:
            self._event_shapes[name] = shape_of(self._event_type(name), f"the payload of {name}")
        return self._event_shapes[name]

    def event_schema(self, name: str, **options: Any) -> dict[str, Any]:
        """Of the type as it was declared. `event_shape` may wrap it, which hides its fields."""
        from semel.core.values.shape import Shape

        return Shape(self._event_type(name), None, f"the payload of {name}").json_schema(**options)

    def _event_type(self, name: str) -> Any:
        return dict[str, Any] if self.events[name] is None else self.events[name]

    def event_fields(self, name: str) -> list[str] | None:
        """None unless its type names them all."""
        schema = self.event_schema(name, mode="serialization")
        is_open = "properties" not in schema or schema.get("additionalProperties")
        return None if is_open else list(schema["properties"])

    def options(self, name: str) -> Callable[[F], F]:
        checked_name(name, "the option source's name")

        @checks_options(f"the option source {name!r}")
        def register(function: F) -> F:
            self._add("option source", name, function)
            return function

        return register


DECLARATIONS = ServiceKey[Declarations]()


def declarations_of(registry: Registry) -> Declarations:
    return registry.services[DECLARATIONS]
