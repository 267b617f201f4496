"""The options by which `semel run` and `semel settle` are told how to read a file."""

import functools
from collections.abc import Callable
from typing import Any

import click

from semel.cli import options
from semel.tabular.files import checked_encoding
from semel.tabular.locales import locale_named
from semel.tabular.table import MOST_SKIPPED, Reading

_SKIPPED: dict[str, Any] = {"type": click.IntRange(0, MOST_SKIPPED), "default": 0, "metavar": "N"}
_with_options = options.all_of(
    click.option(
        "--column",
        "columns",
        multiple=True,
        metavar="NAME=COLUMN",
        help="The column for a parameter, perhaps with a factor, as in 'cents=Amount*100'.",
    ),
    click.option("--sheet", metavar="NAME", help="Which sheet of a workbook to read."),
    click.option("--encoding", metavar="NAME", help="As in windows-1252. By default UTF-8."),
    click.option("--locale", metavar="NAME", help="As in de_DE. It settles 1.200 and 01/02/2026."),
    click.option("--skip-first", **_SKIPPED, help="Leave out the first N lines."),
    click.option("--skip-last", **_SKIPPED, help="Leave out the last N rows, such as a total."),
)


def reading_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the options, and passes them to the command as `columns` and one `reading`."""

    @functools.wraps(command)
    def with_reading(
        sheet: str | None,
        encoding: str | None,
        locale: str | None,
        skip_first: int,
        skip_last: int,
        **others: Any,
    ) -> Any:
        encoding = None if encoding is None else checked_encoding(encoding)
        conventions = None if locale is None else locale_named(locale)
        reading = Reading(sheet, encoding, conventions, skip_first, skip_last)
        return command(reading=reading, **others)

    return _with_options(with_reading)
