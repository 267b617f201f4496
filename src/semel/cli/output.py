"""Printing. Users' text stays text: it cannot move the cursor or be read as markup."""

import json
import logging
from collections.abc import Iterable, Sequence
from typing import Any

import click

from semel.core.encrypted import with_placeholders

JSON_LOG = "semel.json_log"  # in click's `meta`: the handler, if the log is to be JSON


def plain(text: object, *, lines: bool = False) -> str:
    """The text with control characters spelled out. With `lines`, line breaks are kept."""
    if isinstance(text, str) and text.isprintable():
        return str(text)
    kept = "\n" if lines else ""
    return "".join(
        c if c.isprintable() or c in kept else repr(c)[1:-1] for c in with_placeholders(str(text))
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def as_text(value: Any) -> str:
    """A JSON value, with no quotes around a string."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def say(text: str, *, err: bool = False) -> None:
    ctx = click.get_current_context(silent=True)
    if err and ctx and (json_log := ctx.meta.get(JSON_LOG)):
        json_log.handle(logging.LogRecord("semel", logging.INFO, "", 0, text, None, None))
    else:
        click.echo(plain(text), err=err)


def print_json(value: Any) -> None:
    click.echo(with_placeholders(json.dumps(value)))


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], *, whole: Sequence[str] = ()
) -> None:
    """Columns named in `whole` are never folded, so that their cells can be copied."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = [Column(heading, overflow="fold", no_wrap=heading in whole) for heading in headings]
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text("" if cell is None else plain(cell)) for cell in row))
    console = Console()
    if not console.is_terminal:  # a pipe gets one whole line for each row
        console = Console(width=100_000)
    console.print(table)
