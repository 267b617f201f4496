"""Turns typed values into payloads and back, by the annotations of a handler."""

from __future__ import annotations

import base64
import contextlib
import inspect
import json
import typing
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any

from semel.core.errors import Error, InvalidInput
from semel.core.payload import Payload, checked_text, digests
from semel.core.record import JsonPath, Record

if TYPE_CHECKING:
    from pydantic import ConfigDict, TypeAdapter

_CONFIG: ConfigDict = {
    "ser_json_bytes": "base64",
    "val_json_bytes": "base64",
    "ser_json_inf_nan": "strings",
}


class _Shape:
    """One pydantic type, with secrets stored whole and sets stored in order."""

    def __init__(self, adapter: TypeAdapter[Any], what: str) -> None:
        from pydantic_core import SchemaSerializer

        self.adapter = adapter
        self.what = what
        self.load: Callable[[str | bytes], Any] = adapter.validator.validate_json
        self._validate = adapter.validator.validate_python
        # Pydantic writes bytes by the outermost configuration, and gives a TypedDict none there.
        self._dump = SchemaSerializer(adapter.core_schema, typing.cast(Any, _CONFIG)).to_json
        self._has_sets = "set'" in repr(adapter.core_schema)

    def encode(self, raw: Any) -> tuple[str, Sequence[JsonPath], Any, bool]:
        """The text, its secrets, the value read back from it, and whether that is unchanged."""
        try:
            value = self._validate(raw)
            encoded = self._dump(value, by_alias=True, round_trip=True, warnings=False)
            text = checked_text(encoded, self.what)
            if not self._has_sets and b"**********" not in encoded:
                back = self.load(encoded)
                return text, (), back, bool(back == value)
            return self._encode_with_care(value, text)
        except InvalidInput:
            raise
        except (ValueError, TypeError, RecursionError) as error:
            raise InvalidInput(f"{self.what}: {explain(error)}") from None

    def _encode_with_care(self, value: Any, text: str) -> tuple[str, Sequence[JsonPath], Any, bool]:
        native = self.adapter.dump_python(value, by_alias=True, round_trip=True, warnings=False)
        # A model reads bytes by its own configuration, which is plain text unless it says so.
        for as_base64 in (True, False):
            secrets: list[JsonPath] = []
            tree = _revealed(native, json.loads(text), [], secrets, as_base64)
            encoded = json.dumps(tree, separators=(",", ":"), ensure_ascii=False).encode()
            back = self.load(encoded)
            if back == value:
                break
        return checked_text(encoded, self.what), secrets, back, bool(back == value)


def _revealed(
    native: Any, tree: Any, path: JsonPath, found: list[JsonPath], as_base64: bool
) -> Any:
    from pydantic_core import to_jsonable_python

    if hasattr(native, "get_secret_value"):
        found.append(path)
        secret = native.get_secret_value()
        if as_base64 and isinstance(secret, bytes):
            return base64.urlsafe_b64encode(secret).decode()
        return to_jsonable_python(secret)
    if isinstance(native, Mapping) and isinstance(tree, dict):
        return {
            name: _revealed(inner, tree[name], [*path, name], found, as_base64)
            for name, inner in zip(tree, native.values(), strict=True)
        }
    if isinstance(native, set | frozenset) and isinstance(tree, list):
        if not any(hasattr(item, "get_secret_value") for item in native):
            return sorted(tree, key=json.dumps)
        native = list(native)
    if isinstance(native, Sequence) and isinstance(tree, list):
        return [
            _revealed(inner, item, [*path, index], found, as_base64)
            for index, (inner, item) in enumerate(zip(native, tree, strict=True))
        ]
    return tree


def explain(error: Exception) -> str:
    """Pydantic's complaints, without the values: they may be secret."""
    from pydantic import ValidationError

    if not isinstance(error, ValidationError):
        return f"cannot be stored as JSON ({error})"
    problems = error.errors(include_url=False, include_input=False)
    places = [".".join(str(step) for step in problem["loc"]) for problem in problems[:10]]
    return "; ".join(
        f"{place}: {problem['msg']}" if place else problem["msg"]
        for place, problem in zip(places, problems, strict=False)
    )


def _default(hint: Any, default: Any) -> Any:
    """Validated here: amid JSON, pydantic would take neither a secret nor a path as a default."""
    from pydantic import Field, TypeAdapter

    if default is not None:
        with contextlib.suppress(Exception):  # a faulty default is reported when a call needs it
            return Field(default=TypeAdapter(hint).validate_python(default))
    return Field(default=default, validate_default=True)


