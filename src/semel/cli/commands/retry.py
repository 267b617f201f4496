"""`semel retry`"""

import json
from typing import Any

import click

from semel.cli import options
from semel.cli.deciding import decide, decision_options
from semel.core.decisions import Signature
from semel.core.errors import InvalidInput
from semel.core.record import Record
from semel.runtime import deciding
from semel.runtime.engine import Engine
from semel.store.session import Session


@click.command("retry")
@click.option("--force", is_flag=True, help="Though in doubt: it may act twice. Needs --version.")
@click.option("--set", "words", metavar="NAME=VALUE", multiple=True, help="Correct an argument.")
@decision_options
def command(force: bool, words: tuple[str, ...], **common: Any) -> None:
    """Allow a command that did not happen to be tried again."""
    texts = options.assignments(words)

    async def step(session: Session, engine: Engine, id: str, by: Signature) -> Record:
        stored = json.loads((await session.get(id)).args or "{}")
        args = {name: _like(stored.get(name), name, text) for name, text in texts.items()}
        return await deciding.retry(session, engine, id, by, force=force, args=args or None)

    decide(step, **common)


def _like(former: Any, name: str, text: str) -> Any:
    """Without the app's code, the stored value is all that tells the type."""
    if isinstance(former, str):
        return text
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        if former is None:
            return text
        raise InvalidInput(f"--set {name}: it is not text, so write its value as JSON") from None
