"""What the commands that need no app code share."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

import click

from semel.cli import options
from semel.cli.options import F
from semel.cli.output import print_json, say
from semel.cli.story import headline
from semel.core import command as views
from semel.core.decisions import Signature
from semel.core.errors import InvalidInput, NotFound
from semel.core.record import Record
from semel.core.rule import State
from semel.core.spelling import suggestion
from semel.runtime import deciding, reading
from semel.runtime.engine import Engine
from semel.store import catalog
from semel.store.session import Session

Step = Callable[[Session, Engine, str, Signature], Coroutine[Any, Any, Record]]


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
            f"there is no command with the id {id!r:.80} in {engine.ledger.label}; "
            "`semel list --key KEY` finds an id"
        )
    if app not in (None, record.app):
        raise NotFound(f"the command {id} belongs to the app {record.app!r}")
    return record


def decide(
    step: Step,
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
            return await deciding.decide(engine, lambda session: step(session, engine, id, by))

    command = asyncio.run(commit())
    if as_json:
        print_json(views.as_json(command))
        return
    say(headline(command))
    if command.state == State.PENDING:
        say("It runs under `semel worker`, or when its `semel run` or `semel call` is repeated.")


async def app_with(engine: Engine, action: str, app: str | None) -> str:
    """The one app that has this action. Pausing a typo would stop nothing, so it is refused."""
    policy = engine.ledger.policy
    known = set(policy.paused)
    for source in (catalog.served, catalog.with_commands):
        known |= await engine.ledger.read(source)
        known = {pair for pair in known if app in (None, pair[0])}
        apps = sorted(name for name, stored in known if policy.stored_name(name, action) == stored)
        if len(apps) > 1:
            raise InvalidInput(f"{' and '.join(apps)} each have {action!r}; choose one with --app")
        if apps:
            return apps[0]
    hint = suggestion(action, {policy.shown_name(*pair) for pair in known})
    of_app = "" if app is None else f" of the app {app!r}"
    raise NotFound(f"the ledger knows no action {action!r:.80}{of_app}{hint}")
