"""Reads a CSV or JSON Lines file once, from start to end, so that a pipe will do."""

from __future__ import annotations

import contextlib
import csv
import itertools
import json
import math
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple, NoReturn, TextIO

from semel.cli.arguments import loosely
from semel.core.errors import InvalidInput

LINE_CHARS = 4 * 1024 * 1024
LINES_ABOVE_HEADER = 50
_SEPARATORS = ",;\t|"
_UNDECODED = re.compile("[\udc80-\udcff]")


class FileRow(NamedTuple):
    """One row as it was written, or why it cannot be read."""

    line: int
    names: tuple[str, ...] = ()
    cells: Sequence[Any] = ()
    separator: str | None = None  # None in JSON Lines, whose values have types of their own
    fault: str | None = None
    above_header: bool = False  # such a line is a title, unless it is also a valid row


class NoHeader(InvalidInput):
    def __init__(self, line: int, names: list[str], missing: list[str]) -> None:
        self.line, self.names, self.missing = line, names, missing


def entries(file: TextIO, needed: Collection[str]) -> Iterator[FileRow]:
    """The rows of a file whose header, if it is CSV, has the `needed` columns."""
    lines = _lines(file)
    top: list[str] = []
    skipped = 0
    for text in lines:
        if top or text.strip():
            top.append(text)
        else:
            skipped += 1
        if len(top) > LINES_ABOVE_HEADER:
            break
    if not top:
        return
    if top[0].lstrip().startswith("{"):
        yield from _json_entries(enumerate(itertools.chain(top, lines), skipped + 1))
    elif top[0].strip() == "[" or top[0].replace(" ", "").startswith("[{"):
        raise InvalidInput("it is a JSON array; write JSON Lines, with one object on each line")
    else:
        index, separator = _find_header(top, needed, skipped)
        rest = itertools.chain(top[index:], lines)
        yield from _csv_entries(top[:index], rest, separator, skipped)


def _lines(file: TextIO) -> Iterator[str]:
    """The file is opened with `surrogateescape`, so that a bad byte can be given its line."""
    for number, text in enumerate(iter(lambda: file.readline(LINE_CHARS + 1), ""), 1):
        if len(text) > LINE_CHARS:
            raise InvalidInput(f"line {number} is over the limit of {LINE_CHARS:,} characters")
        if _UNDECODED.search(text):
            raise InvalidInput(f"line {number} is not UTF-8 text; save the file as CSV UTF-8")
        if "\0" in text:
            raise InvalidInput(f"line {number} holds a NUL character; save the file as CSV UTF-8")
        yield text


def _find_header(top: list[str], needed: Collection[str], skipped: int) -> tuple[int, str]:
    """The first line, and its separator, that names every needed column. Above it are titles."""
    csv.field_size_limit(LINE_CHARS)
    misses = []
    for index, text in enumerate(top):
        # Try the line's commonest separator first: split at commas, `id;;` would match `id` too.
        for separator in sorted(_SEPARATORS, key=text.count, reverse=True):
            with contextlib.suppress(csv.Error):
                names = next(csv.reader(top[index:], delimiter=separator, skipinitialspace=True))
                present = set(map(loosely, names))
                missing = [name for name in needed if loosely(name) not in present]
                if not missing:
                    return index, separator
                misses.append(NoHeader(skipped + index + 1, names, missing))
        if text.lstrip().startswith('{"'):
            raise InvalidInput(f"line {skipped + 1} is not a JSON object, though later lines are")
    nothing = NoHeader(skipped + 1, [], list(needed))
    raise min(misses, key=lambda miss: (len(miss.missing), -len(miss.names)), default=nothing)


def _csv_entries(
    titles: list[str], lines: Iterable[str], separator: str, skipped: int
) -> Iterator[FileRow]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    lines_before = skipped + len(titles)
    line = lines_before + 1
    try:
        header = _Header(next(reader), separator)
        yield from header.rows_among(enumerate(titles, skipped + 1))
        line = lines_before + reader.line_num + 1
        for row in reader:
            if entry := header.entry(line, row):
                yield entry
            line = lines_before + reader.line_num + 1
    except csv.Error as error:
        yield FileRow(line, fault=f"a quote is stray or never closed ({error})")


class _Header:
    def __init__(self, row: list[str], separator: str) -> None:
        self._names, self._separator = tuple(name.strip() for name in row), separator
        self._width = max(index for index, name in enumerate(self._names, 1) if name)
        self._loose = [loosely(name) for name in self._names[: self._width]]

    def entry(self, line: int, row: list[str]) -> FileRow | None:
        """None for an empty row, and for a repeated header, as when files have been joined."""
        cells, width, separator = [cell.strip() for cell in row], self._width, self._separator
        if not any(cells) or tuple(cells) == self._names:
            return None
        if len(cells) < width or any(cells[width:]):
            hint = f"; put quotes around a value with {separator!r}" * (len(cells) > width)
            return FileRow(line, fault=f"it has {len(cells)} cells, the header {width}{hint}")
        if width > 1 and loosely(cells[0]) in self._loose:
            if (loose := [loosely(cell) for cell in cells[:width]]) == self._loose:
                return None
            if sorted(loose) == sorted(self._loose):
                return FileRow(
                    line, fault="it is the header again, in another order; split the file"
                )
        return FileRow(line, self._names, cells, separator)

    def rows_among(self, titles: Iterable[tuple[int, str]]) -> Iterator[FileRow]:
        """Sorting a file can put its header among its rows. A lone cell is taken for a title."""
        for line, text in titles:
            row = next(csv.reader([text], delimiter=self._separator, skipinitialspace=True))
            if (entry := self.entry(line, row)) and sum(map(bool, entry.cells)) > 1:
                yield entry._replace(above_header=True)


def _json_entries(lines: Iterable[tuple[int, str]]) -> Iterator[FileRow]:
    decoder = json.JSONDecoder(
        object_pairs_hook=_object, parse_float=_number, parse_constant=_not_finite
    )
    for line, text in lines:
        if not text.strip():
            continue
        try:
            value = decoder.decode(text)
        except json.JSONDecodeError as error:
            yield FileRow(line, fault=f"it is not one JSON object: {error.msg}, at {error.pos + 1}")
        except RecursionError:
            yield FileRow(line, fault="it is nested too deeply")
        except ValueError as error:
            yield FileRow(line, fault=str(error))
        else:
            if isinstance(value, dict):
                yield FileRow(line, tuple(value), list(value.values()))
            else:
                yield FileRow(line, fault="it is not a JSON object")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise ValueError("an object has one name twice")
    return found


def _number(text: str) -> float | str:
    """As text where a float would lose digits, so that a Decimal gets them all."""
    value = float(text)
    if math.isinf(value):
        raise ValueError("it holds a number that is too large")
    with contextlib.suppress(InvalidOperation):  # an exponent beyond even a Decimal's
        if len(text) < 16 or Decimal(repr(value)) == Decimal(text):
            return value
    return text


def _not_finite(text: str) -> NoReturn:
    raise ValueError(f"it holds {text}, which is not a finite number")
