"""Writing a table that people open in a spreadsheet: CSV or xlsx. Text stays text in both."""

from __future__ import annotations

import contextlib
import csv
import io
import itertools
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import IO

from semel import extras
from semel.cli.output import plain
from semel.core.errors import InvalidInput
from semel.tabular.rows import Cell, text_of

SHEET_ROWS = 1_048_575  # below the header
_CELL_CHARS = 32_767
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+([.,][0-9]+)*")

WriteRow = Callable[[Sequence[Cell]], object]


def inert(text: str) -> str:
    """Escape a cell, so that no spreadsheet takes it for a formula."""
    text = plain(text)
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text) else text


def _is_xlsx(path: Path) -> bool:
    return path.suffix.lower() == ".xlsx"


def require_writable(path: Path, precious: list[Path]) -> None:
    """Check `--out` before anything runs, and without touching the file."""
    if any(path.resolve() == other.resolve() for other in precious):
        raise InvalidInput(f"--out {path} would overwrite a file that this run reads")
    if path.exists() and not path.is_file():
        raise InvalidInput(f"--out {path} is not a plain file; for a pipe, use --json")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise InvalidInput(f"--out {path}: its folder is missing or cannot be written")
    if path.suffix.lower() in (".xls", ".ods", ".xlsm"):
        raise InvalidInput(f"--out {path}: name a .csv or an .xlsx file")
    if _is_xlsx(path):
        extras.require("Writing xlsx", "files", "xlsxwriter")


def require_room(path: Path, rows: int) -> None:
    if _is_xlsx(path) and rows > SHEET_ROWS:
        raise InvalidInput(f"--out {path}: a sheet holds {SHEET_ROWS:,} rows; name a .csv file")


@contextlib.contextmanager
def writing(path: Path) -> Iterator[WriteRow]:
    """The file appears whole or not at all, and is private to its owner."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".semel-")
    try:
        with open(descriptor, "w+b") as file, (_xlsx if _is_xlsx(path) else _csv)(file) as write:
            yield write
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


@contextlib.contextmanager
def _csv(file: IO[bytes]) -> Iterator[WriteRow]:
    with io.TextIOWrapper(file, encoding="utf-8", newline="") as text:
        # Every cell is quoted, so a semicolon in one cannot start another in any locale.
        table = csv.writer(text, quoting=csv.QUOTE_ALL)
        yield lambda cells: table.writerow([inert(text_of(cell)) for cell in cells])


@contextlib.contextmanager
def _xlsx(file: IO[bytes]) -> Iterator[WriteRow]:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    book = Workbook(file, {"constant_memory": True, "use_zip64": True})
    sheet, lines = book.add_worksheet(), itertools.count()
    day, moment = (
        book.add_format({"num_format": f}) for f in ("yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss")
    )

    def write(cells: Sequence[Cell]) -> None:
        line = next(lines)
        for column, cell in enumerate(cells):
            if isinstance(cell, Decimal):
                sheet.write_number(line, column, float(cell))
            elif isinstance(cell, date):
                sheet.write_datetime(
                    line, column, cell, moment if isinstance(cell, datetime) else day
                )
            elif cell:
                text = plain(cell, lines=True)[:_CELL_CHARS]
                # The library takes text of this form for markup of its own.
                text = f"{text} " if text.startswith("<r>") and text.endswith("</r>") else text
                sheet.write_string(line, column, text)

    yield write
    try:
        book.close()
    except FileCreateError as error:
        raise error.args[0] from None
