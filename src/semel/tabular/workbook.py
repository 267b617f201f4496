"""The rows of a spreadsheet: xlsx, ods or xls."""

from __future__ import annotations

import itertools
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from datetime import date, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from semel import extras
from semel.core.errors import InvalidInput
from semel.core.spelling import suggestion
from semel.tabular import trial
from semel.tabular.files import Copy
from semel.tabular.rows import (
    LINES_ABOVE_HEADER,
    MOST_COLUMNS,
    Cell,
    FileRow,
    Header,
    NoHeader,
    missing_from,
    nearest,
    text_of,
)

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

UNPACKED_BYTES = 2 * 1024**3
MOST_CELLS = 50_000_000
INDEX_BYTES = 4 * 1024**2  # of each part that lists the sheets, as those are read whole
_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_DIGITS_KEPT = 15  # by a spreadsheet, of any number
_BLOCK_BYTES = 1024 * 1024
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]{1,3})([0-9]{1,8})"[^<>]*(?<!/)>')
# The library gives an empty cell for these, and an empty cell means the parameter's default.
_NO_VALUE = re.compile(
    rb'<(?:\w+:)?c r="([A-Z]{1,3}[0-9]{1,8})"'
    rb'(?:[^<>]* t="e"|(?![^<>]* t="str")[^<>]*><f\b[^<>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>)'
)
NO_VALUE = "#N/A"
# What the standard library raises for a damaged archive, and for the XML in it.
_DAMAGED = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(SyntaxError, LookupError, ValueError),
)


def is_workbook(copy: Copy) -> bool:
    return copy.beginning.startswith(_SIGNATURES)


class Sheet:
    """The one sheet that was named, or else the only visible one that has the needed columns."""

    def __init__(self, copy: Copy, name: str | None, needed: Collection[str], skipped: int) -> None:
        extras.require("Reading a spreadsheet", "files", "python_calamine", "defusedxml")
        from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

        self._needed, self._skipped = needed, skipped
        try:
            self._without_value = _inspect(copy)
            for title, last_row, last_column in trial.last_cells(copy, name):
                _require_room(title, last_row + 1, last_column + 1)
            book = CalamineWorkbook.from_filelike(copy.rewound())
            if name is not None and name not in book.sheet_names:
                hint = suggestion(name, book.sheet_names)
                raise InvalidInput(
                    f"it has no sheet {name!r:.80} ({_listed(book.sheet_names)}){hint}"
                )
            visible = [
                s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible
            ]
            self._sheet = self._choose(map(book.get_sheet_by_name, [name] if name else visible))
        except InvalidInput:
            raise
        except (CalamineError, *_DAMAGED) as error:
            raise InvalidInput(f"it cannot be read as xlsx, ods or xls ({error!s:.200})") from None

    @property
    def is_blank(self) -> bool:
        return self._sheet is None

    def _choose(self, sheets: Iterator[CalamineSheet]) -> CalamineSheet | None:
        fitting: list[str] = []
        chosen, misses = None, []
        for sheet in (sheet for sheet in sheets if sheet.end is not None):
            try:
                self._header_line(sheet)
            except NoHeader as miss:
                misses.append(miss)
            else:
                fitting, chosen = [*fitting, sheet.name], sheet
        if len(fitting) > 1:
            raise InvalidInput(f"several sheets fit ({_listed(fitting)}); choose one with --sheet")
        if misses and not fitting:
            raise nearest(misses, 1, self._needed)
        return chosen

    def _cells(self, sheet: CalamineSheet) -> Iterator[tuple[int, list[Cell]]]:
        first_column = (sheet.start or (0, 0))[1]
        without_value = self._without_value.get(sheet.name, {})
        for line, values in enumerate(sheet.iter_rows(), 1):
            cells = [_cell(value) for value in values]
            for column in without_value.get(line, ()):
                if 0 <= column - first_column < len(cells):
                    cells[column - first_column] = NO_VALUE
            if line > self._skipped:
                yield line, cells

    def _header_line(self, sheet: CalamineSheet) -> tuple[int, Header]:
        filled = (row for row in self._cells(sheet) if any(cell != "" for cell in row[1]))
        misses = []
        for line, cells in itertools.islice(filled, LINES_ABOVE_HEADER + 1):
            names = list(map(text_of, cells))
            if not (missing := missing_from(names, self._needed)):
                return line, Header(names)
            misses.append(NoHeader(line, [name for name in names if name], missing))
        raise nearest(misses, 1, self._needed)

    def rows(self) -> Iterator[FileRow]:
        if self._sheet is None:
            return
        header_line, header = self._header_line(self._sheet)
        for line, cells in self._cells(self._sheet):
            # Cells cannot shift in a sheet, so whatever stands beside the table is a note.
            cells[header.width :] = [""] * (len(cells) - header.width)
            if row := (header.row if line >= header_line else header.row_above)(line, cells):
                yield row


