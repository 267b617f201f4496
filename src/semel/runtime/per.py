"""The value by which a limit or a budget with `per=` tells commands apart."""

from decimal import Decimal
from typing import Any

from semel.core.flow import digest_of, spelled


def value_of(argument: Any) -> str:
    if type(argument) is not str:
        from pydantic_core import to_jsonable_python

        argument = to_jsonable_python(_comparable(argument), fallback=repr, bytes_mode="hex")
    return digest_of(spelled(argument))


def _comparable(value: Any) -> Any:
    """Equal values must be spelled alike, and different secrets differently."""
    if hasattr(value, "get_secret_value"):
        return value.get_secret_value()
    if isinstance(value, float | Decimal) and Decimal(value).is_finite():
        return int(value) if value == int(value) else float(value)
    return sorted(map(repr, value)) if isinstance(value, set | frozenset) else value
