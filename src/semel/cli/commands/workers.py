"""`semel workers`"""

import asyncio

import click

from semel.cli.options import existing_ledger, json_option, url_option
from semel.cli.output import print_json, print_table
from semel.core.durations import spoken
from semel.operations import ledgers, workers
from semel.runtime.registry import is_built_in

_HEADINGS = ("WORKER", "APP", "STATE", "VERSION", "LOAD", "SEEN", "ACTIONS")


@click.command()
@url_option
@json_option
def command(url: str | None, as_json: bool) -> None:
    """Show the workers, and those that left or died in the last day."""
    asyncio.run(_show(url, as_json))


async def _show(url: str | None, as_json: bool) -> None:
    async with existing_ledger(url) as engine:
        roster = await workers.roster(engine)
        now = await ledgers.now(engine)
    table = []
    for worker in roster:
        shown = workers.as_json(engine, worker)
        if as_json:
            print_json(shown)
        else:
            own = ", ".join(a for a in shown["actions"] if not is_built_in(a))
            seen = f"{spoken(max(0, round(now - worker.seen_at)))} ago"
            load = f"{worker.running}/{worker.capacity}"
            table.append((worker.id, worker.app, shown["state"], worker.version, load, seen, own))
    if table:
        print_table(_HEADINGS, table)
    elif not as_json:
        click.echo("No workers. Start one with `semel worker APP`.")