def _listed(names: list[str]) -> str:
    return f"{', '.join(map(repr, names)):.300}"


def _cell(value: Any) -> Cell:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | float):
        if not abs(value) < 10**_DIGITS_KEPT:  # as a CSV file shows a number that has lost digits
            return f"{value:.{_DIGITS_KEPT - 1}E}"
        return Decimal(format(Decimal(f"{value:.{_DIGITS_KEPT}g}"), "f"))
    if isinstance(value, timedelta):
        return f"PT{value.total_seconds():f}S"
    return value if isinstance(value, date) else str(value)


def _inspect(copy: Copy) -> dict[str, dict[int, list[int]]]:
    """Refuse what would not fit in memory. Returns the cells with no value, by sheet and row."""
    if not copy.beginning.startswith(b"PK"):
        return {}
    with zipfile.ZipFile(copy.rewound()) as archive:
        if sum(member.file_size for member in archive.infolist()) > UNPACKED_BYTES:
            raise InvalidInput(f"unpacked, it is over the limit of {UNPACKED_BYTES:,} bytes")
        if "xl/workbook.xml" not in archive.namelist():
            return {}
        parts = dict(_parts(archive))
        names = {part: name for name, part in parts.items()}  # so that each part is read once
        found = {part: _inspect_sheet(archive, name, part) for part, name in names.items()}
        return {name: found[part] for name, part in parts.items()}


def _parts(archive: zipfile.ZipFile) -> Iterator[tuple[str, str]]:
    from defusedxml.ElementTree import fromstring

    def parsed(part: str) -> Any:
        if archive.getinfo(part).file_size > INDEX_BYTES:
            raise InvalidInput(f"its list of sheets is over the limit of {INDEX_BYTES:,} bytes")
        return fromstring(archive.read(part))

    links = parsed("xl/_rels/workbook.xml.rels")
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    for sheet in parsed("xl/workbook.xml").iterfind(".//{*}sheet"):
        target = next((targets.get(v) for k, v in sheet.items() if k.endswith("}id")), None)
        if target:
            yield sheet.get("name", ""), target[1:] if target.startswith("/") else f"xl/{target}"


def _inspect_sheet(archive: zipfile.ZipFile, name: str, part: str) -> dict[int, list[int]]:
    """The library keeps every cell up to the furthest one, so one stray cell can take gigabytes."""
    without_value: dict[int, list[int]] = {}
    columns: set[bytes] = set()
    last_row, rest = 0, b""
    with archive.open(part) as xml:
        while block := xml.read(_BLOCK_BYTES):
            whole, end, rest = (rest[-_BLOCK_BYTES:] + block).rpartition(b"c>")
            if found := _FILLED_CELL.findall(whole := whole + end):
                letters, rows = zip(*found, strict=True)
                columns.update(letters)
                last_row = max(last_row, *map(int, set(rows)))
            for place in _NO_VALUE.findall(whole) if b"<f" in whole or b't="e"' in whole else ():
                column = place.rstrip(b"0123456789")
                without_value.setdefault(int(place[len(column) :]), []).append(_index(column))
    _require_room(name, last_row, max(map(_index, columns), default=0) + 1)
    return without_value


def _require_room(name: str, rows: int, columns: int) -> None:
    if rows * columns > MOST_CELLS or columns > MOST_COLUMNS:
        most = f"{MOST_CELLS:,} cells" if columns <= MOST_COLUMNS else f"{MOST_COLUMNS:,} columns"
        raise InvalidInput(
            f"the sheet {name!r:.80} spans more than {most}; delete what lies far "
            "below or beside the table"
        )


def _index(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters))) - 1
