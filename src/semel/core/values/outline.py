"""An annotation as plain data: which JSON it takes, and where its secrets are.

An outline is a pydantic core schema without functions or classes. The ledger keeps those of each
action, so that a process without the app's code can check and mask what a person gives it.
"""

from __future__ import annotations

import enum
import numbers
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, time, timedelta
from functools import cached_property
from typing import Any

from pydantic import RootModel
from pydantic_core import SchemaValidator, to_jsonable_python

from semel.core.record import JsonPath
from semel.core.values import schemas
from semel.core.values.parts import SCALARS, is_secret, parts
from semel.core.values.schemas import ANY, Schema

_NUMBERS = {"int", "float", "decimal", "complex", "fraction"}
_NUMBERS |= {"timedelta", "date", "time", "datetime"}  # pydantic takes seconds for these
_LEAVES = _NUMBERS | {"any", "none", "bool", "str", "bytes", "uuid", "url", "multi-host-url"}
_BOUNDS = ("gt", "ge", "lt", "le", "min_length", "max_length", "tz_constraint")
_UNKNOWN: Schema = {"type": "any", "metadata": {"unknown": True}}  # only code can tell
_NOT_FOUND = object()
_NO_BOOLEANS = frozenset({str, int, float, type(None)})


def drawn(node: Schema) -> Schema:
    kind, function = node["type"], schemas.function_of(node)
    if kind in _LEAVES:
        bounds = {name: node[name] for name in _BOUNDS if type(node.get(name)) in (int, float, str)}
        return {"type": kind, **bounds}
    if function is not None:
        inner = drawn(node["schema"]) if "schema" in node else _UNKNOWN
        wraps_secret = getattr(function, "__qualname__", "").startswith("Secret.")
        if wraps_secret or hasattr(function, "get_secret_value"):
            return {**_one_of([inner]), "metadata": {"secret": True}}
        if inner == ANY:
            return _UNKNOWN
        converts = kind != "function-after" and schemas.is_programs(function)
        return _one_of([inner, _UNKNOWN]) if converts else inner
    if kind in ("literal", "enum"):
        if node.get("missing") or issubclass(node.get("cls", object), enum.Flag):
            return _UNKNOWN
        values = to_jsonable_python(node.get("expected") or node["members"], fallback=str)
        fits = all(type(value) in SCALARS | {float} for value in values)
        return {"type": "literal", "expected": values} if fits else _UNKNOWN
    if kind in ("union", "tagged-union"):
        choices = node["choices"].values() if kind == "tagged-union" else node["choices"]
        return _one_of([drawn(c[0] if isinstance(c, tuple) else c) for c in choices])
    if kind == "nullable":
        return {"type": kind, "schema": drawn(node["schema"])}
    if kind == "definitions":
        known = [{**_one_of([drawn(inner)]), "ref": inner["ref"]} for inner in node[kind]]
        return {"type": kind, "schema": drawn(node["schema"]), kind: known}
    if kind == "definition-ref":
        return {"type": kind, "schema_ref": node["schema_ref"]}
    if kind in ("default", "custom-error") or node.get("root_model"):
        return drawn(node["schema"])
    if kind in ("lax-or-strict", "json-or-python"):
        return drawn(node.get("lax_schema") or node["json_schema"])
    if kind in (*schemas.CLASSES, "typed-dict"):
        return _table(node)
    if kind in ("list", "set", "frozenset", "deque", "generator"):
        return {"type": "list", "items_schema": drawn(node.get("items_schema", ANY))}
    if kind in ("dict", "ordered-dict", "counter"):
        sides = {side: drawn(node.get(side, ANY)) for side in ("keys_schema", "values_schema")}
        return {"type": "dict", **sides}
    if kind == "tuple":
        rest = {n: node[n] for n in ("variadic_item_index",) if n in node}
        return {"type": kind, "items_schema": [drawn(i) for i in node["items_schema"]], **rest}
    if kind in ("named-tuple", "call"):
        fields = node.get("fields") or node["arguments_schema"].get("arguments_schema", [])
        items = [drawn(field["schema"]) for field in fields]
        return _one_of([{"type": "tuple", "items_schema": items}, _UNKNOWN])
    return _UNKNOWN


def _one_of(choices: list[Schema]) -> Schema:
    return {"type": "union", "choices": choices}


