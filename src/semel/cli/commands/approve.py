"""`semel approve`"""

from typing import Any

import click

from semel.cli.deciding import decide, decision_options
from semel.operations.decisions import Approve


@click.command("approve")
@decision_options
def command(**common: Any) -> None:
    """Let a held command run."""
    decide(Approve(), **common)
