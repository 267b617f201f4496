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
    widget: Literal["line", "text", "choice", "choices", "secret", "password"]
    reading: Reading
    text: str = ""
    required: bool = False
    placeholder: str = ""
    help: str = ""
    choices: Sequence[tuple[str, str]] = ()  # each a value as JSON, and its label
    chosen: Sequence[str] = ()  # in their order
    when_empty: Any = ABSENT  # what emptying it means, where an argument cannot be left out


def read(reading: Reading, text: str) -> Any:
    """An empty field is a value left out."""
    if not text.strip():
        return ABSENT
    if reading == "lines":
        return [] if text == "[]" else [line for line in text.split("\n") if line.strip()]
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
    if value is None or (value == [] and reading == "lines"):  # it is kept until it is typed over
        more["placeholder"] = "Set to null" if value is None else "An empty list"
        value = ABSENT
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
    labels = dict.fromkeys(chosen if many else (), "")  # so that their order can be seen
    labels |= {as_json(each): name for each, name in offered}
    labels |= {text: _written(json.loads(text)) for text in chosen if not labels.get(text)}
    choices = list(labels.items())
    return Field(path, label, "choice", "value", choices=choices, chosen=chosen)._replace(**more)


def resolved(schema: Json, definitions: Json) -> Json:
    """Without its reference, and without the null that makes it optional."""
    if "$ref" in schema:
        return {**definitions.get(schema["$ref"].rpartition("/")[2], {}), **schema}
    kinds = [kind for kind in schema.get("anyOf", ()) if kind.get("type") != "null"]
    return {**resolved(kinds[0], definitions), **schema} if len(kinds) == 1 else schema


def _kinds(schema: Json) -> set[str]:
    return {str(kind.get("type")) for kind in schema.get("anyOf", [schema])}


def _is_decimal(schema: Json) -> bool:
    """Pydantic describes a Decimal as a number or a string."""
    return _kinds(schema) - {"null"} == {"number", "string"}


def _when_empty(schema: Json, reading: Reading) -> Any:
    if schema.get("format") == "password":
        return ABSENT
    if "null" in _kinds(schema):
        return None
    if schema.get("type") == "array":
        return []
    return "" if reading == "text" else schema.get("default", "")


def sources_in(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict) and isinstance(schema.get(OPTIONS_KEYWORD), str):
        yield schema[OPTIONS_KEYWORD]
    if isinstance(schema, dict | list):
        for inner in schema.values() if isinstance(schema, dict) else schema:
            yield from sources_in(inner)


class Arguments(NamedTuple):
    """The form for the arguments of one step or command."""

    schema: Json
    offered: Offered  # by option source; one that cannot answer is left out
    references: Sequence[str]  # to values that the run has by then
    in_a_plan: bool = True

    def fields(self, path: Path, values: Json) -> list[Field]:
        return list(self._of_object(path, "", self.schema, values, True))

    def _of_object(
        self, path: Path, prefix: str, schema: Json, values: Json, required: bool
    ) -> Iterator[Field]:
        properties = schema.get("properties", {})
        for name in [*properties, *(name for name in values if name not in properties)]:
            inner = resolved(properties.get(name, {}), self.schema.get("$defs", {}))
            place, value = (*path, name), values.get(name, ABSENT)
            needed = required and name in schema.get("required", ())
            is_unset = value is ABSENT or (value is None and self.in_a_plan)
            is_nested = "properties" in inner and (is_unset or isinstance(value, dict))
            if is_nested and prefix.count(".") < _DEEPEST - 1:
                given = {} if is_unset else value
                yield from self._of_object(place, f"{prefix}{name}.", inner, given, needed)
            else:
                field = self._field(place, prefix + name, inner, value)
                shows_default = value is ABSENT or (self.in_a_plan and field.text)
                default = _written(inner.get("default", ABSENT)) if shows_default else ""
                yield field._replace(
                    required=needed,
                    placeholder=default if default not in ("", "null", '""') else field.placeholder,
                    help=field.help or inner.get("description", ""),
                    when_empty=_when_empty(inner, field.reading),
                )

    def _field(self, path: Path, label: str, schema: Json, value: Any) -> Field:
        kind, items = schema.get("type"), schema.get("items")
        items = resolved(items if isinstance(items, dict) else {}, self.schema.get("$defs", {}))
        if schema.get("format") == "password" and not self.in_a_plan:
            hint = "A secret" if value is ABSENT else "Kept, unless you type another"
            return Field(path, label, "password", "text", placeholder=hint)
        if schema.get("format") == "password" and value is ABSENT:
            why = "A secret cannot stand in a plan. Take it from ctx.deps."
            return Field(path, label, "secret", "value", help=why)
        if kind == "array":
            offered = self._choices(items) or self._choices(schema)
            if offered and (value in (ABSENT, None) or isinstance(value, list)):
                return choice(path, label, value or [], offered, widget="choices")
            if items.get("type") == "string":
                return plain(path, label, value, "lines", widget="text", placeholder="One a line")
        elif offered := self._choices(schema):
            later = [(text, text) for text in self.references]
            return choice(path, label, value, [*offered, *later])
        if kind == "string":
            # In a dialog, Enter must go on, and not add a line to an account's number.
            is_line = not self.in_a_plan and str(value).isprintable()
            widget = "line" if is_line else "text"
            return plain(path, label, value, widget=widget, placeholder=schema.get("format", ""))
        if _is_decimal(schema):  # as text, it keeps every digit
            return plain(path, label, value, placeholder="A number")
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
