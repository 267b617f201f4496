"""Comparing a line's fields with a command's arguments.

The target was sent what the handler received, so no validator is run on a field.
"""

from __future__ import annotations

import contextlib
import enum
import json
import unicodedata
from collections.abc import Mapping
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from semel.core.codec import Codec
from semel.core.payload import plain
from semel.core.record import Record

# A spreadsheet curls quotation marks and lengthens hyphens.
_STRAIGHT = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")


def as_json(value: Any) -> Any:
    if value is None or type(value) in (str, int, bool):
        return value
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(_unwrapped(value), bytes_mode="base64", inf_nan_mode="strings")


def _unwrapped(value: Any) -> Any:
    value = value.get_secret_value() if hasattr(value, "get_secret_value") else value
    return value.value if isinstance(value, enum.Enum) else value


def differences(codec: Codec, record: Record, fields: Mapping[str, Any]) -> list[str]:
    """A sentence for each. The fields are JSON values. A pruned command has nothing to compare."""
    if not fields or record.args is None:
        return []
    try:
        arguments = codec.arguments.load(record.args)
    except ValueError:  # the signature has changed since
        arguments = plain(record.args)
    return [
        _difference(name, given, arguments.get(name), record)
        for name, given in fields.items()
        if not _agree(_unwrapped(arguments.get(name)), given)
    ]


def _difference(name: str, given: Any, argument: Any, record: Record) -> str:
    if any(path[:1] == [name] for path in record.facts.secret_args):
        return f"{name} differs"
    theirs, ours = (json.dumps(v, ensure_ascii=False)[:200] for v in (given, as_json(argument)))
    return f"{name} is {theirs} on the statement, and {ours} in the ledger"


def _agree(argument: Any, given: Any) -> bool:
    if isinstance(argument, bool) or isinstance(given, bool):
        return argument is given
    with contextlib.suppress(ArithmeticError, ValueError, TypeError):
        if isinstance(argument, int | float | Decimal):
            return Decimal(str(argument)) == Decimal(str(given))
        if isinstance(argument, datetime):
            return argument == datetime.fromisoformat(given)
        if isinstance(argument, date):
            return argument == datetime.fromisoformat(given).date()
    ours = as_json(argument)
    if isinstance(ours, str) and isinstance(given, str | int):
        return _squashed(ours) == _squashed(str(given))
    return bool(ours == given)


def _squashed(text: str) -> str:
    """Banks write names in capitals, and account numbers in groups."""
    plain_text = unicodedata.normalize("NFKC", text).translate(_STRAIGHT)
    return "".join(plain_text.split()).casefold()
