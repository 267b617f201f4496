"""Adds up the numbers among many commands' arguments, for whoever decides them together."""

from __future__ import annotations

import decimal
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any, NamedTuple

from semel.web.console.fields import Json, is_decimal, resolved

_NAMES_AN_ID = re.compile(r"(^|[._])(id|ID)s?$|[a-z]Ids?$")
_NAMES_A_CURRENCY = re.compile(r"currency|^ccy$", re.IGNORECASE)
_DECIMAL = re.compile(r"-?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]{1,2})?")
_DIGITS = 1_000  # of a sum; the default of 28 would round it


class Total(NamedTuple):
    action: str
    argument: str
    currency: str
    sum: str
    largest: str


def totals_of(commands: Iterable[tuple[str, Json, Any]]) -> list[Total]:
    """Each command is its action, the schema of its arguments, and their values."""
    found: dict[tuple[str, str, str], list[Decimal]] = defaultdict(list)
    for action, schema, args in commands:
        for name, currency, amount in _amounts(args, schema, schema.get("$defs", {}), "", ""):
            if not _NAMES_AN_ID.search(name):
                found[action, name, currency].append(amount)
    with decimal.localcontext(prec=_DIGITS):
        return [
            Total(*what, f"{sum(amounts):,f}", f"{max(amounts, key=abs):,f}")
            for what, amounts in found.items()
            if any(amounts)
        ]


def _amounts(
    value: Any, schema: Any, definitions: Json, name: str, currency: str
) -> Iterator[tuple[str, str, Decimal]]:
    """An amount is in the currency that is named nearest to it, so that two are never mixed."""
    schema = resolved(schema, definitions) if isinstance(schema, dict) else {}
    if isinstance(value, dict):
        named = [str(inner) for key, inner in value.items() if _NAMES_A_CURRENCY.search(key)]
        for key, inner in value.items():
            of_inner = schema.get("properties", {}).get(key) or schema.get("additionalProperties")
            place = f"{name}.{key}" if name else key
            yield from _amounts(inner, of_inner, definitions, place, " ".join(named) or currency)
    elif isinstance(value, list):
        for item in value:
            yield from _amounts(item, schema.get("items"), definitions, name, currency)
    elif type(value) in (int, float) or (is_decimal(schema) and _DECIMAL.fullmatch(str(value))):
        if (amount := Decimal(str(value))).is_finite():
            yield name, currency, amount
