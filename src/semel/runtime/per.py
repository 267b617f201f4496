"""The value by which a limit or a budget with `per=` tells commands apart."""

import json
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from semel.core.payload import digest
from semel.core.record import JsonPath

_LONGEST_BYTES = 100


def value_of(values: Mapping[str, Any], argument: str, secrets: Sequence[JsonPath]) -> str:
    """As text, so that 7 and "7" are one seller. A secret or a long value is kept as its digest."""
    value = values[argument]
    if type(value) is not str:
        from pydantic_core import to_jsonable_python

        value = to_jsonable_python(_comparable(value), fallback=repr, bytes_mode="hex")
    text = value if isinstance(value, str) else json.dumps(value, sort_keys=True)
    is_secret = any(path[:1] == [argument] for path in secrets)
    if is_secret or not text.isprintable() or not 0 < len(text.encode()) <= _LONGEST_BYTES:
        return f"#{digest(text)}"
    return text


def _comparable(value: Any) -> Any:
    """Equal values must be spelled alike, and different secrets differently."""
    if hasattr(value, "get_secret_value"):
        return value.get_secret_value()
    if isinstance(value, float | Decimal) and Decimal(value).is_finite():
        return int(value) if value == int(value) else float(value)
    return sorted(map(repr, value)) if isinstance(value, set | frozenset) else value
