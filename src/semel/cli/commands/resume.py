"""`semel resume`"""

import click

from semel.cli import options
from semel.cli.output import say
from semel.operations.actions import app_with
from semel.runtime import deciding
from semel.runtime.engine import Engine


@click.command("resume")
@click.argument("action")
@options.actor_option
@options.note_option
@options.app_option
@options.url_option
def command(action: str, actor: str, note: str | None, app: str | None, url: str | None) -> None:
    """Let the commands of a paused action begin again."""
    by = deciding.signature(actor, note, None)

    async def resume(engine: Engine) -> None:
        owner = await app_with(engine, action, app)
        changed = await deciding.resume(engine, owner, action, by)
        say(f"{action} of the app {owner} {'is resumed' if changed else 'was not paused'}.")

    options.with_ledger(url, resume)
