"""`semel import`"""

import click

from semel.cli.options import default_actor, json_option, url_option, with_ledger
from semel.cli.output import print_json
from semel.core.errors import InvalidInput
from semel.operations import snapshots
from semel.operations.snapshots import Merged


@click.command("import")
@click.argument("file")
@url_option
@json_option
def command(file: str, url: str | None, as_json: bool) -> None:
    """Take a snapshot into a ledger: all of it, or none.

    FILE is from `semel export`, or - for standard input. The ledger is created if need be.
    """
    name, actor = "standard input" if file == "-" else file, default_actor()
    try:
        with snapshots.file_errors(name):
            source = click.open_file(file, "rb")
        with source, snapshots.verified(source, name) as (text, header):
            done = with_ledger(
                url, lambda engine: snapshots.import_(engine, text, name, actor), create=True
            )
    except InvalidInput as error:
        raise InvalidInput(f"{error}. Nothing was imported.") from None
    if as_json:
        print_json(vars(done))
    else:
        _show(done)
    if header.liveWorkers and (done.added or done.updated):
        click.echo(
            "Workers were live when this snapshot was taken, so its unfinished commands may have "
            "run since. Run `semel restored` before any worker starts here.",
            err=True,
        )


def _show(done: Merged) -> None:
    click.echo(
        f"Commands: {done.added:,} added, {done.updated:,} brought up to date, "
        f"{done.unchanged:,} already here."
    )
    if done.doubted:
        click.echo(f"Running when the snapshot was taken, and now in doubt: {done.doubted:,}.")
    for table, count in done.kept.items():
        click.echo(f"Rows of {table} that differ, where the ledger's own were kept: {count:,}.")
