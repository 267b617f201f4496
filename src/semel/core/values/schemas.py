"""Variants of a pydantic core schema, so that the program's validators run once and no more."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterator
from typing import Any, cast

from pydantic import BaseModel
from pydantic_core import PydanticUndefined, SchemaValidator

from semel.core.values.parts import blank, mark_set, put

Schema = dict[str, Any]
ANY: Schema = {"type": "any"}
CLASSES = ("model", "dataclass")
_INNER = frozenset(
    "schema items_schema keys_schema values_schema extras_schema lax_schema strict_schema"  # noqa: SIM905
    " json_schema python_schema arguments_schema choices steps fields definitions".split()
)


def mapped(node: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """A copy of the node in which each schema directly inside it is changed."""

    def inner(held: Any) -> Any:
        if isinstance(held, list | tuple):
            return type(held)(inner(item) for item in held)
        if not isinstance(held, dict):
            return held
        if isinstance(held.get("type"), str):
            return change(held)
        if isinstance(held.get("mode", held.get("name")), str):  # a parameter of a call
            return {**held, "schema": change(held["schema"])}
        return {name: inner(item) for name, item in held.items()}

    new = {key: inner(held) if key in _INNER else held for key, held in node.items()}
    new.pop("ref", None)
    if "definitions" in node:
        pairs = zip(new["definitions"], node["definitions"], strict=True)
        new["definitions"] = [{**changed, "ref": former["ref"]} for changed, former in pairs]
    return new


def nodes(schema: Schema) -> Iterator[Schema]:
    found = [schema]

    def note(node: Schema) -> Schema:
        found.append(node)
        return node

    for node in found:
        yield node
        mapped(node, note)


def function_of(node: Schema) -> Any:
    function = node["function"]["function"] if node["type"].startswith("function-") else None
    return function.func if isinstance(function, functools.partial) else function


def is_programs(function: Any) -> bool:
    """Whether a function is the program's own, and so may do anything."""
    if function is None or isinstance(function, type):  # a class only wraps what it is given
        return False
    module = getattr(function, "__module__", None) or ""
    return module.partition(".")[0] != "pydantic" or module.endswith("_decorators_v1")


def runs_code(node: Schema) -> bool:
    hooked = node.get("post_init") or node.get("custom_init")
    return bool(hooked) or is_programs(function_of(node)) or "now_op" in node


def validator(schema: Schema, config: Any) -> SchemaValidator:
    # Pydantic would otherwise take each model's own validator, and ignore our changes.
    return SchemaValidator(cast(Any, schema), config, _use_prebuilt=False)


def for_input(node: Schema) -> Schema:
    """Takes an instance of a model as it is: it was validated when it was made."""
    if node["type"] == "generator":  # an iterator could be read only once
        node = {**node, "type": "list"}
    core, functions = node, []
    while core["type"].startswith("function-") and "schema" in core:
        functions.append(function_of(core))
        core = core["schema"]
    if core["type"] not in CLASSES:
        return mapped(node, for_input)
    kind = core["cls"]
    declared = getattr(getattr(kind, "__pydantic_decorators__", None), "model_validators", {})
    if not all(any(function == d.func for d in declared.values()) for function in functions):
        return mapped(node, for_input)
    again = core.get("config", {}).get("revalidate_instances", core.get("revalidate_instances"))
    if not functions and again in (None, "never"):
        return mapped(node, for_input)

    def unless_made(value: Any, validate: Callable[[Any], Any]) -> Any:
        return value if isinstance(value, kind) else validate(value)

    def inside(layer: Schema) -> Schema:
        return mapped(layer, for_input if layer is core else inside)

    whole = inside(node)
    return _either(whole, _function("wrap", unless_made, whole))


def for_reading(node: Schema, lenient: bool = False) -> Schema:
    """Builds the annotated types from JSON, and runs none of the program's code.

    If `lenient`, whatever that code may have put in a type's place is taken as plain JSON.
    """
    kind, again = node["type"], functools.partial(for_reading, lenient=lenient)
    own_form = is_programs(node.get("serialization", {}).get("function"))
    if is_programs(function_of(node)):
        new, own_form = again(node["schema"]) if "schema" in node else ANY, True
    elif kind in CLASSES:
        new = _either(_built(node, again, lenient), {"type": "is-instance", "cls": node["cls"]})
    elif kind == "typed-dict":
        fields = {name: _aliased(name, field) for name, field in node["fields"].items()}
        new = mapped({**node, "fields": fields}, again)
    else:
        new = mapped({**node, "type": "list"} if kind == "generator" else node, again)
        new.pop("now_op", None)
    if lenient and own_form and kind != "default" and not kind.endswith("-field"):
        return _or_anything(new)
    return new


