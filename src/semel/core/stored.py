"""Reading a JSON column into its dataclass, even if it was damaged or written by other code."""

import json
from collections.abc import Mapping
from dataclasses import fields
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")


def read_fields(
    kind: type[T], text: str, renamed: Mapping[str, str] | None = None
) -> tuple[T, str | None]:
    """As much as can be read, and what is wrong with the rest, if anything."""
    try:
        stated = json.loads(text)
    except (ValueError, RecursionError):
        stated = None
    if not isinstance(stated, dict):
        return kind(), "it holds text that is no JSON object"
    if renamed:
        stated = {renamed.get(name, name): value for name, value in stated.items()}
    allowed = _types(kind)  # type: ignore[arg-type]
    known = {n: v for n, v in stated.items() if isinstance(v, allowed.get(n, ()))}
    if len(known) == len(stated):
        return kind(**known), None
    return kind(**known), f"the field {min(stated.keys() - known.keys())!r:.80} is not understood"


@cache
def _types(kind: Any) -> dict[str, Any]:
    """The type of each field, going by its default."""
    blank = kind()
    loose = {type(None): object, float: int | float}
    defaults = {field.name: type(getattr(blank, field.name)) for field in fields(kind)}
    return {name: loose.get(default, default) for name, default in defaults.items()}
