"""`semel signal`"""

from typing import Any

import click

from semel.cli import options
from semel.cli.output import print_json, say
from semel.core.errors import InvalidInput
from semel.operations import signalling


@click.command("signal")
@click.argument("workflow")
@click.argument("key")
@click.argument("name")
@click.option("--value", metavar="TEXT", help="What the workflow receives, as text.")
@click.option("--value-json", metavar="JSON", help="The same, for a value of any other type.")
@click.option("--id", metavar="ID", help="A signal with the same name and id counts once.")
@options.actor_option
@options.app_option
@options.url_option
@options.json_option
def command(
    workflow: str,
    key: str,
    name: str,
    value: Any,
    value_json: str | None,
    id: str | None,
    actor: str,
    app: str | None,
    url: str | None,
    as_json: bool,
) -> None:
    """Send a signal to the workflow under a key."""
    if value_json is not None:
        if value is not None:
            raise InvalidInput("give --value or --value-json, not both")
        value = options.parsed_json(value_json, "--value-json")
    sending = signalling.Sending(workflow, key, name, value, id, actor)
    sent = options.with_ledger(url, lambda engine: signalling.send(engine, sending, app))
    record = sent.workflow
    if as_json:
        about = {"command": record and record.id, "state": record and record.state}
        print_json({"replayed": not sent.is_new, **about})
        return
    say(f"Sent {name!r} to {workflow} {key!r}." if sent.is_new else "It had been sent before.")
    if record is None:
        say("There is no such workflow yet, so the signal is kept for it.")
    elif record.finished_at is not None:
        say(f"That workflow has finished: it is {record.state}.")
