"""The rows of a CSV or JSON Lines file."""

from __future__ import annotations

import contextlib
import csv
import itertools
import json
import math
from collections.abc import Collection, Iterable, Iterator
from decimal import Decimal, InvalidOperation
from typing import Any, NoReturn

from semel.core.errors import InvalidInput
from semel.tabular.files import LINE_CHARS
from semel.tabular.rows import (
    LINES_ABOVE_HEADER,
    MOST_COLUMNS,
    FileRow,
    Header,
    NoHeader,
    missing_from,
    nearest,
)

_SEPARATORS = ",;\t|"
# A file with one column has no separator, so a comma is part of its value. No text holds this.
_NO_SEPARATOR = "\ud800"


def rows(lines: Iterable[str], needed: Collection[str], skipped: int = 0) -> Iterator[FileRow]:
    """The rows below a header that has the `needed` columns. `skipped` lines came before these."""
    lines = iter(lines)
    top: list[str] = []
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
        yield from _json_rows(enumerate(itertools.chain(top, lines), skipped + 1))
    elif top[0].strip() == "[" or top[0].replace(" ", "").startswith("[{"):
        raise InvalidInput("it is a JSON array; write JSON Lines, with one object on each line")
    else:
        index, separator = _find_header(top, needed, skipped)
        rest = itertools.chain(top[index:], lines)
        yield from _csv_rows(top[:index], rest, separator, skipped)


def _find_header(top: list[str], needed: Collection[str], skipped: int) -> tuple[int, str]:
    """The first line, and its separator, that names every needed column. Above it are titles."""
    csv.field_size_limit(LINE_CHARS)
    misses = []
    for index, text in enumerate(top):
        # Try the line's commonest separator first: split at commas, `id;;` would match `id` too.
        for separator in sorted(_SEPARATORS, key=text.count, reverse=True):
            with contextlib.suppress(csv.Error):
                names = next(csv.reader(top[index:], delimiter=separator, skipinitialspace=True))
                if len(names) > MOST_COLUMNS:
                    line = skipped + index + 1
                    raise InvalidInput(f"line {line} has more than {MOST_COLUMNS:,} columns")
                if not (missing := missing_from(names, needed)):
                    return index, separator if len(names) > 1 else _NO_SEPARATOR
                misses.append(NoHeader(skipped + index + 1, names, missing))
        if text.lstrip().startswith('{"'):
            raise InvalidInput(f"line {skipped + 1} is not a JSON object, though later lines are")
    raise nearest(misses, skipped + 1, needed)


def _csv_rows(
    titles: list[str], lines: Iterable[str], separator: str, skipped: int
) -> Iterator[FileRow]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    lines_before = skipped + len(titles)
    line = lines_before + 1
    try:
        header = Header(next(reader))
        for number, text in enumerate(titles, skipped + 1):
            split = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
            cells = [cell.strip() for cell in split]
            if not _misfit(cells, header, separator) and (row := header.row_above(number, cells)):
                yield row
        line = lines_before + reader.line_num + 1
        for split in reader:
            cells = [cell.strip() for cell in split]
            if fault := _misfit(cells, header, separator):
                yield FileRow(line, fault=fault)
            elif row := header.row(line, cells):
                yield row
            line = lines_before + reader.line_num + 1
    except csv.Error as error:
        yield FileRow(line, fault=f"a quote is stray or never closed ({error})")


def _misfit(cells: list[str], header: Header, separator: str) -> str | None:
    width = header.width
    if len(cells) == width or not any(cells) or (len(cells) > width and not any(cells[width:])):
        return None
    hint = f"; put quotes around a value with {separator!r}" * (len(cells) > width > 0)
    return f"it has {len(cells)} cells, the header {width}{hint}"


def _json_rows(lines: Iterable[tuple[int, str]]) -> Iterator[FileRow]:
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
                yield FileRow(line, tuple(value), list(value.values()), is_json=True)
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
