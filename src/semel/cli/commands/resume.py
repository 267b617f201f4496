"""`semel resume`"""

import asyncio

import click

from semel.cli import options
from semel.cli.output import say
from semel.operations.actions import app_with
from semel.runtime import deciding


@click.command("resume")
@click.argument("action")
@options.actor_option
@options.note_option
@options.app_option
@options.url_option
def command(action: str, actor: str, note: str | None, app: str | None, url: str | None) -> None:
    """Let the commands of a paused action begin again."""

    async def resume() -> None:
        async with options.existing_ledger(url) as engine:
            owner = await app_with(engine, action, app)
            changed = await deciding.resume(
                engine, owner, action, deciding.signature(actor, note, None)
            )
        say(f"{action} of the app {owner} {'is resumed' if changed else 'was not paused'}.")

    asyncio.run(resume())
