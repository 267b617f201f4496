"""`semel retry`"""

import json
from typing import Any

import click

from semel.cli import options
from semel.cli.deciding import decide, decision_options
from semel.core.errors import InvalidInput
from semel.operations.decisions import RetryWithText

_WRITTEN_AS_TEXT = ("str", "bytes", "decimal")
_FORCE_HELP = "Though in doubt (needs --version), diverged, or passed over by its workflow."


@click.command("retry")
@click.option("--force", is_flag=True, help=_FORCE_HELP)
@click.option("--set", "words", metavar="NAME=VALUE", multiple=True, help="Correct an argument.")
@decision_options
def command(force: bool, words: tuple[str, ...], **common: Any) -> None:
    """Allow a command that did not happen to be tried again."""
    decide(RetryWithText(force, options.assignments(words), _read), **common)


def _read(name: str, text: str, former: Any, kinds: set[str] | None) -> Any:
    """Text stays text where the type allows, so that an account `007` keeps its zeros."""
    if text == "null" and kinds and "nullable" in kinds:
        return None
    takes_text = kinds and not kinds.isdisjoint(_WRITTEN_AS_TEXT)
    if isinstance(former, str) or (former is None and takes_text):
        return text
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        if former is None or takes_text or (kinds and "unknown" in kinds):
            return text
        raise InvalidInput(f"--set {name}: it is not text, so write its value as JSON") from None
