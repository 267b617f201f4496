"""`semel pause`"""

import click

from semel.cli import options
from semel.cli.output import say
from semel.operations.actions import app_with
from semel.runtime import deciding
from semel.runtime.engine import Engine


@click.command("pause")
@click.argument("action")
@options.note_option
@options.actor_option
@options.app_option
@options.url_option
def command(action: str, note: str | None, actor: str, app: str | None, url: str | None) -> None:
    """Begin no more commands of an action, on any worker."""
    by = deciding.signature(actor, note, None)

    async def pause(engine: Engine) -> None:
        owner = await app_with(engine, action, app)
        changed = await deciding.pause(engine, owner, action, by)
        state = "is paused. Commands under way will finish" if changed else "was already paused"
        say(f"{action} of the app {owner} {state}.")

    options.with_ledger(url, pause)
