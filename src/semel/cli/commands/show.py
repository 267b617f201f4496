"""`semel show`"""

import click

from semel.cli import options
from semel.cli.deciding import require_command
from semel.cli.output import print_json, say
from semel.cli.story import next_steps, story
from semel.core import command as views
from semel.operations.actions import pause_of
from semel.runtime.engine import Engine


@click.command("show")
@click.argument("id")
@options.app_option
@options.url_option
@options.json_option
def command(id: str, app: str | None, url: str | None, as_json: bool) -> None:
    """Tell a command's story, and what can be done about it."""

    async def read(engine: Engine) -> tuple[views.Command, bool]:
        record = await require_command(engine, id, app)
        return engine.view(record), pause_of(engine, record.app, record.action) is not None

    found, paused = options.with_ledger(url, read)
    if as_json:
        print_json(views.as_json(found))
        return
    steps = list(next_steps(found, url))
    if paused and found.state == "pending":
        steps.append(f"{found.action} is paused, so this waits for `semel resume`.")
    for line in [*story(found), *([""] if steps else []), *steps]:
        say(line)
