"""`semel erase`"""

import sys

import click

from semel.cli import EXIT_UNFINISHED, options
from semel.cli.output import counted, print_json, say
from semel.core.limits import checked_name
from semel.operations import privacy
from semel.runtime.deciding import signature

_IDS_SHOWN = 20


@click.command("erase")
@click.argument("subject")
@options.rewrite_option
@options.actor_option
@options.app_option
@options.url_option
@options.json_option
def command(
    subject: str, rewrite: bool, actor: str, app: str | None, url: str | None, as_json: bool
) -> None:
    """Remove the data of a subject's finished commands for good, keeping their keys.

    The exit status is 3 if some of its commands are unfinished, and so were left as they are.
    """
    by, app = signature(actor, None, None), app and checked_name(app, "--app")
    done = options.with_ledger(
        url, lambda engine: privacy.erase(engine, subject, by, app=app, rewrite=rewrite)
    )
    if as_json:
        print_json(vars(done))
    else:
        say(f"Erased {counted(done.erased, 'command')}.")
        if not done.rewritten:
            say(options.OLD_COPIES)
        if done.unfinished:
            say(f"Unfinished, or still needed: {len(done.unfinished):,}. Erase again later.")
        for id in done.unfinished[:_IDS_SHOWN]:
            say(f"  {id}")
    sys.exit(EXIT_UNFINISHED if done.unfinished else 0)
