"""`semel resources`"""

import click

from semel.cli import options, planning
from semel.cli.output import print_json, say
from semel.core.command import as_json as command_as_json
from semel.operations.runs import RESOURCE_STATES


@click.command("resources")
@click.option("--state", type=click.Choice(RESOURCE_STATES, case_sensitive=False))
@click.option("--run", metavar="RUN", help="Only those of this run.")
@click.option("--limit", type=int, default=100, show_default=True)
@click.option("--after", metavar="ID", help="The last resource of the page before.")
@click.option("--revert", metavar="ID", help="Take this one down, or try that again.")
@options.actor_option
@options.app_option
@options.url_option
@options.json_option
def command(
    state: str | None,
    run: str | None,
    limit: int,
    after: str | None,
    revert: str | None,
    actor: str,
    app: str | None,
    url: str | None,
    as_json: bool,
) -> None:
    """Show what commands have put up, and what became of it."""
    if revert is not None:
        if state or run or after:
            say("--state, --run and --after only filter the list, and not --revert.", err=True)
        ordered = planning.with_plans(app, url, lambda plans: plans.revert(revert, actor=actor))
        if as_json:
            print_json(command_as_json(ordered))
        else:
            say(f"A worker will take it down, as the command {ordered.id}.")
        return
    found = planning.with_plans(
        app, url, lambda plans: plans.resources(state=state, run=run, limit=limit, after=after)
    )
    if as_json:
        planning.print_rows(found, {}, as_json)
    else:
        planning.print_resources(found)
    if len(found) == limit:
        say(f"There may be more: add --after {found[-1]['id']}", err=True)