def _table(node: Schema) -> Schema:
    is_class = node["type"] in schemas.CLASSES
    declared, listing = schemas.fields_of(node) if is_class else (node["fields"], node)
    config, fields = node.get("config", {}), {}
    for name, field in declared.items():
        inner, aliases = field["schema"], schemas.names_of(name, field)[1:]
        takes = [alias[0] for alias in aliases] if config.get("validate_by_alias", True) else []
        if not takes or config.get("validate_by_name") or config.get("populate_by_name"):
            takes.append(name)
        is_made_up = inner.get("default_factory") not in (None, list, dict, set, frozenset, tuple)
        fields[name] = {
            "type": "typed-dict-field",
            "schema": drawn(inner),
            "required": inner["type"] != "default" and field.get("required", True),
            "validation_alias": [*schemas.names_of(name, field), [name]],
            "metadata": {
                "takes": takes,
                "made_up": is_made_up and not field.get("serialization_exclude"),
            },
        }
    extra = listing.get("extra_behavior") or config.get("extra_fields_behavior")
    table: Schema = {"type": "typed-dict", "fields": fields, "extra_behavior": extra or "ignore"}
    if extra == "allow":
        table["extras_schema"] = drawn(listing.get("extras_schema", ANY))
    if is_class:
        table["metadata"] = {"class": node["cls"].__name__}
    converts = is_class and (node["schema"] is not listing or node.get("custom_init"))
    return _one_of([table, _UNKNOWN]) if converts else table


def of(schema: Schema) -> Outline:
    root = drawn(schema)
    # Pydantic names a definition by its address in memory, which differs in every process.
    names = {inner["ref"]: str(n) for n, inner in enumerate(root.get("definitions", ()))}
    for node in list(schemas.nodes(root)):
        for key in node.keys() & {"ref", "schema_ref"}:
            node[key] = names.get(node[key], node[key])
    return Outline(root)


class Outline:
    def __init__(self, root: Schema) -> None:
        self.root = root
        self._definitions = {inner["ref"]: inner for inner in root.get("definitions", ())}
        every = list(schemas.nodes(root))
        self.has_secrets = any(map(_is_secret, every))
        self.has_numbers = any(node == _UNKNOWN or _is_number(node) for node in every)

    @cached_property
    def validator(self) -> SchemaValidator:
        return schemas.validator(self.root, {"val_json_bytes": "base64"})

    def _opened(self, found: Sequence[Schema]) -> list[Schema]:
        """These nodes, and each that they stand for."""
        every, seen = list(found), set()
        for node in every:
            if node["type"] == "definition-ref" and node["schema_ref"] not in seen:
                seen.add(node["schema_ref"])
                every.append(self._definitions[node["schema_ref"]])
            every += node.get("choices") or ([node["schema"]] if "schema" in node else [])
        return every

    def step(self, found: Sequence[Schema], key: str | int) -> list[Schema]:
        return self._opened([inner for node in found for inner in _under(node, key)])

    def at(self, path: Sequence[str | int]) -> list[Schema]:
        """Every type that the annotation allows at this place."""
        found = self._opened([self.root])
        for key in path:
            found = self.step(found, key)
        return found

    def is_loose(self, path: Sequence[tuple[type, str]]) -> bool:
        """Whether the annotation leaves the type here open: `Any`, `dict`, `str | bytes`."""
        found = self.at(())
        for holder, name in path:
            if not issubclass(holder, RootModel) and name != "_secret_value":
                found = self.step([node for node in found if _describes(node, holder, name)], name)
        bare_dict = {"type": "dict", "keys_schema": ANY, "values_schema": ANY}
        return ANY in found or bare_dict in found or {"str", "bytes"} <= {n["type"] for n in found}

    def kinds(self, path: Sequence[str | int]) -> set[str]:
        return {"unknown" if node == _UNKNOWN else node["type"] for node in self.at(path)}

    def is_secret(self, path: Sequence[str | int]) -> bool:
        return any(map(_is_secret, self.at(path)))

    def tables(self, path: Sequence[str | int]) -> list[Schema]:
        """The models, dataclasses and `TypedDict`s that may stand here."""
        return [node for node in self.at(path) if node["type"] == "typed-dict"]

    def aliases(self, path: Sequence[str | int], key: Any) -> list[str]:
        """Every name of the field that is called so."""
        fields = [field for table in self.tables(path) for field in table["fields"].values()]
        every = [field["validation_alias"] for field in fields]
        return [name[0] for names in every if [key] in names for name in names if len(name) == 1]

    def input_name(self, path: JsonPath, key: Any) -> Any:
        """The name by which validation takes this field, or None if it would pass it over."""
        tables = self.tables(path)
        taken = [n for t in tables for f in t["fields"].values() for n in f["metadata"]["takes"]]
        if not tables or key in taken or self.kinds(path) & {"any", "dict"}:
            return key
        if names := [name for name in self.aliases(path, key) if name in taken]:
            return names[0]
        is_open = "unknown" in self.kinds(path) or any("extras_schema" in t for t in tables)
        return key if is_open else None

    def made_up_in(self, tree: Any, path: JsonPath) -> Iterator[JsonPath]:
        """The fields that the JSON leaves to a `default_factory`, such as `uuid4`."""
        if isinstance(tree, dict):
            absent = [
                [
                    name
                    for name, field in table["fields"].items()
                    if field["metadata"]["made_up"]
                    and not any(alias[0] in tree for alias in field["validation_alias"])
                ]
                for table in self.tables(path)
            ]
            yield from ([*path, name] for name in min(absent, key=len, default=[]))
        if isinstance(tree, dict | list) and self.at(path):
            for key, inner in tree.items() if isinstance(tree, dict) else enumerate(tree):
                yield from self.made_up_in(inner, [*path, key])

    def keeps_fields(self, path: JsonPath, stored: Mapping[str, Any], given: Any) -> bool:
        """Whether `given` corrects the stored model, and does not name another of a union."""

        def takes(table: Schema, held: Any) -> bool:
            for key, inner in held.items():
                found = self.step([table], key)
                tags = [node["expected"] for node in found if len(_expected(node)) == 1]
                if not found or (len(found) == 1 and tags and inner != tags[0][0]):
                    return False
            return True

        tables = self.tables(path)
        return len(tables) == 1 or any(takes(t, stored) and takes(t, given) for t in tables)

    def secrets_in(self, tree: Any, found: Sequence[Schema] | None = None) -> Iterator[JsonPath]:
        found = self.at(()) if found is None else found
        if tree is not None and any(map(_is_secret, found)):
            yield []
        elif self.has_secrets and found and isinstance(tree, dict | list):
            for key, inner in tree.items() if isinstance(tree, dict) else enumerate(tree):
                yield from ([key, *rest] for rest in self.secrets_in(inner, self.step(found, key)))

    def boolean_for_number(self, raw: Any, value: Any = _NOT_FOUND) -> JsonPath | None:
        """Where pydantic has taken true for 1. A column that has slipped would pay one cent."""
        for path in _booleans(raw):
            became = _part_at(value, path)
            if type(became) is not bool and not any(map(_takes_boolean, found := self.at(path))):
                if any(map(_is_number, found)) if became is _NOT_FOUND else _counts(became):
                    return path
        return None


