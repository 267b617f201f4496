"""Options that many commands share, and the ledger they lead to."""

import contextlib
import getpass
import os
from contextlib import AbstractAsyncContextManager

import click

from semel.runtime.engine import Engine, open_existing
from semel.store.database import DEFAULT_URL

url_option = click.option(
    "--url",
    metavar="URL",
    help=f"The ledger. By default the app's, else $SEMEL_URL, else {DEFAULT_URL}.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")


def ledger_url(url: str | None) -> str:
    return url or os.environ.get("SEMEL_URL") or DEFAULT_URL


def existing_ledger(url: str | None) -> AbstractAsyncContextManager[Engine]:
    """For commands that need no app code. It starts no work and creates no ledger."""
    return open_existing(ledger_url(url))


def default_actor() -> str:
    with contextlib.suppress(KeyError, OSError):  # a container's user may have no name
        return f"cli:{getpass.getuser()}"
    return "cli"
