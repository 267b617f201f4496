"""Printing. Users' text stays text: it cannot move the cursor or be read as markup."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import click


def plain(text: object, *, lines: bool = False) -> str:
    """The text with control characters spelled out. With `lines`, line breaks are kept."""
    kept = "\n" if lines else ""
    return "".join(c if c.isprintable() or c in kept else repr(c)[1:-1] for c in str(text))


def print_json(value: Any) -> None:
    click.echo(json.dumps(value))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = [Column(heading, overflow="fold") for heading in headings]
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text("" if cell is None else plain(cell)) for cell in row))
    console = Console()
    if not console.is_terminal:  # a pipe gets one whole line for each row
        console = Console(width=100_000)
    console.print(table)
