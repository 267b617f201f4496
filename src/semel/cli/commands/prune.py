"""`semel prune`"""

import click

from semel.cli.options import actor_option, json_option, url_option, with_ledger
from semel.cli.output import print_json
from semel.core.durations import seconds
from semel.core.errors import InvalidInput
from semel.core.limits import checked_name
from semel.operations import audit
from semel.operations.pruning import prune
from semel.runtime.deciding import signature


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
@click.option("--forget-audit", is_flag=True, help="Also delete what `semel audit` keeps of them.")
@actor_option
@url_option
@json_option
def command(
    older_than: str,
    app: str | None,
    action: str | None,
    forget_keys: bool,
    forget_audit: bool,
    actor: str,
    url: str | None,
    as_json: bool,
) -> None:
    """Drop old commands' arguments and results, keeping their keys."""
    age = seconds(older_than, "--older-than")
    if app is not None:
        checked_name(app, "--app")
    if forget_audit and (action is not None or not forget_keys):
        raise InvalidInput("--forget-audit goes with --forget-keys, and without --action")
    by = signature(actor, None, None)
    done = with_ledger(
        url, lambda engine: prune(engine, age, app=app, action=action, forget_keys=forget_keys)
    )
    if forget_audit:
        with_ledger(url, lambda engine: audit.forget(engine, age, app, by))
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
