"""A value written as JSON together with its type, for where its annotation does not tell it.

Only data is rebuilt: the types below, and enums, models, dataclasses and named tuples that the
program has already loaded. Nothing is imported, and no constructor of the program's is called.
"""

from __future__ import annotations

import base64
import dataclasses
import enum
import ipaddress
import json
import math
import pathlib
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import pydantic.networks
from pydantic import BaseModel
from pydantic_core import TzInfo

from semel.core.explaining import Unkeepable
from semel.core.values.parts import (
    SCALARS,
    blank,
    is_object,
    is_secret,
    mark_set,
    parts,
    put,
    zone_of,
)


def _by_name(*kinds: Any) -> dict[str, Any]:
    return {kind.__name__: kind for kind in kinds}


_FROM_TEXT = _by_name(
    *(float, complex, Decimal, Fraction, UUID, ZoneInfo),
    *(pathlib.PosixPath, pathlib.WindowsPath, pathlib.PurePosixPath, pathlib.PureWindowsPath),
    *(ipaddress.IPv4Address, ipaddress.IPv6Address, ipaddress.IPv4Network, ipaddress.IPv6Network),
)
_FROM_TEXT |= {
    name: kind
    for name, kind in vars(pydantic.networks).items()
    if isinstance(kind, type) and name.endswith(("Url", "Dsn"))
}
_BYTES = _by_name(bytes, bytearray)
_CLOCKS = _by_name(datetime, time)
_COLLECTIONS = _by_name(tuple, set, frozenset)
_MAPPINGS = _by_name(dict, OrderedDict, Counter, defaultdict)
_FACTORIES = {"": None} | _by_name(list, set, dict, int, float, str, Decimal)


class Classes:
    """Finds a class by name. Those of the annotation come first, wherever they have moved."""

    def __init__(self, declared: Iterable[type]) -> None:
        self._declared = list(declared)

    def _family(self) -> Iterator[type]:
        family = list(self._declared)
        for kind in family:
            yield kind
            family += type.__subclasses__(kind)

    def find(self, module: str, name: str) -> Any:
        namesakes = [kind for kind in self._family() if kind.__qualname__ == name]
        found: Any = sys.modules.get(module)
        for step in name.split("."):
            found = getattr(found, "__dict__", {}).get(step)
        for kind in (*(k for k in namesakes if k.__module__ == module), found, *namesakes):
            if isinstance(kind, type):
                return kind
        raise Unkeepable(f"the class {name} cannot be found by its name")


def written_zone(value: datetime | time) -> list[Any]:
    zone = zone_of(value)
    if isinstance(zone, list):
        zone = [zone[0].total_seconds(), *zone[1:]]
    elif not isinstance(zone, str | None):
        raise Unkeepable(f"its time zone is a {type(zone).__name__}; use zoneinfo.ZoneInfo")
    return [zone, value.fold]


def in_zone(value: Any, written: list[Any]) -> Any:
    """The same reading of the clock, in that zone."""
    zone, fold = written
    if isinstance(zone, str):
        zone = ZoneInfo(zone)
    elif zone is not None and len(zone) == 1:
        zone = TzInfo(int(zone[0]))
    elif zone is not None:
        unnamed = timezone(offset := timedelta(seconds=zone[0])) if zone[0] else UTC
        named = zone[1] not in (None, unnamed.tzname(None))
        zone = timezone(offset if zone[0] else timedelta(), zone[1]) if named else unnamed
    return value.replace(tzinfo=zone, fold=fold)


def write(value: Any) -> Any:
    kind, name = type(value), type(value).__name__
    if kind in SCALARS or (kind is float and math.isfinite(value)):
        return value
    if kind is list:
        return [write(item) for item in value]
    if _FROM_TEXT.get(name) is kind:
        return {name: str(value)}
    if _BYTES.get(name) is kind:
        return {name: base64.b64encode(value).decode()}
    if _CLOCKS.get(name) is kind:
        return {name: [value.replace(tzinfo=None).isoformat(), written_zone(value)]}
    if kind is date:
        return {name: value.isoformat()}
    if kind is timedelta:
        return {name: [value.days, value.seconds, value.microseconds]}
    if kind is deque:
        return {name: [write(list(value)), value.maxlen]}
    if _COLLECTIONS.get(name) is kind:
        items = write(list(value))
        return {name: items if kind is tuple else sorted(items, key=json.dumps)}
    if _MAPPINGS.get(name) is kind:
        factory = getattr(getattr(value, "default_factory", None), "__name__", "")
        return {name: [[write(list(pair)) for pair in value.items()], factory]}
    where = [kind.__module__, kind.__qualname__]
    if isinstance(value, enum.Enum):
        return {"enum": [*where, write(value.value)]}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return {"row": [*where, write(list(value))]}
    if is_object(value) or is_secret(value):
        held = {name: write(inner) for name, inner in (parts(value) or {}).items()}
        return {"object": [*where, held, sorted(getattr(value, "model_fields_set", ()))]}
    raise Unkeepable(f"a value of the type {name} cannot be read back from JSON")


def read(written: Any, classes: Classes) -> Any:
    if isinstance(written, list):
        return [read(item, classes) for item in written]
    if not isinstance(written, dict):
        return written
    ((name, body),) = written.items()
    if name in _FROM_TEXT:
        return _FROM_TEXT[name](body)
    if name in _BYTES:
        return _BYTES[name](base64.b64decode(body))
    if name in _CLOCKS:
        return in_zone(_CLOCKS[name].fromisoformat(body[0]), body[1])
    if name == "date":
        return date.fromisoformat(body)
    if name == "timedelta":
        return timedelta(*body)
    if name == "deque":
        return deque(read(body[0], classes), body[1])
    if name in _COLLECTIONS:
        return _COLLECTIONS[name](read(body, classes))
    if name in _MAPPINGS:
        held = dict(read(body[0], classes))
        if name == "defaultdict":
            return defaultdict(_FACTORIES.get(body[1]), held)
        return _MAPPINGS[name](held)
    return _instance(name, classes.find(*body[:2]), body[2:], classes)


def _instance(name: str, kind: Any, body: list[Any], classes: Classes) -> Any:
    if name == "enum" and issubclass(kind, enum.Enum):
        return kind(read(body[0], classes))
    if name == "row" and issubclass(kind, tuple):
        return tuple.__new__(kind, read(body[0], classes))
    is_model = issubclass(kind, BaseModel)
    if not (is_model or dataclasses.is_dataclass(kind) or hasattr(kind, "get_secret_value")):
        raise Unkeepable(f"{kind.__name__} is neither a model nor a dataclass")
    value = blank(kind)
    for field, inner in body[0].items():
        put(value, field, read(inner, classes))
    if is_model:
        mark_set(value, set(body[1]))
        for field, about in kind.model_fields.items():  # those that a deploy has added since
            if field not in body[0] and not about.is_required():
                put(value, field, about.get_default(call_default_factory=True))
    return value
