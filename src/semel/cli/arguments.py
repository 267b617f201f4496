"""From text, as typed or found in a cell, to an action's arguments."""

from __future__ import annotations

import contextlib
import json
import re
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from semel.cli.output import as_text
from semel.core.errors import InvalidInput
from semel.core.payload import MASK, Payload
from semel.core.spelling import loosely, suggestion
from semel.runtime.definition import Definition
from semel.runtime.invoke import describe

_PLAIN_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]*)?")
_OUR_WORDS = {
    "a valid integer": "a whole number",
    "a valid number": "a number",
    "a valid decimal": "a number",
    "a valid boolean": "true or false",
    "a valid string": "text",
    "a valid array": "a list in JSON, such as [1, 2]",
    "be an object": 'be an object in JSON, such as {"name": 1}',
    "timezone info": "a time zone, such as +02:00",
}


class BadArguments(InvalidInput):
    def __init__(self, causes: list[tuple[str | None, str]]) -> None:
        super().__init__("; ".join(f"{name}: {why}" if name else why for name, why in causes))
        self.causes = causes  # each with its parameter, if it has one


class Parameter(NamedTuple):
    name: str
    required: bool
    secret: bool
    kinds: frozenset[str]  # JSON Schema's types and formats; empty if it takes anything

    @property
    def takes_text(self) -> bool:
        return not self.kinds or "string" in self.kinds

    def read(self, text: str) -> Any:
        """Text stays text where the type allows, so that an account `007` keeps its zeros."""
        if not self.kinds.isdisjoint(("date", "date-time")) and _PLAIN_NUMBER.fullmatch(text):
            # Pydantic would take 20260430, or a spreadsheet's 46142, for seconds since 1970.
            raise BadArguments([(self.name, "is a number; write a date as 2026-04-30")])
        if not self.takes_text:
            with contextlib.suppress(ValueError, RecursionError):
                value = json.loads(text)
                # A float would round a long whole number, so pydantic reads that from the text.
                return text if isinstance(value, float) and "number" not in self.kinds else value
        return text


def _kinds(schema: Mapping[str, Any], definitions: dict[str, Any]) -> Iterator[str]:
    yield from (schema[word] for word in ("type", "format") if word in schema)
    for value in schema.get("enum", ()):
        yield {str: "string", bool: "boolean"}.get(type(value), "integer")
    for choice in (*schema.get("anyOf", ()), *schema.get("oneOf", ())):
        yield from _kinds(choice, definitions)
    if "$ref" in schema:  # each is followed once, as a type may refer to itself
        yield from _kinds(definitions.pop(schema["$ref"].rpartition("/")[2], {}), definitions)


def _parameter(name: str, annotation: Any, required: bool) -> Parameter:
    from pydantic import PydanticUserError, TypeAdapter

    with warnings.catch_warnings(action="ignore"):  # about defaults, which are of no use here
        adapter: TypeAdapter[Any] = TypeAdapter(annotation)
        try:
            schema = adapter.json_schema()
        except PydanticUserError:
            schema = {}
    kinds = frozenset(_kinds(schema, schema.get("$defs", {})))
    return Parameter(name, required, "Secret" in repr(adapter.core_schema), kinds)


class Arguments:
    def __init__(self, action: Definition) -> None:
        self.action = action.name
        self._codec = codec = action.codec
        self.annotations = codec.annotations
        fields = codec.arguments.outline.tables(())[0]["fields"]
        self.parameters = {
            name: _parameter(name, annotation, fields[name]["required"])
            for name, annotation in codec.annotations.items()
        }
        self.has_secrets = any(parameter.secret for parameter in self.parameters.values())
        self._by_loose_name = {loosely(name): p for name, p in self.parameters.items()}

    def named(self, name: str) -> Parameter | None:
        return self.parameters.get(name) or self._by_loose_name.get(loosely(name))

    def from_words(self, words: Mapping[str, str]) -> Payload:
        values = {}
        for name, text in words.items():
            parameter = self.named(name)
            if parameter is None:
                hint = suggestion(name, self.parameters)
                raise InvalidInput(f"{self.action} has no parameter {name!r:.80}{hint}")
            if parameter.name in values:
                raise InvalidInput(f"{parameter.name} is given twice")
            values[parameter.name] = parameter.read(text)
        return self.encode(values)

    def encode(self, values: Mapping[str, Any]) -> Payload:
        """`values` are plain JSON values."""
        shape = self._codec.arguments
        try:
            payload, _ = shape.store(shape.validate_json(json.dumps(values), values), values)
            shape.refuse_masks(payload)
        except Exception as error:  # a user's validator may raise anything
            causes = [(name, self._scrubbed(why, values)) for name, why in _causes(error)]
            raise BadArguments(causes) from None
        return payload._replace(passed=self._codec.passed(values))

    def _scrubbed(self, message: str, values: Mapping[str, Any]) -> str:
        hidden = [value for name, value in values.items() if self.parameters[name].secret]
        while hidden:
            value = hidden.pop()
            if isinstance(value, dict | list):
                hidden += value.values() if isinstance(value, dict) else value
            elif text := as_text(value):
                message = message.replace(text, MASK).replace(repr(text)[1:-1], MASK)
        return message


def _in_our_words(message: str) -> str:
    """Pydantic speaks to programmers, of inputs, strings and parsing."""
    message = re.sub(r"^(Value error|Assertion failed), |, (unable to|got a) .*", "", message)
    message = re.sub(r"^(Input|String|Decimal input|Value|List|Data) (?=should)", "it ", message)
    for theirs, ours in _OUR_WORDS.items():
        message = message.replace(theirs, ours)
    return message


def _causes(error: Exception) -> Iterator[tuple[str | None, str]]:
    from pydantic import ValidationError

    from semel.core.values.shape import Unkept

    if isinstance(error, Unkept) and error.path:
        argument, *within = map(str, error.path)
        yield argument, f"{'.'.join(within)}: {error.cause}" if within else error.cause
        return
    if not isinstance(error, ValidationError):
        yield None, str(error) if isinstance(error, InvalidInput) else describe(error)
        return
    for fault in error.errors(include_url=False, include_input=False)[:10]:
        name, *inside = [str(step) for step in fault["loc"]] or [""]
        why = "is missing" if fault["type"] == "missing" else _in_our_words(fault["msg"])
        yield name or None, f"{'.'.join(inside)}: {why}" if inside else why
