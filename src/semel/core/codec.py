"""Turns typed values into payloads and back, by the annotations of a handler."""

from __future__ import annotations

import contextlib
import functools
import inspect
import typing
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING, Annotated, Any

from semel.core.errors import InvalidInput
from semel.core.payload import Payload
from semel.core.record import LOST, Record

if TYPE_CHECKING:
    from semel.core.values.arguments import Arguments
    from semel.core.values.shape import Shape


def _default(hint: Any, default: Any) -> Any:
    """Validated here: amid JSON, pydantic would take neither a secret nor a path as a default."""
    from pydantic import Field

    if default is not None:
        with contextlib.suppress(Exception):  # a faulty default is reported when a call needs it
            return Field(default=shape_of(hint, "a default").validate(default))
    return Field(default=default, validate_default=True)


def _globals_of(handler: Any) -> dict[str, Any]:
    """Where the names in its annotations were written."""
    handler = inspect.unwrap(handler)
    if isinstance(handler, functools.partial):
        return _globals_of(handler.func)
    if inspect.isroutine(handler) or not callable(handler):
        return getattr(handler, "__globals__", {})
    return _globals_of(getattr(handler, "__init__" if isinstance(handler, type) else "__call__"))


def shape_of(hint: Any, what: str) -> Shape:
    from typing_extensions import TypeAliasType

    from semel.core.values.shape import CONFIG, Shape

    try:
        return Shape(hint, CONFIG, what)
    except InvalidInput:  # a model, a dataclass or a TypedDict takes it only through an alias
        return Shape(typing.cast(Any, TypeAliasType)("Result", hint), CONFIG, what)


class Codec:
    """The parameters and result of one handler. Pydantic is loaded when they are first used."""

    def __init__(self, action: str, handler: Callable[..., Any]) -> None:
        self._action = action
        self._handler = handler
        parameters = list(inspect.signature(handler).parameters.values())
        if not parameters or parameters[0].kind > inspect.Parameter.POSITIONAL_OR_KEYWORD:
            raise InvalidInput(f"{action}: the first parameter must take the context, as in (ctx)")
        self.parameters = {parameter.name: parameter for parameter in parameters[1:]}
        for parameter in self.parameters.values():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise InvalidInput(
                    f"{action}: arguments are stored by name, which {parameter} lacks"
                )
        self._positional = [p.name for p in parameters[1:] if p.kind == p.POSITIONAL_OR_KEYWORD]

    def _resolved(self, name: str, annotation: Any) -> Any:
        if annotation is inspect.Parameter.empty:
            return Any
        holder = type("Hints", (), {"__annotations__": {name: annotation}})
        names = _globals_of(self._handler)
        try:
            return typing.get_type_hints(holder, names, {}, include_extras=True)[name]
        except NameError as error:
            raise InvalidInput(f"{self._action}: the annotation of {name}: {error}") from None

    @cached_property
    def annotations(self) -> dict[str, Any]:
        """Each parameter's type, with its default attached."""
        from pydantic.fields import FieldInfo

        found = {}
        for name, parameter in self.parameters.items():
            hint, default = self._resolved(name, parameter.annotation), parameter.default
            if isinstance(default, FieldInfo):
                hint = Annotated[hint, default]
                if not (default.default_factory or default.is_required()):
                    if default.default is not None:
                        hint = Annotated[hint, _default(hint, default.default)]
            elif default is not parameter.empty:
                hint = hint | None if default is None and isinstance(hint, type) else hint
                hint = Annotated[hint, _default(hint, default)]
            found[name] = hint
        return found

    @cached_property
    def result_type(self) -> Any:
        return self._resolved("the result", inspect.signature(self._handler).return_annotation)

    @cached_property
    def arguments(self) -> Arguments:
        from semel.core.values.arguments import Arguments

        return Arguments(self._action, self.annotations)

    @cached_property
    def result(self) -> Shape:
        return shape_of(self.result_type, f"result of {self._action}")

    def bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        if len(args) > len(self._positional):
            raise InvalidInput(
                f"{self._action} takes {len(self._positional)} by position, not {len(args)}"
            )
        named = dict(zip(self._positional, args, strict=False))
        if twice := named.keys() & kwargs.keys():
            raise InvalidInput(f"{self._action} was given {', '.join(sorted(twice))} twice")
        return named | kwargs

    def encode_args(self, named: Mapping[str, Any]) -> tuple[Payload, dict[str, Any]]:
        """The payload, and the values that the handler will get: those read back from it."""
        payload, values = self.arguments.accept(named)
        if len(named) == len(self.parameters):
            return payload, values
        return Payload(payload.text, payload.secrets, self.passed(named)), values

    def passed(self, named: Collection[str]) -> str | None:
        """`Payload.passed`, for a call that gave these arguments."""
        return None if len(named) == len(self.parameters) else ",".join(named)

    def encode_json_args(
        self, text: str | bytes, made: Mapping[str, Any] | None = None
    ) -> tuple[Payload, dict[str, Any]]:
        """As `encode_args`, for arguments that arrive as a JSON object."""
        payload, values, named = self.arguments.accept_json(text, made or {})
        return payload._replace(passed=self.passed(named)), values

    def request_body(self, named: Mapping[str, Any]) -> str:
        return self.arguments.request_body(named, _untyped())

    def encode_result(self, value: Any) -> Payload:
        """What the handler or its check returned."""
        return self.result.accept_returned(value)

    def encode_given_result(self, value: Any) -> Payload:
        """What a person or a remote backend says that the result is."""
        payload, _ = self.result.accept(value, True)
        self.result.refuse_masks(payload)
        return payload

    def remains_of_result(self, value: Any) -> Payload | None:
        """As much as JSON holds of a result that cannot be kept. No caller is given it."""
        from semel.core.values.shape import remains

        kept = remains(self.result, _untyped(), value)
        return kept and Payload(kept[0] + LOST, kept[1])

    def differing(self, record: Record, repeat: Payload) -> list[str]:
        """The arguments, among those that either call passed, whose values differ."""
        if record.args == repeat.text or record.facts.any_args:
            return []
        return self.arguments.differing(record, repeat)


@cache
def _untyped() -> Shape:
    return shape_of(Any, "")


def untyped_payload(value: Any, what: str) -> Payload:
    """A payload for a process that has no code for the action."""
    try:
        with _untyped().refusing():
            return Payload(*_untyped().dump(value))
    except InvalidInput as error:
        raise InvalidInput(f"{what}{error}") from None
