"""From a table's row to an entry of a statement."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from semel.core.errors import InvalidInput
from semel.core.spelling import loosely
from semel.kernel import Definition
from semel.statements.model import Entry, Status
from semel.tabular.columns import NumberColumn, Unreadable
from semel.tabular.parameters import Converter, Source, converter_for, number_in_json
from semel.tabular.rows import FileRow, text_of
from semel.tabular.table import Table


class Layout:
    """Which columns hold the reference, the result and each compared argument."""

    def __init__(
        self,
        table: Table,
        row: FileRow,
        references: Sequence[str],
        action: Definition,
        sources: Mapping[str, Source],
        result: str | None,
    ) -> None:
        self.names, self._table, self._line = row.names, table, row.line
        self._references = [self._place_of(column) for column in references]
        self._result = None if result is None else self._place_of(result)
        own = {loosely(name): name for i, name in enumerate(row.names) if i not in self._references}
        by_name = {n: Source(own[loosely(n)]) for n in action.codec.parameters if loosely(n) in own}
        self.sources = {n: s for n, s in {**by_name, **sources}.items() if s.column}
        self._places = {name: self._place_of(s.column) for name, s in self.sources.items()}
        self._converters: dict[str, Converter] = {}
        for name, source in self.sources.items():
            if converter := converter_for(
                name, action.codec.annotations[name], source, table.locale
            ):
                self._converters[name] = converter

    def _place_of(self, column: str) -> int:
        places = [i for i, name in enumerate(self.names) if loosely(name) == loosely(column)]
        if len(places) != 1:
            cause = (
                "several columns are named" if places else f"{self._table.unit} {self._line} has no"
            )
            raise InvalidInput(f"{self._table.name}: {cause} {column!r:.80}")
        return places[0]

    def see(self, row: FileRow) -> None:
        for name, converter in self._converters.items():
            if (cell := row.cells[self._places[name]]) != "":
                converter.column.see(f"{self._table.unit} {row.line}", cell)

    def entry(self, row: FileRow) -> Entry:
        """Above the header, a line counts only if it has a token, and so is no title."""
        texts = (row.cells[place] for place in self._references)
        reference = " ".join(str(t) if row.is_json else text_of(t) for t in texts if t is not None)
        place = f"{self._table.unit} {row.line}"
        try:
            fields = {name: self._field(name, row) for name in self._places}
        except InvalidInput:
            if not row.above_header:
                raise
            fields = {}
        result = None if self._result is None else row.cells[self._result]
        if not row.is_json and result is not None:
            result = text_of(result) or None
        status = Status.IF_KNOWN if row.above_header else Status.BOOKED
        return Entry(place, reference, fields, result, status)

    def _field(self, name: str, row: FileRow) -> Any:
        """An empty amount differs from any: it may stand in a column for the other direction."""
        cell, converter = row.cells[self._places[name]], self._converters.get(name)
        if row.is_json and (converter is None or self.sources[name].factor is None or cell is None):
            return cell
        if cell == "":
            return "" if converter and isinstance(converter.column, NumberColumn) else None
        if converter is None:
            return text_of(cell)
        try:
            value = converter.exact(number_in_json(cell) if row.is_json else cell)
        except Unreadable as error:
            shown = f"{cell if row.is_json else text_of(cell)!r:.60}"
            where = f"{self._table.unit} {row.line}, column {self.sources[name].column} ({shown})"
            raise InvalidInput(f"{self._table.name}, {where}: {error}") from None
        return whole_if_possible(value) if isinstance(value, Decimal) else value


def whole_if_possible(number: Decimal) -> int | Decimal:
    """So that a message says 1250, and not "1250.00"."""
    return int(number) if number == number.to_integral_value() else number
