"""`semel restored`"""

import click

from semel.cli.options import default_actor, json_option, url_option, with_ledger
from semel.cli.output import plain, print_json
from semel.operations.findings import some_of
from semel.operations.restoring import mark_restored


@click.command()
@url_option
@json_option
def command(url: str | None, as_json: bool) -> None:
    """Put unfinished commands in doubt, after a restore or a failover.

    They may have run in the time that the ledger has lost. Run this before any worker starts.
    """
    actor = default_actor()
    done = with_ledger(url, lambda engine: mark_restored(engine, actor))
    if as_json:
        counts = {"inDoubt": done.commands, "workflows": done.workflows}
        print_json({**counts, "liveWorkers": done.live_workers, "notes": done.notes})
        return
    click.echo(f"Unfinished commands now in doubt: {done.commands:,}.")
    if done.workflows:
        click.echo(f"Workflows whose further children will begin in doubt: {done.workflows:,}.")
    for note in done.notes:
        click.echo(plain(note))
    click.echo("Keys first used after the copy was taken are forgotten, and would run again.")
    if done.live_workers:
        click.echo(
            f"These workers hold leases: {plain(some_of(done.live_workers))}. Any that has "
            "connected since the restore may already have repeated commands.",
            err=True,
        )
