"""Adds up the numbers among many commands' arguments, for whoever decides them together."""

from __future__ import annotations

import decimal
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any, NamedTuple

from semel.web.console.fields import Json, resolved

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
    left_out: int  # values that are not numbers


class _Leaf(NamedTuple):
    name: str
    currency: str
    amount: Decimal | None  # None if it does not read as a number
    is_declared: bool  # its type is a number; digits in text may be an account's number


def totals_of(commands: Iterable[tuple[str, Json, Any]]) -> list[Total]:
    """Each command is its action, the schema of its arguments, and their values.

    An argument that is a number in one of them is added up in all, so no total is too small.
    """
    found: dict[tuple[str, str, str], list[Decimal | None]] = defaultdict(list)
    numbers = set()
    for action, schema, args in commands:
        for leaf in _leaves(args, [schema], schema.get("$defs", {}), "", ""):
            found[action, leaf.name, leaf.currency].append(leaf.amount)
            if leaf.is_declared and not _NAMES_AN_ID.search(leaf.name):
                numbers.add((action, leaf.name))
    totals = []
    with decimal.localcontext(prec=_DIGITS):
        for what, values in found.items():
            amounts = [amount for amount in values if amount is not None]
            left_out = len(values) - len(amounts)
            if what[:2] in numbers and (any(amounts) or left_out):
                largest = max(amounts, key=abs, default=Decimal())
                totals.append(
                    Total(*what, f"{sum(amounts, Decimal()):,f}", f"{largest:,f}", left_out)
                )
    return totals


def _kinds(schemas: Iterable[Any], definitions: Json) -> list[Json]:
    """These schemas, and the members of those that are unions."""
    whole = [resolved(each, definitions) for each in schemas if isinstance(each, dict)]
    members = [kind for each in whole for kind in (*each.get("anyOf", ()), *each.get("oneOf", ()))]
    return whole + [resolved(kind, definitions) for kind in members]


def _leaves(
    value: Any, schemas: list[Any], definitions: Json, name: str, currency: str
) -> Iterator[_Leaf]:
    """An amount is in the currency that is named nearest to it, so that two are never mixed."""
    kinds = _kinds(schemas, definitions)
    if isinstance(value, dict):
        named = [str(inner) for key, inner in value.items() if _NAMES_A_CURRENCY.search(key)]
        for key, inner in value.items():
            fit = [k.get("properties", {}).get(key) or k.get("additionalProperties") for k in kinds]
            place = f"{name}.{key}" if name else key
            yield from _leaves(inner, fit, definitions, place, " ".join(named) or currency)
    elif isinstance(value, list):
        for n, item in enumerate(value):
            fit = [k.get("items") or next(iter(k.get("prefixItems", [])[n:]), None) for k in kinds]
            yield from _leaves(item, fit, definitions, name, currency)
    elif value is not None:
        is_number = type(value) in (int, float) or _DECIMAL.fullmatch(str(value))
        amount = Decimal(str(value)) if is_number else None
        is_declared = type(value) in (int, float) or any(k.get("type") == "number" for k in kinds)
        yield _Leaf(
            name,
            currency,
            amount if amount is not None and amount.is_finite() else None,
            is_declared,
        )
