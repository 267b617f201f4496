"""A model's arguments as they are stored, and the part of them that says which work they ask for.

Two calls must get one key if they mean the same, however the model spelt them. They must get two
keys if they do not, or the second would be lost.
"""

from __future__ import annotations

import base64
import contextlib
import dataclasses
import hashlib
import json
import math
from collections.abc import Collection, Iterator, Mapping, Set
from datetime import UTC, datetime
from decimal import MAX_PREC, Context, Decimal
from enum import Enum
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from semel.core.errors import InvalidInput
from semel.core.limits import NESTING
from semel.core.payload import Payload, checked_text
from semel.core.record import JsonPath

_HASH_CHARS = 24
_NO_DEFAULT = object()
_EXACT = Context(prec=MAX_PREC, traps=[])


class Schema:
    """One place in a tool's JSON Schema, with its alternatives merged."""

    def __init__(self, root: Mapping[str, Any], nodes: list[Any] | None = None) -> None:
        self._root = root
        self._nodes = list(self._expanded([root] if nodes is None else nodes, set()))

    def _expanded(self, nodes: list[Any], seen: set[int]) -> Iterator[Mapping[str, Any]]:
        for node in nodes:
            if isinstance(node, Mapping) and id(node) not in seen:
                seen.add(id(node))
                yield node
                inside = [
                    each for word in ("anyOf", "oneOf", "allOf") for each in node.get(word, ())
                ]
                yield from self._expanded([self._target(node.get("$ref")), *inside], seen)

    def _target(self, reference: object) -> Any:
        node: Any = self._root if str(reference).startswith("#") else None
        for step in str(reference).split("/")[1:]:
            node = node.get(step) if isinstance(node, Mapping) else None
        return node

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(n for node in self._nodes for n in node.get("properties", ())))

    def member(self, name: str) -> Schema:
        return Schema(self._root, [node.get("properties", {}).get(name) for node in self._nodes])

    def items(self) -> Schema:
        return Schema(self._root, [node.get("items") for node in self._nodes])

    @property
    def default(self) -> Any:
        """The default, if every alternative has the same one.

        Different defaults mark the tag of a union, which must stay in the hash to tell them apart.
        """
        found = [node["default"] for node in self._nodes if "default" in node]
        return found[0] if found and all(_same(each, found[0]) for each in found) else _NO_DEFAULT

    def read(self, value: Any) -> Any:
        """Where no text is wanted, a model may still send a number, list or object as JSON text."""
        if isinstance(value, str):
            kinds = [node["type"] for node in self._nodes if "type" in node]
            if kinds and not any("string" in kind for kind in kinds):
                with contextlib.suppress(ValueError, RecursionError):
                    return json.loads(value)
        return value

    def read_container(self, value: Any) -> Any:
        """As `read`, for a list or an object only."""
        return read if isinstance(read := self.read(value), list | dict) else value


def _same(one: Any, other: Any) -> bool:
    """Python takes True for 1, and a target may not."""
    if isinstance(one, Decimal):  # a schema has its default as text or as a number
        with contextlib.suppress(ArithmeticError):
            return one == Decimal(str(other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def _members(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, BaseModel):
        return dict(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value if isinstance(value, Mapping) else None


def _scalar(value: Any) -> Any:
    if isinstance(value, Enum):
        value = value.value
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, Decimal):
        return str(value)
    return to_jsonable_python(value)


class Arguments:
    """`values` are what the framework's validation made of the JSON that the model has `given`."""

    def __init__(self, values: Any, given: Any, schema: Mapping[str, Any]) -> None:
        self.schema = Schema(schema)
        self._secrets: list[JsonPath] = []
        self._typed: dict[tuple[Any, ...], Decimal | datetime] = {}  # each has many spellings
        self.stored: dict[str, Any] = self._json(values, given, self.schema, [])

    def _json(self, value: Any, given: Any, schema: Schema, path: JsonPath) -> Any:
        if len(path) > NESTING:
            raise InvalidInput(f"the arguments are nested deeper than the limit of {NESTING}")
        if hasattr(value, "get_secret_value"):
            self._secrets.append(path)
            value = value.get_secret_value()
        value = schema.read(value)
        if (members := _members(value)) is not None:
            return {
                str(_scalar(name)): self._json(
                    members[name], inside, schema.member(name), [*path, str(_scalar(name))]
                )
                for name, inside in _not_made_afresh(value, members, given, schema)
            }
        if isinstance(value, list | tuple | Set):
            items = sorted(value, key=repr) if isinstance(value, Set) else value
            pairs = given if isinstance(given, list) and len(given) == len(items) else items
            each = schema.items()
            return [self._json(item, pairs[n], each, [*path, n]) for n, item in enumerate(items)]
        if isinstance(value, Decimal | datetime):
            self._typed[*path] = value
        return _scalar(value)

    def payload(self) -> Payload:
        text = json.dumps(self.stored, ensure_ascii=False, separators=(",", ":"))
        try:
            return Payload(checked_text(text.encode(), "the arguments"), self._secrets)
        except UnicodeEncodeError:
            raise InvalidInput("the arguments hold text that is not valid Unicode") from None

    def hash(self, tool: str, only: Collection[str] | None = None) -> str:
        """Of the work that they ask for, or that the arguments in `only` name."""
        chosen = {n: v for n, v in self.stored.items() if only is None or n in only}
        text = json.dumps([tool, self._meaning(chosen, self.schema, ())], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:_HASH_CHARS]

    def _meaning(self, value: Any, schema: Schema, path: tuple[Any, ...]) -> Any:
        if isinstance(value, list):
            each = schema.items()
            return [self._meaning(item, each, (*path, n)) for n, item in enumerate(value)]
        if not isinstance(value, dict):
            return _one_spelling(self._typed.get(path, value))
        declared, meant = set(schema.names), {}
        for name, inside in value.items():
            member, place = schema.member(name), (*path, name)
            # In a free-form mapping, a null is data: it may say to clear a field.
            if inside is None and (not path or name in declared):
                is_left_out = member.default is _NO_DEFAULT or not member.default
            else:
                is_left_out = _same(self._typed.get(place, inside), member.default)
            if not is_left_out:
                meant[name] = self._meaning(inside, member, place)
        return meant


def _one_spelling(value: Any) -> Any:
    if isinstance(value, datetime):
        return (value if value.utcoffset() is None else value.astimezone(UTC)).isoformat()
    if isinstance(value, Decimal):
        return str(value.normalize(_EXACT))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _not_made_afresh(
    value: Any, members: Mapping[Any, Any], given: Any, schema: Schema
) -> Iterator[tuple[Any, Any]]:
    """Each name with what was given for it. A default such as `uuid4` would make every call new."""
    given = given if isinstance(given, Mapping) else members
    declared = set(schema.names)
    for name, member in members.items():
        if isinstance(value, BaseModel):
            field = type(value).model_fields.get(name)
            is_made = bool(field and field.default_factory) and name not in value.model_fields_set
        else:  # a name that the schema lacks may be an alias of this one
            is_made = name in declared and name not in given and declared.issuperset(given)
            is_made = is_made and schema.member(name).default is _NO_DEFAULT
        if not is_made or member in ([], {}, (), set(), None):
            yield name, given.get(name, member)
