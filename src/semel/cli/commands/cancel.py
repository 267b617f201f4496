"""`semel cancel`"""

from typing import Any

import click

from semel.cli.deciding import decide, decision_options
from semel.operations.decisions import Cancel


@click.command("cancel")
@decision_options
def command(**common: Any) -> None:
    """Allow no further attempt, ever. An effect under way is not interrupted."""
    decide(Cancel(), **common)
