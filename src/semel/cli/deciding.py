"""What `semel retry`, `resolve`, `approve` and the other decisions share."""

import asyncio

import click

from semel.cli import options
from semel.cli.options import F
from semel.cli.output import print_json, say
from semel.cli.story import headline
from semel.core import command as views
from semel.core.errors import NotFound
from semel.core.record import Record
from semel.core.rule import State
from semel.operations import decisions, ledgers
from semel.runtime import deciding, reading
from semel.runtime.engine import Engine


def decision_options(function: F) -> F:
    version_help = "Refuse if the command is no longer at this version."
    for option in (
        options.json_option,
        options.url_option,
        options.app_option,
        options.actor_option,
        click.option("--version", type=int, metavar="N", help=version_help),
        options.note_option,
        click.argument("id"),
    ):
        function = option(function)
    return function


async def require_command(engine: Engine, id: str, app: str | None) -> Record:
    record = await reading.record_by_id(engine, id)
    if record is None:
        raise NotFound(
            f"there is no command with the id {id!r:.80} in {ledgers.label(engine)}; "
            "`semel list --key KEY` finds an id"
        )
    if app not in (None, record.app):
        raise NotFound(f"the command {id} belongs to the app {record.app!r}")
    return record


def decide(
    decision: decisions.Decision,
    *,
    id: str,
    note: str | None,
    version: int | None,
    actor: str,
    app: str | None,
    url: str | None,
    as_json: bool,
) -> None:
    by = deciding.signature(actor, note, version)

    async def commit() -> views.Command:
        async with options.existing_ledger(url) as engine:
            await require_command(engine, id, app)
            return await decisions.decide(engine, id, decision, by)

    command = asyncio.run(commit())
    if as_json:
        print_json(views.as_json(command))
        return
    say(headline(command))
    if command.state == State.PENDING:
        say("It runs under `semel worker`, or when its `semel run` or `semel call` is repeated.")
