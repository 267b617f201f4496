"""`semel export`"""

import asyncio
import sys
from contextlib import nullcontext
from pathlib import Path

import click

from semel.cli.options import existing_ledger, url_option
from semel.cli.output import plain
from semel.core.errors import InvalidInput
from semel.operations import snapshots


@click.command()
@click.argument("file", default="-")
@url_option
def command(file: str, url: str | None) -> None:
    """Write the whole ledger as a JSON Lines snapshot.

    FILE must be new; without it, or as -, the snapshot goes to standard output. It holds secrets.
    """
    if file == "-" and sys.stdout.isatty():
        raise InvalidInput("a snapshot holds secrets, so it is not shown; name a FILE, or pipe it")
    name = "standard output" if file == "-" else file
    done = asyncio.run(_export(file, name, url))
    summary = f"Exported to {plain(name)}. Commands: {done.commands:,}; rows in all: {done.rows:,}."
    click.echo(summary, err=True)
    if done.live_workers:
        click.echo(
            "Workers are live, so the ledger is already moving on. To move it, stop them and "
            "export again; to use this as a backup, run `semel restored` after importing it.",
            err=True,
        )


async def _export(file: str, name: str, url: str | None) -> snapshots.Exported:
    async with existing_ledger(url) as engine:
        piped = nullcontext(sys.stdout.buffer)
        with piped if file == "-" else snapshots.new_private_file(Path(file)) as output:
            return await snapshots.export(engine, output, name)
