"""Noticing a last row that is the sum of the others, and so must not run as a command."""

from __future__ import annotations

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import NamedTuple

from semel.tabular.rows import FileRow, text_of

# Of three rows, the last is often the sum of the others by chance, as in 100, 200, 300.
_SURELY_A_TOTAL_AFTER = 3


class Total(NamedTuple):
    line: int
    parameter: str
    is_likely: bool


class Totals:
    def __init__(self) -> None:
        self._sums: dict[str, Decimal] = {}
        self._counts: dict[str, int] = {}
        self._rows: list[FileRow] = []  # the last two
        self._last: Mapping[str, Decimal] = {}

    def add(self, row: FileRow, amounts: Mapping[str, Decimal]) -> None:
        for name, amount in self._last.items():
            if amount:
                self._sums[name] = self._sums.get(name, 0) + amount
                self._counts[name] = self._counts.get(name, 0) + 1
        self._rows, self._last = [*self._rows[-1:], row], amounts

    def total(self) -> Total | None:
        found = [
            Total(self._rows[-1].line, name, self._is_likely(name))
            for name, amount in self._last.items()
            if amount and self._is_the_sum(name, amount)
        ]
        found = [t for t in found if t.is_likely or self._counts[t.parameter] > 1]
        return max(found, key=lambda total: total.is_likely, default=None)

    def _is_the_sum(self, name: str, amount: Decimal) -> bool:
        """A sheet adds up its unrounded values, so each row may be out by half its last digit."""
        if name not in self._sums:
            return False
        decimals = -int(self._sums[name].as_tuple().exponent)
        slack = Decimal(self._counts[name] // 2).scaleb(-decimals) if decimals > 1 else 0
        return abs(self._sums[name] - amount) <= slack

    def _is_likely(self, name: str) -> bool:
        before, last = ([_shape(text_of(cell)) for cell in row.cells] for row in self._rows)
        return self._counts[name] >= _SURELY_A_TOTAL_AFTER or before != last


def _shape(text: str) -> tuple[bool, bool]:
    """A row of totals has an empty cell, or a word where the others have a number or an id."""
    return bool(text), bool(re.search("[0-9]", text))
