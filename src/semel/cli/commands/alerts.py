"""`semel alerts`"""

import sys

import click

from semel.app import App, binding_of
from semel.cli import EXIT_FAILED
from semel.cli.loading import load_app
from semel.cli.output import say
from semel.core.errors import InvalidInput
from semel.operations import alerts


@click.group("alerts")
def command() -> None:
    """Try where alerts go."""


@command.command("test")
@click.argument("spec", metavar="[APP]", required=False)
def try_addresses(spec: str | None) -> None:
    """Send a message to each address of $SEMEL_ALERTS and of the app. It needs no ledger."""
    app = App("semel") if spec is None else load_app(spec)
    found = alerts.configured(binding_of(app).registry)
    if found is None:
        raise InvalidInput(
            "no address is set: set SEMEL_ALERTS, or name an app that calls app.alerts"
        )
    body = f"Alerts will come here when something needs a person.\n{found.link}/console/"
    refused = False
    for address in found.addresses.values():
        took = address.send(f"{app.name}: a test of alerts", body)
        say(
            f"{address.name} took it." if took else f"{address.name} refused it, or did not answer."
        )
        refused |= not took
    sys.exit(EXIT_FAILED if refused else 0)
