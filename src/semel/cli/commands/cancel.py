"""`semel cancel`"""

import click

from semel.cli import options
from semel.cli.deciding import decision_options, require_command
from semel.cli.output import print_json, say
from semel.cli.story import headline
from semel.core.command import Command
from semel.core.command import as_json as command_json
from semel.core.errors import Error
from semel.operations import cancelling
from semel.runtime import deciding
from semel.runtime.engine import Engine


@click.command("cancel")
@decision_options
@click.option("--interrupt", is_flag=True, help="Cut off an async handler that is running.")
@click.option("--attempt", type=int, metavar="N", help="Refuse unless this attempt is its latest.")
def command(
    id: str,
    note: str | None,
    version: int | None,
    actor: str,
    app: str | None,
    url: str | None,
    as_json: bool,
    interrupt: bool,
    attempt: int | None,
) -> None:
    """Allow no further attempt, ever. An effect under way runs on, unless it is interrupted."""
    by = deciding.signature(actor, note, version)

    async def cancel(engine: Engine) -> tuple[Command, cancelling.Stopping]:
        await require_command(engine, id, app)
        return await cancelling.cancel(engine, id, by, interrupt=interrupt, attempt=attempt)

    cancelled, stopping = options.with_ledger(url, cancel)
    if as_json:
        outcome = {"stopped": stopping.stopped, "stillRunning": list(stopping.running)}
        print_json(command_json(cancelled) | outcome)
    else:
        say(headline(cancelled))
        if interrupt and not stopping.running:
            say("It was stopped." if stopping.stopped else "Nothing was stopped.")
    if warning := cancelling.warning(stopping, interrupt=interrupt):
        if interrupt:
            raise Error(f"no further attempt will begin. {warning}")
        say(warning, err=True)
