"""Taking a value apart, putting it together again, and telling whether two are the same."""

from __future__ import annotations

import copy
import dataclasses
from collections import deque
from collections.abc import Callable
from datetime import date, datetime, time, tzinfo
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import BaseModel
from pydantic_core import TzInfo

SCALARS = frozenset({str, int, bool, type(None)})
_LEAVES = SCALARS | {float}
_WITHOUT_PARTS = _LEAVES | {Decimal, datetime, date, bytes}  # the commonest, to tell them quickly
_TEXT = frozenset({str})


def is_secret(value: Any) -> bool:
    return hasattr(type(value), "get_secret_value") and hasattr(value, "_secret_value")


def is_json(value: Any) -> bool:
    """Whether `json.loads` could have returned it."""
    if type(value) is dict:
        if not _TEXT.issuperset(map(type, value)):
            return False
        value = value.values()
    elif type(value) is not list:
        return type(value) in _LEAVES
    return _LEAVES.issuperset(map(type, value)) or all(map(is_json, value))


def is_object(value: Any) -> bool:
    return isinstance(value, BaseModel) or dataclasses.is_dataclass(type(value))


def parts(value: Any) -> dict[str, Any] | None:
    """What it holds, by name or by position. None for a set, and for a value that has no parts."""
    if type(value) in _WITHOUT_PARTS:
        return None
    if isinstance(value, dict):
        if all(type(key) is str for key in value):
            return dict(value)
        return {str(place): inner for place, inner in enumerate(value.values())}
    if isinstance(value, list | tuple | deque):
        return {str(place): inner for place, inner in enumerate(value)}
    if isinstance(value, BaseModel):
        more = {**(value.__pydantic_extra__ or {}), **(value.__pydantic_private__ or {})}
    elif is_secret(value):
        return {"_secret_value": value.get_secret_value()}
    elif is_object(value):
        names = [field.name for field in dataclasses.fields(value)]
        more = {name: getattr(value, name) for name in names if hasattr(value, name)}
    else:
        return None
    kind: type = type(value)
    held: dict[str, Any] = getattr(value, "__dict__", {}) | more
    for name in _caches(kind):
        held.pop(name, None)
    return held


@lru_cache(maxsize=4096)
def _caches(kind: type) -> list[str]:
    members = (pair for base in kind.__mro__ for pair in vars(base).items())
    return [name for name, member in members if isinstance(member, cached_property)]


def _model_fields(kind: type) -> dict[str, Any]:
    """Empty unless it is a model. Pydantic is slow to tell both."""
    return dict(kind.model_fields) if issubclass(kind, BaseModel) else {}


model_fields: Callable[[type], dict[str, Any]] = lru_cache(maxsize=4096)(_model_fields)


def with_parts(value: Any, new: dict[str, Any]) -> Any:
    """A copy in which these parts are replaced."""
    if isinstance(value, tuple):
        items = [new.get(str(place), inner) for place, inner in enumerate(value)]
        return tuple.__new__(type(value), items)
    value = copy.copy(value)
    if isinstance(value, dict):
        keys = dict(zip(parts(value) or (), value, strict=True))
        for name, inner in new.items():
            value[keys[name]] = inner
    elif isinstance(value, list | deque):
        for name, inner in new.items():
            value[int(name)] = inner
    else:
        for name, inner in new.items():
            put(value, name, inner)
        if isinstance(value, BaseModel):  # a field that was lacking goes to its proper place
            held = vars(value)
            ordered = {name: held[name] for name in model_fields(type(value)) if name in held}
            object.__setattr__(value, "__dict__", ordered | held)
    return value


def put(value: Any, name: str, inner: Any) -> None:
    """Set an attribute without the object's own code having a say."""
    if name not in model_fields(type(value)) and isinstance(value, BaseModel):
        if name in value.__private_attributes__ and value.__pydantic_private__ is not None:
            value.__pydantic_private__[name] = inner
        elif value.__pydantic_extra__ is not None:
            value.__pydantic_extra__[name] = inner
        else:
            value.__dict__[name] = inner
    else:
        object.__setattr__(value, name, inner)


def blank(kind: type[Any]) -> Any:
    """An instance with no fields yet, for which none of its class's code has run."""
    value = object.__new__(kind)
    if isinstance(value, BaseModel):
        mark_set(value, set())
        if not kind.__pydantic_root_model__:
            is_open = kind.model_config.get("extra") == "allow"
            object.__setattr__(value, "__pydantic_extra__", {} if is_open else None)
            object.__setattr__(value, "__pydantic_private__", None)
        if kind.__private_attributes__:
            object.__setattr__(value, "__pydantic_private__", {})
    return value


def mark_set(model: BaseModel, names: set[str]) -> None:
    object.__setattr__(model, "__pydantic_fields_set__", names)


def zone_of(value: datetime | time) -> Any:
    """All that tells one time zone from another. Any fixed offset counts as a `timezone`."""
    zone: tzinfo | None = value.tzinfo
    if isinstance(zone, ZoneInfo) and zone.key:
        return zone.key
    if zone is None or isinstance(zone, TzInfo):
        return zone and [zone.utcoffset(None)]
    offset = zone.utcoffset(None)
    return zone if offset is None else [offset, zone.tzname(None)]


def same(one: Any, other: Any) -> bool:
    """Whether no ordinary program can tell the two apart."""
    if type(one) is not type(other):
        return False
    if one is other or type(one) in SCALARS:
        return one is other or bool(one == other)
    if (
        type(one) is dict
        and list(one) == list(other)
        and _TEXT.issuperset(map(type, [*one, *other]))
    ):
        return all(map(same, one.values(), other.values()))
    if isinstance(one, float | Decimal):
        return repr(one) == repr(other)
    if isinstance(one, datetime | time):
        first, second = ((v.replace(tzinfo=None), v.fold, zone_of(v)) for v in (one, other))
        return first == second
    if isinstance(one, set | frozenset):
        twins = {item: item for item in other}
        return len(one) == len(other) and all(i in twins and same(i, twins[i]) for i in one)
    ours, theirs = parts(one), parts(other)
    if ours is None or theirs is None:
        if not _has_equality(type(one)) and getattr(one, "__dict__", None):
            return not callable(one) and same(vars(one), vars(other))
        return bool(one == other)
    if isinstance(one, BaseModel) and one.model_fields_set != other.model_fields_set:
        return False
    alike = same_frame(one, other) and ours.keys() == theirs.keys()
    return alike and all(same(inner, theirs[name]) for name, inner in ours.items())


def _has_equality(kind: type) -> bool:
    return any("__eq__" in vars(base) for base in kind.__mro__[:-1])


def same_frame(one: Any, other: Any) -> bool:
    """Whether two containers of one type can differ only in the values that they hold."""
    if not isinstance(one, dict | list | tuple | deque):
        return True
    if any(getattr(one, n, None) != getattr(other, n, None) for n in ("maxlen", "default_factory")):
        return False
    return len(one) == len(other) and (not isinstance(one, dict) or all(map(same, one, other)))
