"""A file's rows, and the header that names their cells."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from datetime import date, time
from decimal import Decimal
from typing import Any, NamedTuple

from semel.core.errors import InvalidInput
from semel.core.spelling import loosely

LINES_ABOVE_HEADER = 50
MOST_COLUMNS = 16_384  # as in a spreadsheet

# A spreadsheet's numbers and dates have types, and so one meaning.
Cell = str | Decimal | date


class FileRow(NamedTuple):
    """One row as it was written, or why it cannot be read."""

    line: int
    names: tuple[str, ...] = ()
    cells: Sequence[Any] = ()  # each a `Cell`, or any JSON value
    is_json: bool = False
    fault: str | None = None
    above_header: bool = False  # such a line is a title, unless it is also a valid row


class NoHeader(InvalidInput):
    def __init__(self, line: int, names: list[str], missing: list[str]) -> None:
        self.line, self.names, self.missing = line, names, missing


def text_of(cell: Cell) -> str:
    if isinstance(cell, str):
        return cell
    return cell.isoformat() if isinstance(cell, date | time) else format(cell, "f")


def missing_from(names: Iterable[str], needed: Collection[str]) -> list[str]:
    present = set(map(loosely, names))
    return [name for name in needed if loosely(name) not in present]


def nearest(misses: Iterable[NoHeader], line: int, needed: Collection[str]) -> NoHeader:
    """The line that was most likely meant as the header."""
    nothing = NoHeader(line, [], list(needed))
    return min(misses, key=lambda miss: (len(miss.missing), -len(miss.names)), default=nothing)


class Header:
    def __init__(self, names: Sequence[str]) -> None:
        self.names = tuple(name.strip() for name in names)
        self.width = max((index for index, name in enumerate(self.names, 1) if name), default=0)
        self._loose = [loosely(name) for name in self.names[: self.width]]

    def row(self, line: int, cells: Sequence[Cell]) -> FileRow | None:
        """None for an empty row, and for a repeated header, as when files have been joined."""
        if cells.count("") == len(cells) or tuple(cells) == self.names:
            return None
        if self.width > 1 and loosely(text_of(cells[0])) in self._loose:
            if (loose := [loosely(text_of(cell)) for cell in cells[: self.width]]) == self._loose:
                return None
            if sorted(loose) == sorted(self._loose):
                fault = "it is the header again, in another order; split the file"
                return FileRow(line, fault=fault)
        return FileRow(line, self.names, cells)

    def row_above(self, line: int, cells: Sequence[Cell]) -> FileRow | None:
        """Sorting a file can put its header among its rows, so this may be no title."""
        filled = [text_of(cell) for cell in cells if cell != ""]
        # Alone, a phrase or a plain word is a title. An id or an address is not.
        alone = self.width == 1 and any(" " not in c and not c.isalpha() for c in filled)
        row = self.row(line, cells) if alone or len(filled) > 1 else None
        return row and row._replace(above_header=True)
