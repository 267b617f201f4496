"""`semel drain`"""

import asyncio

import click

from semel.cli.options import duration_option, existing_ledger, json_option, url_option
from semel.cli.output import plain, print_json
from semel.operations import workers


@click.command()
@click.argument("worker")
@duration_option("--wait", "5m", "How long to wait for it to leave; 0 only asks.")
@url_option
@json_option
def command(worker: str, wait: float, url: str | None, as_json: bool) -> None:
    """Have a worker finish what it is running, and leave.

    WORKER is an id from `semel workers`, or the beginning of one.
    """
    asyncio.run(_drain(worker, wait, url, as_json))


async def _drain(name: str, wait_seconds: float, url: str | None, as_json: bool) -> None:
    async with existing_ledger(url) as engine:
        worker = await workers.ask_to_leave(engine, name)
        if wait_seconds:
            worker = await workers.until_left(engine, worker, wait_seconds)
    if as_json:
        print_json(workers.as_json(engine, worker))
    else:
        click.echo(f"{plain(worker.id)} {'has left' if worker.state == 'left' else 'is leaving'}.")
