"""`${event.item}` and its kin. They only look values up: nothing is evaluated."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from semel.core.errors import InvalidInput
from semel.core.limits import PAYLOAD_BYTES
from semel.core.values.parts import is_object, parts

_REFERENCE = re.compile(r"\$\$\{|\$\{([^{}]*)\}")
_ABSENT = object()


def references(value: Any) -> Iterator[list[str]]:
    """The path of each reference, anywhere in a JSON value."""
    if isinstance(value, str):
        found = (match[1] for match in _REFERENCE.finditer(value))
        yield from (path.strip().split(".") for path in found if path is not None)
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from references(inner)


def substituted(value: Any, scope: Mapping[str, Any]) -> Any:
    """Text that is one reference becomes the value, of whatever type. `$${` is a plain `${`."""
    room = PAYLOAD_BYTES

    def look_up(path: str) -> Any:
        nonlocal room
        if (found := _at(scope, path.strip())) is _ABSENT:
            raise InvalidInput(f"${{{path:.200}}} has no value in this run")
        if (room := room - len(json.dumps(found, ensure_ascii=False))) < 0:
            raise InvalidInput(f"its references come to over the limit of {PAYLOAD_BYTES:,} bytes")
        return found

    def as_text(match: re.Match[str]) -> str:
        found = "${" if match[1] is None else look_up(match[1])
        return found if isinstance(found, str) else json.dumps(found, ensure_ascii=False)

    def filled(node: Any) -> Any:
        if isinstance(node, dict):
            return {name: filled(inner) for name, inner in node.items()}
        if isinstance(node, list):
            return [filled(inner) for inner in node]
        if not isinstance(node, str):
            return node
        whole = _REFERENCE.fullmatch(node)
        is_one = whole is not None and whole[1] is not None
        return look_up(node[2:-1]) if is_one else _REFERENCE.sub(as_text, node)

    return filled(value)


def matches(payload: Any, where: Mapping[str, Any]) -> bool:
    return all(_at(payload, path) == wanted for path, wanted in where.items())


def _at(value: Any, path: str) -> Any:
    for step in path.split("."):
        if isinstance(value, list) and re.fullmatch(r"[0-9]{1,9}", step) and int(step) < len(value):
            value = value[int(step)]
        elif isinstance(value, Mapping) and step in value:
            value = value[step]
        else:
            return _ABSENT
    return value


def with_objects(
    written: Mapping[str, Any], filled: Mapping[str, Any], objects: Mapping[str, Any]
) -> dict[str, Any]:
    """The arguments in which a reference names a model or a time, with that object in its place.

    From its JSON, a model would be validated a second time and a time would lose its zone.
    """

    def swapped(node: Any, value: Any) -> Any:
        if isinstance(node, dict):
            return {name: swapped(inner, value[name]) for name, inner in node.items()}
        if isinstance(node, list):
            return list(map(swapped, node, value))
        whole = _REFERENCE.fullmatch(node) if isinstance(node, str) else None
        found: Any = objects
        for step in whole[1].strip().split(".") if whole and whole[1] else ():
            found = (parts(found) or {}).get(step)
        return found if found is not objects and _holds_object(found) else value

    made = swapped(dict(written), filled)
    return {name: value for name, value in made.items() if _holds_object(value)}


def _holds_object(value: Any) -> bool:
    is_one = is_object(value) or isinstance(value, datetime)
    return is_one or any(map(_holds_object, (parts(value) or {}).values()))
