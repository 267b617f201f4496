"""A file as a table, whatever its format. It can be read any number of times."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from semel.core.errors import InvalidInput
from semel.core.spelling import suggestion
from semel.tabular import text, workbook
from semel.tabular.files import Copy
from semel.tabular.locales import Locale
from semel.tabular.rows import FileRow, NoHeader

MOST_ROWS = 10_000_000
MOST_SKIPPED = 1_000


@dataclass(frozen=True)
class Reading:
    """What the user has said about the file."""

    sheet: str | None = None
    encoding: str | None = None
    locale: Locale | None = None
    skip_first: int = 0  # lines
    skip_last: int = 0  # rows that are not empty


class Table:
    def __init__(
        self,
        copy: Copy,
        needed: Collection[str],
        reading: Reading,
        *,
        has_secrets: bool = False,
        hint: str = "",
    ) -> None:
        """Its header is the first line with the `needed` columns. `hint` is said if none is."""
        self.name = copy.name
        self.locale = reading.locale
        self.left_out: list[FileRow] = []  # by `skip_last`, once it has been read
        self._copy, self._needed, self._reading = copy, needed, reading
        self._has_secrets, self._hint = has_secrets, hint
        self._sheet: workbook.Sheet | None = None
        self._is_workbook = workbook.is_workbook(copy)
        self.unit = "row" if self._is_workbook else "line"
        if self._is_workbook and reading.encoding:
            raise InvalidInput(f"{self.name} is a spreadsheet, so leave out --encoding")
        if reading.sheet is not None and not self._is_workbook:
            raise InvalidInput(f"{self.name} is not a spreadsheet, so leave out --sheet")

    def __iter__(self) -> Iterator[FileRow]:
        held: deque[FileRow] = deque()
        try:
            for count, row in enumerate(self._rows()):
                if count >= MOST_ROWS:
                    raise InvalidInput(f"it has more than {MOST_ROWS:,} rows; split it")
                if row.is_json and self.locale:
                    raise InvalidInput("JSON has one way to write values, so leave out --locale")
                held.append(row)
                if len(held) > self._reading.skip_last:
                    yield held.popleft()
        except NoHeader as error:
            raise InvalidInput(f"{self.name}, {self._about_header(error)}{self._hint}") from None
        except InvalidInput as error:
            raise InvalidInput(f"{self.name}: {error}") from None
        self.left_out = list(held)

    @property
    def skipped(self) -> list[int]:
        return [row.line for row in self.left_out]

    def is_blank(self) -> bool:
        """Whether it lacks even a header. Ask once it has been read."""
        if self._sheet is not None:
            return self._sheet.is_blank
        lines = self._copy.lines(self._reading.encoding)
        return not any(map(str.strip, itertools.islice(lines, self._reading.skip_first, None)))

    def _rows(self) -> Iterator[FileRow]:
        reading = self._reading
        if not self._is_workbook:
            lines = itertools.islice(self._copy.lines(reading.encoding), reading.skip_first, None)
            return text.rows(lines, self._needed, reading.skip_first)
        if self._sheet is None:
            self._sheet = workbook.Sheet(
                self._copy, reading.sheet, self._needed, reading.skip_first
            )
        return self._sheet.rows()

    def _about_header(self, error: NoHeader) -> str:
        about = f"{self.unit} {error.line}: the header has no column {', '.join(error.missing)}"
        if self._has_secrets:  # that line may be a row of data
            return about
        found = ", ".join(name.strip() for name in error.names)
        return f"{about} (it has: {found:.300}){suggestion(error.missing[0], error.names)}"
