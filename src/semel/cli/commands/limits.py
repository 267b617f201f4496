"""`semel limits`"""

from typing import Any

import click

from semel.cli.options import app_option, json_option, url_option, with_ledger
from semel.cli.output import print_json, print_table
from semel.operations import usage

_HEADINGS = ("LIMIT", "APP", "FOR", "RUNNING", "STARTS", "ACTIONS")


@click.command()
@app_option
@url_option
@json_option
def command(app: str | None, url: str | None, as_json: bool) -> None:
    """Show each limit, and how much of it is used now."""
    found = [each for each in with_ledger(url, usage.limits) if app in (None, each["app"])]
    if as_json:
        for limit in found:
            print_json(limit)
    elif found:
        print_table(_HEADINGS, [row for limit in found for row in _rows(limit)])
    else:
        click.echo("No worker has declared a limit.")


def _rows(limit: dict[str, Any]) -> list[tuple[str, ...]]:
    def row(whom: str, used: dict[str, Any]) -> tuple[str, ...]:
        running = f" of {limit['concurrency']}" if limit["concurrency"] else ""
        starts = f"{used['starts']} of {limit['rate']}" if limit["rate"] else ""
        name, actions = limit["name"] or "(its own)", ", ".join(limit["actions"])
        return name, limit["app"], whom, f"{used['running']}{running}", starts, actions

    each = [row(f"{limit['per']} {used['value']}", used) for used in limit["values"]]
    return each or [row(f"each {limit['per']}" if limit["per"] else "all", limit)]
