"""Deciding how a whole column writes its numbers or its dates.

`1.200` and `01/02/2026` each have two meanings. Another cell of the column, such as `12.50` or
`30/06/2026`, may leave only one. So every cell is seen before any is read.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from datetime import date
from decimal import Decimal
from typing import Generic, TypeVar

from semel.tabular import dates, numbers
from semel.tabular.locales import Locale
from semel.tabular.rows import Cell, text_of

T = TypeVar("T")


class Unreadable(Exception):
    """Its text is a clause about the cell, such as "it is not a number", and never quotes it."""


class Column(ABC, Generic[T]):
    def __init__(self, conventions: Iterable[str], locale: Locale | None, own: str | None) -> None:
        """`own` is the locale's convention."""
        self._possible = set(conventions)
        self._narrowed_at: str | None = None
        self._locale = locale
        self._own = own

    @abstractmethod
    def _readings(self, cell: Cell) -> Mapping[str, T]:
        """Raises `Unreadable` if there is none."""

    def see(self, place: str, cell: Cell) -> None:
        try:
            left = self._possible.intersection(self._readings(cell))
        except Unreadable:
            return
        if left and left != self._possible:
            self._possible, self._narrowed_at = left, place

    def read(self, cell: Cell) -> T:
        readings = self._readings(cell)
        values = [value for convention, value in readings.items() if convention in self._possible]
        if not values:
            raise Unreadable(f"it is written another way than {self._narrowed_at}; use one way")
        if self._locale and self._own is not None and self._own in readings:
            own = readings[self._own]
            if own not in values:
                raise Unreadable(
                    f"{self._locale.name} reads it one way, and {self._narrowed_at} is written "
                    "another; correct the file or --locale"
                )
            return own
        if values.count(values[0]) < len(values):
            raise Unreadable(self._two_meanings())
        return values[0]

    @abstractmethod
    def _two_meanings(self) -> str: ...


class NumberColumn(Column[Decimal]):
    def __init__(self, locale: Locale | None, *, may_be_rounded: bool = False) -> None:
        """A float `may_be_rounded`, so that a large exponent is no sign of lost digits."""
        super().__init__((numbers.POINT, numbers.COMMA), locale, locale and locale.decimal_mark)
        self._may_be_rounded = may_be_rounded
        self.currency: str | None = None
        self._currency_at = self._place = ""

    def see(self, place: str, cell: Cell) -> None:
        self._place = place
        super().see(place, cell)

    def _readings(self, cell: Cell) -> Mapping[str, Decimal]:
        if isinstance(cell, Decimal):
            return {numbers.POINT: cell, numbers.COMMA: cell}
        if isinstance(cell, date):
            raise Unreadable("it is a date, not a number")
        values, currency = numbers.readings(cell)
        if not values:
            raise Unreadable("it is not a number")
        if not self._may_be_rounded and not cell.isdigit() and numbers.has_lost_digits(cell):
            raise Unreadable(SHORTENED)
        if currency is not None and self.currency is None:
            self.currency, self._currency_at = currency, self._place
        if currency not in (None, self.currency):
            raise Unreadable(
                f"it is in {currency}, and {self._currency_at} is in {self.currency}; "
                "make a file for each currency"
            )
        return values

    def _two_meanings(self) -> str:
        return (
            "its mark may set off thousands or decimals, and no other cell tells which; "
            "say so with --locale, such as en_US or de_DE"
        )


SHORTENED = "a spreadsheet has shortened this number; format the column as text and export again"


class DateColumn(Column[date]):
    def __init__(self, locale: Locale | None) -> None:
        super().__init__(dates.ORDERS, locale, locale and locale.date_order)
        self._months = locale.months if locale else dates.ENGLISH_MONTHS

    def _readings(self, cell: Cell) -> Mapping[str, date]:
        if isinstance(cell, date):
            return dict.fromkeys(dates.ORDERS, cell)
        text = text_of(cell)
        if found := dates.readings(text, self._months):
            return found
        if text.replace(".", "", 1).isdigit():
            raise Unreadable("it is a number; format the column as dates, and save the file again")
        hint = "; for a month's name in another language, add --locale" * (
            not self._locale and any(map(str.isalpha, text))
        )
        raise Unreadable(f"it is not a date, such as 2026-04-30{hint}")

    def _two_meanings(self) -> str:
        return (
            "it may be either of two dates, and no other cell tells which; "
            "say so with --locale, such as en_US or en_GB"
        )
