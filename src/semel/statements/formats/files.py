"""One statement from one or more files, each a table, camt.053 or MT940."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, tzinfo
from decimal import Decimal
from pathlib import PurePath
from zoneinfo import ZoneInfo

from semel.core.errors import InvalidInput
from semel.core.limits import NAME_CHARS, storable
from semel.core.spelling import loosely, suggestion
from semel.kernel import Definition
from semel.statements.formats import bookings, camt, swift
from semel.statements.formats.bookings import Booking, Part
from semel.statements.formats.layout import Layout, whole_if_possible
from semel.statements.model import Entry, Statement, Status
from semel.statements.references import candidates
from semel.tabular.files import Copy
from semel.tabular.parameters import Source
from semel.tabular.rows import text_of
from semel.tabular.table import Reading, Table

MOST_FILES = 400
_MOST_PARTS = 100_000


@dataclass(frozen=True)
class Choices:
    """What the user has said about the files."""

    reading: Reading = field(default_factory=Reading)
    references: Sequence[str] = ()  # columns
    sources: Mapping[str, Source] = field(default_factory=dict)
    result: str | None = None  # a column
    direction: str | None = None
    covers: tuple[date, date] | None = None  # each a day, or a datetime
    zone: tzinfo | None = None


def zone_named(name: str | None, what: str) -> tzinfo | None:
    try:
        return None if name is None else ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        raise InvalidInput(f"{what} {name!r:.80} is unknown; write it as Europe/Berlin") from None


class Files:
    def __init__(self, copies: Sequence[Copy], action: Definition, choices: Choices) -> None:
        digests = sorted(copy.digest for copy in copies)
        if len(set(digests)) < len(digests):
            raise InvalidInput("two of the files are the same, so every line would count twice")
        joined = hashlib.sha256("".join(digests).encode()).hexdigest()
        name = storable(", ".join(PurePath(copy.name).name for copy in copies))[:NAME_CHARS]
        self.statement = Statement(
            name, self._entries(), digest=joined if digests[1:] else digests[0]
        )
        self.compared: dict[str, Source] = {}  # by parameter
        self.opposite = 0  # entries in the other direction
        self.lacks_zone = False
        self._copies, self._action, self._choices = copies, action, choices
        self._parts: dict[Part, None] = {}

    def _entries(self) -> Iterator[Entry]:
        for copy in self._copies:
            of = f" of {PurePath(copy.name).name}" if len(self._copies) > 1 else ""
            is_bank = camt.is_camt(copy) or swift.is_mt940(copy)
            for entry in self._of_a_bank(copy) if is_bank else self._of_a_table(copy):
                yield entry._replace(place=entry.place + of) if of else entry
        covered = bookings.coverage(self._parts, self._choices.zone)
        self.statement.incomplete = self.statement.incomplete or covered.incomplete
        if self._choices.covers is not None:
            covered = bookings.coverage([_as_said(*self._choices.covers)], self._choices.zone)
        elif not all(camt.is_camt(copy) or swift.is_mt940(copy) for copy in self._copies):
            return
        self.statement.covers, self.lacks_zone = covered.spans, covered.lacks_zone

    # camt.053 and MT940.

    def _of_a_bank(self, copy: Copy) -> Iterator[Entry]:
        choices, reading, is_camt = self._choices, self._choices.reading, camt.is_camt(copy)
        for option, given in {
            "--reference": choices.references,
            "--sheet": reading.sheet,
            "--locale": reading.locale,
            "--skip-first": reading.skip_first,
            "--skip-last": reading.skip_last,
            "--encoding": is_camt and reading.encoding,
        }.items():
            if given:
                kind = "camt.053" if is_camt else "MT940"
                raise InvalidInput(f"{copy.name} is {kind}, so leave out {option}")
        sources = {name: source for name, source in choices.sources.items() if source.column}
        self.compared |= sources
        columns = {name: self._bank_column(name, source) for name, source in sources.items()}
        result = choices.result and _bank_column_named(choices.result)
        try:
            for found in camt.read(copy) if is_camt else swift.read(copy, reading.encoding):
                if isinstance(found, Booking):
                    yield self._of_a_booking(found, columns, result)
                elif len(self._parts) < _MOST_PARTS:
                    self._parts[found] = None
                else:
                    raise InvalidInput(f"it has more than {_MOST_PARTS:,} statements; split it")
        except InvalidInput as error:
            raise InvalidInput(f"{copy.name}: {error}") from None

    def _bank_column(self, name: str, source: Source) -> tuple[str, Decimal | None]:
        column = _bank_column_named(source.column)
        if source.factor is not None and column != "amount":
            raise InvalidInput(f"--column: only amount can have a factor, and {name} has {column}")
        return column, source.factor

    def _of_a_booking(
        self,
        booking: Booking,
        columns: Mapping[str, tuple[str, Decimal | None]],
        result: str | None,
    ) -> Entry:
        status = booking.status
        if booking.is_debit != (self._choices.direction != "credit"):
            self.opposite += status == Status.BOOKED
            status = status if status == Status.REVERSED else Status.OPPOSITE
        elif booking.hides:
            self.statement.incomplete = (
                f"The statement books a batch ({booking.place}) without listing all its transfers."
            )
        fields = {}
        for name, (column, factor) in columns.items():
            value = getattr(booking, column)
            fields[name] = (
                value if factor is None or value is None else whole_if_possible(value * factor)
            )
        given = result and getattr(booking, result)
        return Entry(booking.place, booking.reference, fields, given and text_of(given), status)

    # Tables.

    def _of_a_table(self, copy: Copy) -> Iterator[Entry]:
        choices = self._choices
        if choices.direction is not None:
            raise InvalidInput(
                f"{copy.name} is a table, so leave out --direction; for amounts with a minus, "
                "give a negative factor, as in --column 'cents=Amount*-100'"
            )
        references = choices.references or ["reference"]
        mapped = [source.column for source in choices.sources.values() if source.column]
        needed = [*references, *mapped, *filter(None, [choices.result])]
        hint = "" if choices.references else "; name the column of the tokens with --reference"
        table = Table(copy, needed, choices.reading, hint=hint)
        layout, columns = None, (choices.sources, choices.result)
        for row in table:
            if not (row.fault or row.is_json or row.above_header):
                layout = layout or Layout(table, row, references, self._action, *columns)
                layout.see(row)
        if layout is None and table.is_blank():  # it would show that nothing at all has happened
            raise InvalidInput(f"{copy.name} is empty, as after a failed download")
        for row in table:
            if row.fault:
                hint = "to leave out a total or a footer, pass --skip-last"
                raise InvalidInput(f"{copy.name}, {table.unit} {row.line}: {row.fault} ({hint})")
            if layout is None or layout.names != row.names:
                layout = Layout(table, row, references, self._action, *columns)
            self.compared |= layout.sources
            yield layout.entry(row)
        for row in table.left_out:
            if any(candidates(str(cell)) for cell in row.cells):
                self.statement.incomplete = (
                    f"--skip-last leaves out {table.unit} {row.line}, which seems to hold a token."
                )


def _bank_column_named(column: str) -> str:
    for name in bookings.COLUMNS:
        if loosely(name) == loosely(column):
            return name
    known = ", ".join(bookings.COLUMNS)
    hint = suggestion(column, bookings.COLUMNS)
    raise InvalidInput(f"a bank's statement has no column {column!r:.80} (it has: {known}){hint}")


def _as_said(first: date, last: date) -> Part:
    """A last day counts whole."""
    start = first if isinstance(first, datetime) else bookings.midnight(first)
    end = last if isinstance(last, datetime) else bookings.midnight(last, 1)
    return Part("--covers", "", start, end, None, None)
