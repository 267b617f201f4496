"""`semel dismiss`"""

from typing import Any

import click

from semel.cli.deciding import decide, decision_options
from semel.operations.decisions import Dismiss


@click.command("dismiss")
@decision_options
def command(**common: Any) -> None:
    """Take a failed undo or a dead letter off the list of what needs a person."""
    decide(Dismiss(), **common)
