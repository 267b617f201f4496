"""A form's fields, made from an action's JSON Schema, and the values that they send back."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from semel.plans.choices import Choice
from semel.plans.declarations import OPTIONS_KEYWORD
from semel.web.console.wording import as_json

Json = dict[str, Any]
Path = tuple[str | int, ...]
# How the text of a field is read. `value` is JSON where it can be, and otherwise text.
Reading = Literal["text", "value", "lines"]
Offered = Mapping[str, Sequence[Choice]]

ABSENT: Any = object()
_DEEPEST = 3


class Field(NamedTuple):
    path: Path
    label: str
    widget: Literal["line", "text", "choice", "choices", "secret"]
    reading: Reading
    text: str = ""
    required: bool = False
    placeholder: str = ""
    help: str = ""
    choices: Sequence[tuple[str, str, bool]] = ()  # value, label, and whether it is chosen


def read(reading: Reading, text: str) -> Any:
    """An empty field is a value left out."""
    if not text.strip():
        return ABSENT
    if reading == "lines":
        return [line for line in text.split("\n") if line.strip()]
    try:
        return text if reading == "text" else json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return text.strip()


def _written(value: Any) -> str:
    """The text from which `read("value", ...)` gives the value back."""
    if value is ABSENT:
        return ""
    return value if isinstance(value, str) and read("value", value) == value else as_json(value)


def plain(path: Path, label: str, value: Any, reading: Reading = "text", **more: Any) -> Field:
    """A value that does not fit the field is shown as JSON."""
    text = "\n".join(map(str, value)) if isinstance(value, list) and reading == "lines" else value
    if not (isinstance(text, str) and read(reading, text) == value):
        text, reading = _written(value), reading if value is ABSENT else "value"
    return Field(path, label, "line", reading, text)._replace(**more)


def choice(
    path: Path, label: str, value: Any, offered: Sequence[tuple[Any, str]], **more: Any
) -> Field:
    """A value that is not on offer is kept among the choices, for the dry run to complain of."""
    many = more.get("widget") == "choices"
    chosen = [as_json(v) for v in ([] if value is ABSENT else value if many else [value])]
    labels = {as_json(each): name for each, name in offered}
    labels |= {text: _written(json.loads(text)) for text in chosen if text not in labels}
    choices = [(text, name, text in chosen) for text, name in labels.items()]
    return Field(path, label, "choice", "value", choices=choices)._replace(**more)


def _resolved(schema: Json, definitions: Json) -> Json:
    """Without its reference, and without the null that makes it optional."""
    if "$ref" in schema:
        return {**definitions.get(schema["$ref"].rpartition("/")[2], {}), **schema}
    kinds = [kind for kind in schema.get("anyOf", ()) if kind.get("type") != "null"]
    return {**_resolved(kinds[0], definitions), **schema} if len(kinds) == 1 else schema


def sources_in(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict) and isinstance(schema.get(OPTIONS_KEYWORD), str):
        yield schema[OPTIONS_KEYWORD]
    if isinstance(schema, dict | list):
        for inner in schema.values() if isinstance(schema, dict) else schema:
            yield from sources_in(inner)


class Arguments(NamedTuple):
    """The form for one step's arguments."""

    schema: Json
    offered: Offered  # by option source; one that cannot answer is left out
    references: Sequence[str]  # to values that the run has by then

    def fields(self, path: Path, values: Json) -> list[Field]:
        return list(self._of_object(path, "", self.schema, values, True))

    def _of_object(
        self, path: Path, prefix: str, schema: Json, values: Json, required: bool
    ) -> Iterator[Field]:
        properties = schema.get("properties", {})
        for name in [*properties, *(name for name in values if name not in properties)]:
            inner = _resolved(properties.get(name, {}), self.schema.get("$defs", {}))
            place, value = (*path, name), values.get(name, ABSENT)
            needed = required and name in schema.get("required", ())
            is_nested = "properties" in inner and (value is ABSENT or isinstance(value, dict))
            if is_nested and prefix.count(".") < _DEEPEST - 1:
                given = {} if value is ABSENT else value
                yield from self._of_object(place, f"{prefix}{name}.", inner, given, needed)
            else:
                field = self._field(place, prefix + name, inner, value)
                default = _written(inner.get("default", ABSENT))
                yield field._replace(
                    required=needed,
                    placeholder=default if default not in ("", "null", '""') else field.placeholder,
                    help=field.help or inner.get("description", ""),
                )

    def _field(self, path: Path, label: str, schema: Json, value: Any) -> Field:
        kind, items = schema.get("type"), schema.get("items")
        items = _resolved(items if isinstance(items, dict) else {}, self.schema.get("$defs", {}))
        if schema.get("format") == "password" and value is ABSENT:
            why = "A secret cannot stand in a plan. Take it from ctx.deps."
            return Field(path, label, "secret", "value", help=why)
        if kind == "array":
            offered = self._choices(items) or self._choices(schema)
            if offered and (value is ABSENT or isinstance(value, list)):
                return choice(path, label, value, offered, widget="choices")
            if items.get("type") == "string":
                return plain(path, label, value, "lines", widget="text", placeholder="One a line")
        elif offered := self._choices(schema):
            later = [(text, text) for text in self.references]
            return choice(path, label, value, [*offered, *later])
        if kind == "string":
            return plain(path, label, value, widget="text", placeholder=schema.get("format", ""))
        if kind in ("integer", "number"):
            hint = "A whole number" if kind == "integer" else "A number"
            return plain(path, label, value, "value", placeholder=hint)
        return plain(path, label, value, "value", widget="text", placeholder="JSON")

    def _choices(self, schema: Json) -> list[tuple[Any, str]]:
        if schema.get("type") == "boolean":
            return [(True, "Yes"), (False, "No")]
        if OPTIONS_KEYWORD in schema:
            return list(self.offered.get(schema[OPTIONS_KEYWORD], ()))
        return [(value, str(value)) for value in schema.get("enum", ())]