def _under(node: Schema, key: str | int) -> Iterator[Schema]:
    kind = node["type"]
    if kind == "typed-dict":
        fields = node["fields"].values()
        named = [field["schema"] for field in fields if [key] in field["validation_alias"]]
        yield from named or ([node["extras_schema"]] if "extras_schema" in node else [])
    elif node == ANY or kind in ("list", "dict"):
        yield node.get("items_schema") or node.get("values_schema") or ANY
    elif kind == "tuple" and str(key).isdigit():
        items = node["items_schema"]
        yield from items if "variadic_item_index" in node else items[int(key) : int(key) + 1]


def _describes(node: Schema, holder: type, part: str) -> bool:
    if name := node.get("metadata", {}).get("class"):
        return not part.startswith("_") and any(name == base.__name__ for base in holder.__mro__)
    return issubclass(holder, dict | list | tuple | deque)


def _is_secret(node: Schema) -> bool:
    return "secret" in node.get("metadata", ())


def _is_number(node: Schema) -> bool:
    return node["type"] in _NUMBERS or any(type(v) in (int, float) for v in _expected(node))


def _takes_boolean(node: Schema) -> bool:
    return node == ANY or node["type"] == "bool" or bool in map(type, _expected(node))


def _expected(node: Schema) -> list[Any]:
    return node.get("expected") or []


def _counts(value: Any) -> bool:
    if isinstance(value, enum.Enum):
        return _counts(value.value)
    if is_secret(value) or isinstance(value, RootModel):
        return any(map(_counts, (parts(value) or {}).values()))
    return type(value) is not bool and isinstance(value, numbers.Number | date | time | timedelta)


def _booleans(raw: Any) -> Iterator[JsonPath]:
    if type(raw) is bool:
        yield []
    elif isinstance(raw, dict | list | tuple | set | frozenset | Mapping):
        held = raw.values() if isinstance(raw, dict | Mapping) else raw
        if not _NO_BOOLEANS.issuperset(map(type, held)):
            for key, inner in raw.items() if isinstance(raw, Mapping) else enumerate(raw):
                if type(inner) not in _NO_BOOLEANS:
                    yield from ([key, *rest] for rest in _booleans(inner))


def _part_at(value: Any, path: JsonPath) -> Any:
    for key in path:
        if isinstance(value, list | tuple) and isinstance(key, int) and key < len(value):
            value = value[key]
        else:
            held = value if isinstance(value, dict) else getattr(value, "__dict__", {})
            value = held.get(key, _NOT_FOUND)
    return value
