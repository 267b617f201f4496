"""Whether a repeat is the same work: what either caller set, at every depth, by type and value."""

from __future__ import annotations

import dataclasses
import enum
import json
from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from semel.core.payload import digest
from semel.core.values.parts import SCALARS, model_fields, parts

# A pruned command keeps a digest of each unset field, up to this many in one argument.
_UNSET_DIGESTS = 32
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ABSENT = ["absent"]


class Compared:
    """One argument, reduced to what counts.

    `exceptions` are the places where `model_fields_set` misleads: a default that was changed in
    place counts as set, and a field that was left out of a dict does not.
    """

    def __init__(self, value: Any, exceptions: Collection[str] = ()) -> None:
        self._value = value
        self._exceptions = set(exceptions)
        self.unset: dict[str, Any] = {}
        self.whole = self._form(value, "", (), self.unset)

    def without(self, places: Collection[str]) -> Any:
        return self._form(self._value, "", places, {}) if places else self.whole

    def matches(self, other: Compared) -> bool:
        neither = self.unset.keys() & other.unset.keys()
        return digest(self.without(neither)) == digest(other.without(neither))

    def digests(self) -> list[Any]:
        """What `matches_digests` needs once the value is gone."""
        if len(self.unset) > _UNSET_DIGESTS:
            return [digest(self.without(self.unset)), None, digest(self.whole)]
        each = {place: digest(form) for place, form in self.unset.items()}
        return [digest(self.without(self.unset)), each]

    def matches_digests(self, chosen: str, each: dict[str, str] | None, whole: str = "") -> bool:
        if each is None:
            return digest(self.whole) == whole or digest(self.without(self.unset)) == chosen
        dropped: dict[str, Any] = {}
        rest = self._form(self._value, "", each, dropped)
        if any(digest(dropped.get(p, _ABSENT)) != each[p] for p in self._set_among(each, dropped)):
            return False
        # A field that a deploy has added since is unset here, and was not there before.
        return chosen in (digest(rest), digest(self.without({*each, *self.unset})))

    def _set_among(self, places: Collection[str], present: Collection[str]) -> list[str]:
        return [place for place in places if place in present and place not in self.unset]

    def _form(self, value: Any, place: str, drop: Collection[str], unset: dict[str, Any]) -> Any:
        if type(value) in SCALARS:
            return value
        held = parts(value)
        if held is None:
            if isinstance(value, set | frozenset):
                forms = [Compared(item) for item in value]
                return ["set", sorted((f.without(f.unset) for f in forms), key=digest)]
            return [type(value).__name__, _leaf(value)]
        forms_by_name = {}
        for name, inner in held.items():
            here, label = f"{place}/{_escaped(name)}", str(name)
            if name.startswith("_") and _is_made_up(value, name):
                continue
            is_unset = _is_unset(value, name) != (here in self._exceptions)
            form = self._form(inner, here, drop, {} if is_unset and not drop else unset)
            if is_unset or here in drop:
                unset[here] = form
            if here not in drop:
                forms_by_name[label] = form
        if isinstance(value, dict) and not all(type(key) is str for key in value):
            keys = (digest(Compared(key).whole) for key in value)
            forms_by_name = dict(zip(keys, forms_by_name.values(), strict=False))
        return [type(value).__name__, forms_by_name]


def _is_made_up(holder: Any, name: str) -> bool:
    private = holder.__private_attributes__.get(name) if isinstance(holder, BaseModel) else None
    return private is not None and private.default_factory is not None


def _escaped(name: str) -> str:
    return name.replace("~", "~0").replace("/", "~1")


def _is_unset(holder: Any, name: str) -> bool:
    return name in model_fields(type(holder)) and name not in holder.__pydantic_fields_set__


def _leaf(value: Any) -> Any:
    if isinstance(value, enum.Enum):
        return Compared(value.value).without(())
    if isinstance(value, float):
        return repr(value + 0.0)
    if isinstance(value, Decimal) and value.is_finite():  # 1.0 and 1.00 are one amount
        sign, digits, exponent = value.as_tuple()
        figures = "".join(map(str, digits)).rstrip("0")
        return [sign, figures, int(exponent) + len(digits) - len(figures)] if figures else 0
    if isinstance(value, datetime) and value.utcoffset() is not None:  # one moment, in any zone
        return (value - _EPOCH) // timedelta(microseconds=1)
    return to_jsonable_python(value, bytes_mode="base64", fallback=_unknown)


def _unknown(value: Any) -> Any:
    slots = [name for base in type(value).__mro__ for name in vars(base).get("__slots__", ())]
    held = {name: getattr(value, name, None) for name in slots if not name.startswith("__")}
    held |= getattr(value, "__dict__", {})
    return json.dumps(Compared(held).without(()), sort_keys=True) if held else repr(value)


def exceptions(value: Any, raw: Any, place: str = "") -> Iterator[str]:
    """See `Compared`. `raw` is what the value was validated from."""
    if (held := parts(value)) is None:
        return
    given = (parts(raw) or {}) if isinstance(raw, dict | list | tuple) else {}
    # A key that names no field may be an alias, so then nothing is known to be left out.
    by_name = isinstance(raw, Mapping) and raw.keys() <= held.keys()
    for name, inner in held.items():
        here = f"{place}/{_escaped(name)}"
        if _is_unset(value, name):
            if _is_no_default(model_fields(type(value))[name], inner):
                yield here
        elif by_name and name not in raw and _has_default(value, name):
            yield here
        if type(inner) not in SCALARS:
            yield from exceptions(inner, given.get(name), here)


def _has_default(holder: Any, name: str) -> bool:
    if dataclasses.is_dataclass(holder):
        return any(field.name == name for field in dataclasses.fields(holder))
    return type(holder) is dict  # a TypedDict, whose default pydantic has filled


def _is_no_default(field: Any, value: Any) -> bool:
    if field.default_factory is None and field.default is not value:
        return field.is_required() or not Compared(field.default).matches(
            Compared(value, list(exceptions(value, None)))
        )
    is_mutable = isinstance(value, set | bytearray) or parts(value) is not None
    if field.default_factory is None or not is_mutable:
        return False
    try:
        one, other = (Compared(field.get_default(call_default_factory=True)) for _ in range(2))
    except (TypeError, ValueError):  # its factory takes the other fields, so it follows from them
        return True
    mine = Compared(value, list(exceptions(value, None)))
    return one.matches(other) and not one.matches(mine)
