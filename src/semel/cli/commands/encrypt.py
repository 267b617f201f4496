"""`semel encrypt`"""

import sys

import click

from semel.cli import EXIT_UNFINISHED, options
from semel.cli.output import counted, say
from semel.core.errors import InvalidInput
from semel.operations import privacy


@click.command("encrypt")
@click.option("--new-key", is_flag=True, help="Only print a new random key.")
@options.rewrite_option
@options.url_option
def command(new_key: bool, rewrite: bool, url: str | None) -> None:
    """Put all that is in the ledger under the first key of $SEMEL_ENCRYPTION_KEYS.

    Workers may go on meanwhile. The exit status is 3 if another key is still needed afterwards.
    """
    if new_key:
        if rewrite or url:
            raise InvalidInput("--new-key only prints a key, so leave out the other options")
        return say(privacy.new_key())
    done = options.with_ledger(url, lambda engine: privacy.encrypt_all(engine, rewrite=rewrite))
    say(f"Encrypted {counted(done.rows, 'row')} with the key {done.key}.")
    if done.unreadable:
        say(f"{counted(done.unreadable, 'value')} could not be read with any key, and stay so.")
    if done.still_needed:
        say(f"Keep {', '.join(done.still_needed)}: a process has since started with it first.")
    elif not done.unreadable:
        say("No other key is needed, except for backups and snapshots from before.")
    if not done.rewritten:
        say(options.OLD_COPIES)
    sys.exit(EXIT_UNFINISHED if done.still_needed or done.unreadable else 0)