def _or_anything(node: Schema) -> Schema:
    return {"type": "union", "choices": [node, ANY], "mode": "left_to_right"}


def fields_of(node: Schema) -> tuple[dict[str, Schema], Schema]:
    """The fields of a model or a dataclass, and the node that lists them."""
    while "fields" not in (node := node["schema"]):
        pass
    held = node["fields"]
    if isinstance(held, list):
        held = {field["name"]: field for field in held if not field.get("init_only")}
    return held, node


def is_open(node: Schema, listing: Schema) -> bool:
    extra = listing.get("extra_behavior") or node.get("config", {}).get("extra_fields_behavior")
    return bool(extra == "allow")


def names_of(name: str, field: Schema) -> list[list[str | int]]:
    """Each place in JSON where the field may stand, first the one that it is written to."""
    alias = field.get("validation_alias") or []
    if isinstance(alias, str) or (alias and not isinstance(alias[0], list)):
        alias = [[alias] if isinstance(alias, str) else alias]
    return [[field.get("serialization_alias") or name], *alias]


def _aliased(name: str, field: Schema) -> Schema:
    return {**field, "validation_alias": names_of(name, field)}


def _built(node: Schema, again: Callable[[Schema], Schema], lenient: bool) -> Schema:
    kind = node["cls"]
    if node.get("root_model"):
        return _function(
            "after", lambda root: _instance(kind, {}, {"root": root}), again(node["schema"])
        )
    declared, listing = fields_of(node)
    fields, defaults = {}, {}
    for name, field in declared.items():
        inner = field["schema"]
        if inner["type"] == "default":
            defaults[name], inner = inner, {**inner["schema"]}
            if "serialization" in defaults[name]:
                inner["serialization"] = defaults[name]["serialization"]
        # Pydantic checks no default, and no value that is assigned to a model later.
        unchecked = name in defaults or node["type"] == "model" or node.get("post_init")
        optional = name in defaults or field.get("serialization_exclude")
        fields[name] = {
            "type": "typed-dict-field",
            "schema": _or_anything(again(inner)) if lenient and unchecked else again(inner),
            "required": not optional,
            "validation_alias": names_of(name, field),
        }
    extra = "allow" if is_open(node, listing) else "ignore"
    config = {k: v for k, v in node.get("config", {}).items() if not k.startswith("str_")}
    config |= {"strict": False, "validate_by_alias": True, "extra_fields_behavior": extra}
    config |= {"validate_by_name": False, "populate_by_name": False}
    table = {"type": "typed-dict", "fields": fields, "extra_behavior": extra, "config": config}
    if extra == "allow" and "extras_schema" in listing:
        table["extras_schema"] = again(listing["extras_schema"])
    order = {name: defaults.get(name) for name in declared}
    return _function("after", lambda held: _instance(kind, order, held), table)


def _instance(kind: Any, defaults: dict[str, Schema | None], held: dict[str, Any]) -> Any:
    value = blank(kind)
    for name in defaults | held:
        if name in held:
            put(value, name, held[name])
        elif default := defaults[name]:
            put(value, name, default_of(default, held))
    if isinstance(value, BaseModel):
        mark_set(value, set(held))
        for name, private in value.__private_attributes__.items():
            if private.default is not PydanticUndefined:
                put(value, name, copy.deepcopy(private.default))
            elif private.default_factory in (list, dict, set):
                put(value, name, cast(Any, private.default_factory)())
    return value


def default_of(node: Schema, others: dict[str, Any]) -> Any:
    if "default_factory" not in node:
        return copy.deepcopy(node.get("default"))
    return node["default_factory"](*([others] if node.get("default_factory_takes_data") else []))


def _function(when: str, function: Callable[..., Any], inner: Schema) -> Schema:
    called = {"type": "no-info", "function": function}
    return {"type": f"function-{when}", "function": called, "schema": inner}


def _either(from_json: Schema, from_python: Schema) -> Schema:
    return {"type": "json-or-python", "json_schema": from_json, "python_schema": from_python}
