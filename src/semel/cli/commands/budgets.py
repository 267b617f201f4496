"""`semel budgets`"""

from typing import Any

import click

from semel.cli.options import app_option, json_option, url_option, with_ledger
from semel.cli.output import print_json, print_table
from semel.operations import usage

_HEADINGS = ("BUDGET", "APP", "FOR", "USED", "CAP", "STATE", "RENEWS (UTC)")


@click.command()
@app_option
@url_option
@json_option
def command(app: str | None, url: str | None, as_json: bool) -> None:
    """Show each budget that has a cap, and how much of it is used."""
    found = [each for each in with_ledger(url, usage.budgets) if app in (None, each["app"])]
    if as_json:
        for budget in found:
            print_json(budget)
        return
    if not found:
        click.echo("No worker has declared a budget with a cap.")
        return
    print_table(_HEADINGS, [row for budget in found for row in _rows(budget)])
    for budget in found:
        if budget["waiting"]:
            click.echo(f"Commands that wait for {budget['name']!r}: {budget['waiting']:,}.")


def _rows(budget: dict[str, Any]) -> list[tuple[str, ...]]:
    def row(whom: str, used: dict[str, Any]) -> tuple[str, ...]:
        amounts = f"{used['used']:,}", f"{budget['cap']:,}"
        renews = (budget["renewsAt"] or "never")[:16].replace("T", " ")
        state = "spent" if used["spent"] else "has room"
        return budget["name"], budget["app"], whom, *amounts, state, renews

    each = [row(f"{budget['per']} {used['value']}", used) for used in budget["values"]]
    return each or [row(f"each {budget['per']}" if budget["per"] else "all", budget)]