def _unaliased(name: str, hint: Any) -> Any:
    """An argument has one name, its parameter's, at every door and in the ledger."""
    from pydantic import Field

    extras = getattr(hint, "__metadata__", ())
    sides = "validation_alias", "serialization_alias"
    if any(getattr(extra, side, None) for extra in extras for side in sides):
        return Annotated[hint, Field(alias=name, validation_alias=name, serialization_alias=name)]
    return hint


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
        names = getattr(inspect.unwrap(self._handler), "__globals__", {})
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
            elif default is not parameter.empty:
                hint = hint | None if default is None and isinstance(hint, type) else hint
                hint = Annotated[hint, _default(hint, default)]
            found[name] = hint
        return found

    @cached_property
    def result_type(self) -> Any:
        return self._resolved("the result", inspect.signature(self._handler).return_annotation)

    @cached_property
    def arguments(self) -> _Shape:
        return self.arguments_except(())

    def arguments_except(self, left_out: Collection[str]) -> _Shape:
        from pydantic import with_config
        from typing_extensions import TypedDict

        kept = [name for name in self.annotations if name not in left_out]
        fields = {name: _unaliased(name, self.annotations[name]) for name in kept}
        shape = typing.cast(Any, TypedDict)(self._action, fields)
        config: ConfigDict = {**_CONFIG, "extra": "forbid"}
        return self._shape(with_config(config)(shape), None, f"arguments of {self._action}")

    @cached_property
    def result(self) -> _Shape:
        from pydantic import PydanticUserError, TypeAdapter
        from typing_extensions import TypeAliasType

        what = f"result of {self._action}"
        try:
            return _Shape(TypeAdapter(self.result_type, config=_CONFIG), what)
        except PydanticUserError:  # a dataclass or a TypedDict takes it only through an alias
            alias = typing.cast(Any, TypeAliasType)("Result", self.result_type)
            return self._shape(alias, _CONFIG, what)

    @staticmethod
    def _shape(hint: Any, config: ConfigDict | None, what: str) -> _Shape:
        from pydantic import PydanticUserError, TypeAdapter

        try:
            return _Shape(TypeAdapter(hint, config=config), what)
        except PydanticUserError as error:
            cause = error.message.split(". ")[0]
            raise InvalidInput(f"{what} cannot be stored as JSON: {cause}") from None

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
        text, secrets, values, unchanged = self.arguments.encode(named)
        if not unchanged:
            given = self.arguments.adapter.validate_python(named)
            changed = ", ".join(name for name in given if given[name] != values.get(name))
            raise InvalidInput(
                f"arguments of {self._action}: {changed} would not come back from JSON unchanged; "
                "give the parameter an exact type"
            )
        return Payload(text, secrets, self.passed(named)), values

    def passed(self, named: Collection[str]) -> str | None:
        """`Payload.passed`, for a call that gave these arguments."""
        return None if len(named) == len(self.parameters) else ",".join(named)

    def encode_json_args(self, text: str | bytes) -> tuple[Payload, dict[str, Any]]:
        """As `encode_args`, for arguments that arrive as a JSON object."""
        try:
            values = self.arguments.load(text)
        except ValueError as error:
            raise InvalidInput(f"arguments of {self._action}: {explain(error)}") from None
        payload, values = self.encode_args(values)
        return payload._replace(passed=self.passed(json.loads(text))), values

    @contextlib.contextmanager
    def validating(self) -> Iterator[None]:
        """Pydantic lets most of a validator's exceptions pass. Here they refuse the arguments."""
        try:
            yield
        except Error:
            raise
        except Exception as error:
            cause = f"the app's validation raised {type(error).__name__}"  # its text may be secret
            raise InvalidInput(f"arguments of {self._action}: {cause}") from None

    def encode_result(self, value: Any) -> Payload:
        text, secrets, _, _ = self.result.encode(value)
        return Payload(text, secrets)

    def differing(self, record: Record, repeat: Payload) -> list[str]:
        """The arguments, among those that either call passed, whose values differ."""
        if record.args == repeat.text or record.facts.any_args:
            return []
        first: dict[str, Any]
        if record.args is None:
            first, second = record.facts.digests or {}, digests(repeat.text)
            stored = list(first)
        else:
            stored = list(json.loads(record.args))
            try:
                first, second = self.arguments.load(record.args), self.arguments.load(repeat.text)
            except ValueError:  # the signature has changed since, so compare what was written
                first, second = json.loads(record.args), json.loads(repeat.text)
        passed = _names(record.passed, stored) | _names(repeat.passed, list(second))
        missing = object()
        return sorted(n for n in passed if first.get(n, missing) != second.get(n, missing))


def _names(passed: str | None, every: list[str]) -> set[str]:
    return set(every) if passed is None else set(filter(None, passed.split(",")))


def untyped_payload(value: Any, what: str) -> Payload:
    """A payload for a process that has no code for the action."""
    from pydantic import TypeAdapter

    text, secrets, _, _ = _Shape(TypeAdapter(Any, config=_CONFIG), what).encode(value)
    return Payload(text, secrets)
