"""`semel audit`"""

import csv
import sys

import click

from semel.cli import options
from semel.cli.output import print_json
from semel.cli.table_output import inert
from semel.core.errors import InvalidInput
from semel.core.limits import checked_name
from semel.operations import audit
from semel.runtime.engine import Engine


@click.command("audit")
@options.moment_option("--since", "From this time on, as in 2026-06-01.")
@options.moment_option("--until", "Before this time.")
@options.app_option
@options.url_option
@options.json_option
def command(
    since: float | None, until: float | None, app: str | None, url: str | None, as_json: bool
) -> None:
    """Print who asked, approved, corrected and decided what, as CSV, oldest first."""
    if since is not None and until is not None and since >= until:
        raise InvalidInput("--until must be after --since; a day alone means the start of that day")
    if app is not None:
        checked_name(app, "--app")

    async def export(engine: Engine) -> None:
        async with audit.trail(engine, app, since, until) as entries:
            table = csv.writer(sys.stdout, quoting=csv.QUOTE_ALL, lineterminator="\n")
            if not as_json:
                table.writerow(audit.COLUMNS)
            for entry in entries:
                if as_json:
                    print_json(entry)
                else:
                    table.writerow(inert(value or "") for value in entry.values())

    options.with_ledger(url, export)
