"""What JSON loses of a value: the difference between what reads back and what was given.

A patch is a JSON object. `in` holds the patches of the value's parts, `set` the fields of a model
that are set, and `zone` a time zone. `is` replaces the value, if it has the type named in `was`.
"""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime, time
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from semel.core.explaining import Unkeepable
from semel.core.values import literals
from semel.core.values.literals import Classes
from semel.core.values.parts import (
    SCALARS,
    is_object,
    mark_set,
    parts,
    same,
    same_frame,
    with_parts,
)

Patch = dict[str, Any]
Path = tuple[tuple[type, str], ...]  # each step is the type of a value and the name of a part
_ABSENT = object()


class Difference:
    """`forgives` says whether the value at a path may come back as it reads from JSON."""

    reveals = False  # it holds something that the JSON does not, so no viewer may be sent it

    def __init__(self, classes: Classes, forgives: Callable[[Path, Any, Any], bool]) -> None:
        self._classes = classes
        self._forgives = forgives
        self.path: Path = ()  # where it gave up

    def between(self, read: Any, given: Any, path: Path = ()) -> Patch:
        if type(read) is type(given):
            if type(read) in SCALARS and read == given:
                return {}
            ours, theirs = parts(read), parts(given)
            if ours is not None and theirs is not None:
                if same_frame(read, given) and ours.keys() <= theirs.keys():
                    return self._within(read, given, ours, theirs, path)
            elif same(read, given):
                return {}
        self.path = path
        if type(read) is type(given) and isinstance(given, datetime | time):
            if read.replace(tzinfo=None) == given.replace(tzinfo=None):
                return {"zone": literals.written_zone(given)}
        if read is not _ABSENT and self._forgives(path, read, given):
            return {}
        written = literals.write(given)
        if not same(literals.read(written, self._classes), given):
            raise Unkeepable(f"this {type(given).__name__} would not come back from JSON unchanged")
        self.reveals = self.reveals or read is _ABSENT or _content(read) != _content(given)
        return {"is": written, "was": _kind(read)}

    def _within(
        self, read: Any, given: Any, ours: dict[str, Any], theirs: dict[str, Any], path: Path
    ) -> Patch:
        inner = {
            name: found
            for name, part in theirs.items()
            if (found := self.between(ours.get(name, _ABSENT), part, (*path, (type(given), name))))
        }
        patch: Patch = {"in": inner} if inner else {}
        if isinstance(given, BaseModel) and read.model_fields_set != given.model_fields_set:
            patch["set"] = sorted(given.model_fields_set)
        return patch


def _kind(value: Any) -> str | None:
    """An object's class is left out, because a deploy may rename it."""
    return None if value is _ABSENT else "object" if is_object(value) else type(value).__name__


def _content(value: Any) -> Any:
    """All the data in it, whatever its serializers would leave out."""
    if (held := parts(value)) is not None:
        keys = list(map(_content, value)) if isinstance(value, dict) else None
        return [keys, {name: _content(inner) for name, inner in held.items()}]
    if isinstance(value, set | frozenset):
        return sorted((_content(item) for item in value), key=repr)
    return to_jsonable_python(value, bytes_mode="base64", fallback=id)


def applied(value: Any, patch: Patch, classes: Classes) -> Any:
    """What no longer fits, because the annotation has changed since, is passed over."""
    if "is" in patch:
        return literals.read(patch["is"], classes) if patch["was"] == _kind(value) else value
    if "zone" in patch and isinstance(value, datetime | time):
        return literals.in_zone(value, patch["zone"])
    if (held := parts(value)) is None:
        return value
    changed = {
        name: part
        for name, inner in patch.get("in", {}).items()
        if name in held or (is_object(value) and "is" in inner)
        if (part := applied(held.get(name, _ABSENT), inner, classes)) is not _ABSENT
    }
    value = with_parts(value, changed)
    if "set" in patch and isinstance(value, BaseModel):
        mark_set(value, {name for name in patch["set"] if name in held or name in changed})
    return value


def require_harmless(value: Any, patch: Patch) -> None:
    """A patch from outside may name a time zone and unset a field. It must change no value."""
    if "zone" in patch and isinstance(value, datetime | time) and len(patch) == 1:
        if literals.in_zone(value, patch["zone"]).utcoffset() != value.utcoffset():
            raise ValueError("the zone has another offset")
    elif patch.keys() - {"in", "set"}:
        raise ValueError("it replaces a value")
    elif "set" in patch and not value.model_fields_set.issuperset(patch["set"]):
        raise ValueError("it sets a field")
    held = parts(value) or {}
    for name, inner in patch.get("in", {}).items():
        require_harmless(held[name], inner)


def without_fixed_offsets(patch: Patch) -> Patch:
    """JSON tells a fixed offset well enough, so most requests need no patch."""
    if isinstance(patch.get("zone", [None])[0], list):
        return {}
    inner = {n: p for n, held in patch.get("in", {}).items() if (p := without_fixed_offsets(held))}
    return {name: held for name, held in (patch | {"in": inner}).items() if name != "in" or held}


def replaced(patch: Patch) -> set[str]:
    """The parts in which, at any depth, it replaces a value."""
    return {name for name, inner in patch.get("in", {}).items() if "is" in inner or replaced(inner)}
