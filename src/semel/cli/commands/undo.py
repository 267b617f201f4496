"""`semel undo`"""

from typing import Any

import click

from semel.cli.deciding import decide, decision_options
from semel.operations.decisions import Undo


@click.command("undo")
@decision_options
def command(**common: Any) -> None:
    """Take back what a finished command or workflow did, by the undos that the app declares."""
    decide(Undo(), **common)
