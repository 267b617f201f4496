"""`semel prune`"""

import asyncio

import click

from semel.cli.options import existing_ledger, json_option, url_option
from semel.cli.output import print_json
from semel.core.durations import seconds
from semel.core.errors import NotFound
from semel.core.limits import checked_name
from semel.operations.findings import some_of
from semel.operations.pruning import prune
from semel.runtime.engine import Engine
from semel.store import health
from semel.store.pruning import Pruned


@click.command()
@click.option(
    "--older-than",
    required=True,
    metavar="DURATION",
    help="Prune commands that finished longer ago than this, such as 30d.",
)
@click.option("--app", metavar="NAME", help="Only this app's commands.")
@click.option("--action", metavar="NAME", help="Only this action's commands.")
@click.option(
    "--forget-keys", is_flag=True, help="Delete whole commands, so that their keys can run again."
)
@url_option
@json_option
def command(
    older_than: str,
    app: str | None,
    action: str | None,
    forget_keys: bool,
    url: str | None,
    as_json: bool,
) -> None:
    """Drop old commands' arguments and results, keeping their keys."""
    age = seconds(older_than, "--older-than")
    done = asyncio.run(_prune(url, age, app, action, forget_keys))
    if as_json:
        counts = {"pruned": done.commands, "spared": done.spared}
        sizes = {"payloadBytes": done.payload_bytes, "savedBytes": done.saved_bytes}
        print_json({**counts, **sizes, "keysForgotten": forget_keys})
        return
    amount = f"{done.commands:,} commands ({done.payload_bytes:,} bytes of payload)"
    if forget_keys:
        click.echo(f"Deleted {amount}. Their keys can run again.")
    else:
        click.echo(f"Dropped the arguments, results and notes of {amount}. Their keys are kept.")
    if done.saved_bytes < 0:
        click.echo(
            f"That saved no room: their rows grew by {-done.saved_bytes:,} bytes, as the hashes "
            "that are kept of their arguments are larger than those were."
        )
    elif done.commands:
        click.echo(f"That freed {done.saved_bytes:,} bytes in their rows. Files do not shrink.")
    if done.spared:
        click.echo(f"Spared {done.spared:,} that a workflow, hook, handler or conflict needs.")


async def _prune(
    url: str | None, age: float, app: str | None, action: str | None, forget_keys: bool
) -> Pruned:
    async with existing_ledger(url) as engine:
        total = Pruned()
        for its_app, stored in await _chosen(engine, app, action):
            total.add(await prune(engine, age, app=its_app, action=stored, forget_keys=forget_keys))
        return total


async def _chosen(
    engine: Engine, app: str | None, action: str | None
) -> list[tuple[str | None, str | None]]:
    """Apps and stored action names. A name that the ledger does not know is likely a typo."""
    if app is None and action is None:
        return [(None, None)]
    only = None if app is None else checked_name(app, "--app")
    known = await engine.ledger.read(lambda tx: health.every_action(tx, only))
    if not known and app is not None:
        raise NotFound(f"the ledger has no commands of an app {app!r}")
    if action is None:
        return [(app, None)]
    policy = engine.ledger.policy
    if chosen := [t for t in known if policy.stored_name(t.app, action) == t.name]:
        return [(tally.app, tally.name) for tally in chosen]
    names = some_of(sorted({policy.shown_name(t.app, t.name) for t in known})) or "none"
    raise NotFound(f"the ledger has no commands of an action {action!r:.80}; it has: {names}")
