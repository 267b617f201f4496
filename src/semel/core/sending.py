"""Values that a client sends without knowing their annotation. The server validates them again."""

from __future__ import annotations

import json
from functools import lru_cache
from typing import Any

from semel.core.codec import shape_of
from semel.core.errors import InvalidInput
from semel.core.record import JsonPath
from semel.core.values.parts import is_object, parts
from semel.core.values.shape import Shape, Unkept


def require_stable(value: Any, what: str, path: JsonPath) -> None:
    """Refuse a model whose validators would convert it a second time, as by adding a fee."""
    if not is_object(value):
        for name, inner in (parts(value) or {}).items():
            require_stable(inner, what, [*path, name])
    elif (shape := _shape_with_code(value.__class__)) is not None:
        try:
            text = shape.dump(value)[0]
            again = shape.dump(shape.validate_json(text, json.loads(text)))[0]
        except Exception:  # a validator may raise anything, and the server will say so
            return
        if json.loads(again) != json.loads(text):
            cause = "the server would validate it into another value; pass what it is made from"
            raise Unkept(what, path, cause)


@lru_cache(maxsize=256)
def _shape_with_code(kind: type) -> Shape | None:
    try:
        shape = shape_of(kind, kind.__name__)
    except InvalidInput:  # then it is no action's annotation either
        return None
    return shape if shape.runs_code else None
