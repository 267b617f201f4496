"""`semel approve`"""

from typing import Any

import click

from semel.cli.deciding import decide, decision_options
from semel.operations.decisions import Approve


@click.command("approve")
@decision_options
def command(**common: Any) -> None:
    """Approve a held command. It runs once it has all the approvals that it needs."""
    decide(Approve(), **common)
