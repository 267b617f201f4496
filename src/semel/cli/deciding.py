"""What `semel retry`, `resolve`, `approve` and the other decisions share."""

import click

from semel.cli import options
from semel.cli.output import print_json, say
from semel.cli.story import headline
from semel.core import command as views
from semel.core.errors import NotFound
from semel.core.record import Record
from semel.core.rule import State
from semel.operations import decisions, ledgers
from semel.runtime import deciding, reading
from semel.runtime.engine import Engine

_VERSION_HELP = "Refuse if the command is no longer at this version."

decision_options = options.all_of(
    click.argument("id"),
    options.note_option,
    click.option("--version", type=int, metavar="N", help=_VERSION_HELP),
    options.actor_option,
    options.app_option,
    options.url_option,
    options.json_option,
)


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

    async def commit(engine: Engine) -> views.Command:
        await require_command(engine, id, app)
        return await decisions.decide(engine, id, decision, by)

    command = options.with_ledger(url, commit)
    if as_json:
        print_json(views.as_json(command))
        return
    say(headline(command))
    if command.state == State.PENDING:
        say("It runs under `semel worker`, or when its `semel run` or `semel call` is repeated.")
