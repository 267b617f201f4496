"""Which column gives which of an action's parameters, and in what unit."""

from __future__ import annotations

import contextlib
import re
import warnings
from collections.abc import Collection, Iterable
from datetime import date, datetime, time
from decimal import Context, Decimal
from typing import Any, Literal, NamedTuple

from semel.core.errors import InvalidInput
from semel.core.spelling import loosely, suggestion
from semel.tabular.columns import DateColumn, NumberColumn, Unreadable
from semel.tabular.locales import Locale
from semel.tabular.rows import Cell

Form = Literal["int", "float", "decimal", "date", "datetime"]
NUMBERS = ("int", "float", "decimal")
_WRAPPERS = {"nullable", "default", "union", "function-after", "none"}
_FACTOR = re.compile(r"(.+?) ?\* ?(-?[0-9]{1,15}(?:\.[0-9]{1,15})?)")
_MINOR_UNITS = re.compile(r"(?<![a-z])(cents?|pence|pennies|minor)(?![a-z])")
_EXACT = Context(prec=1_000)


def form_of(annotation: Any) -> Form | None:
    """None for any other type, and where the program has its own way to read the text."""
    from pydantic import TypeAdapter

    from semel.core.values import schemas

    with warnings.catch_warnings(action="ignore"):  # about defaults, which are of no use here
        schema: Any = TypeAdapter(annotation).core_schema
    kinds = {node["type"] for node in schemas.nodes(schema)} - _WRAPPERS
    forms: list[tuple[Form, set[str]]] = [
        ("int", {"int"}),
        ("float", {"int", "float"}),
        ("decimal", set(NUMBERS)),
        ("date", {"date"}),
        ("datetime", {"date", "datetime"}),
    ]
    return next((form for form, allowed in forms if kinds and kinds <= allowed), None)


class Source(NamedTuple):
    column: str  # empty if the parameter is to have none
    factor: Decimal | None = None

    def __str__(self) -> str:
        return self.column if self.factor is None else f"{self.column} * {self.factor}"


def sources_of(given: Iterable[str], action: str, parameters: Collection[str]) -> dict[str, Source]:
    """From each `NAME=COLUMN` or `NAME=COLUMN*FACTOR`."""
    by_loose_name = {loosely(name): name for name in parameters}
    found: dict[str, Source] = {}
    for option in given:
        written, equals, column = (part.strip() for part in option.partition("="))
        name = written if written in parameters else by_loose_name.get(loosely(written))
        if not equals:
            raise InvalidInput(f"--column {option!r:.80}: write it as in 'cents=Amount*100'")
        if name is None:
            hint = suggestion(written, parameters)
            raise InvalidInput(f"--column: {action} has no parameter {written!r:.80}{hint}")
        if name in found:
            raise InvalidInput(f"--column: {name} is given twice")
        scaled = _FACTOR.fullmatch(column)
        found[name] = Source(scaled[1], Decimal(scaled[2])) if scaled else Source(column)
        if found[name].factor == 0:
            raise InvalidInput(f"--column: the factor of {name} cannot be 0")
    return found


class Converter:
    """Reads one parameter's cells, if they are numbers or dates, into plain JSON values."""

    def __init__(
        self, name: str, form: Form, factor: Decimal | None, locale: Locale | None
    ) -> None:
        self._name, self._form, self._factor = name, form, factor
        self.column: NumberColumn | DateColumn = (
            NumberColumn(locale, may_be_rounded=form == "float")
            if form in NUMBERS
            else DateColumn(locale)
        )

    def exact(self, cell: Cell) -> Decimal | date:
        if isinstance(self.column, DateColumn):
            return self.column.read(cell)
        number = self.column.read(cell)
        if self._factor is not None:
            return _EXACT.multiply(number, self._factor)
        if self.column.currency and _MINOR_UNITS.search(self._name.lower()):
            raise Unreadable(
                f"the column is in {self.column.currency}, but {self._name} seems to be in a "
                f"smaller unit; give the factor, as in --column '{self._name}=COLUMN*100'"
            )
        return number

    def as_json(self, value: Decimal | date) -> Any:
        if isinstance(value, date):
            if self._form == "date" and isinstance(value, datetime):
                if value.time() != time():
                    raise Unreadable("it has a time of day, and only a date is wanted")
                value = value.date()
            return value.isoformat()
        if self._form == "decimal":
            return format(value, "f")
        if value == value.to_integral_value() and (
            self._form == "int" or not value.as_tuple().exponent
        ):
            return int(value)
        if self._form == "int":
            scaled = "" if self._factor is None else f" when multiplied by {self._factor}"
            raise Unreadable(f"it is not a whole number{scaled}")
        if abs(value) > 10**308:
            raise Unreadable("it is too large a number")
        return float(value)


def number_in_json(value: Any) -> Decimal:
    """It may come as text, where a float would lose digits."""
    with contextlib.suppress(ArithmeticError):
        if (number := Decimal(str(value))).is_finite() and abs(number.adjusted()) < 1_000:
            return number
    raise Unreadable("it is not a number")


def converter_for(
    name: str, annotation: Any, source: Source, locale: Locale | None
) -> Converter | None:
    form = form_of(annotation)
    if source.factor is not None and form not in NUMBERS:
        raise InvalidInput(f"--column: {name} is not a plain number, so it can have no factor")
    return form and Converter(name, form, source.factor, locale)
