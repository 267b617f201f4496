"""`semel retry`"""

import json
from typing import Any

import click

from semel.cli import options
from semel.cli.deciding import decide, decision_options
from semel.core.decisions import Signature
from semel.core.errors import InvalidInput
from semel.core.payload import plain
from semel.core.record import Record
from semel.runtime import deciding, signatures
from semel.runtime.engine import Engine
from semel.store.session import Session

_WRITTEN_AS_TEXT = ("str", "bytes", "decimal")


@click.command("retry")
@click.option("--force", is_flag=True, help="Though in doubt: it may act twice. Needs --version.")
@click.option("--set", "words", metavar="NAME=VALUE", multiple=True, help="Correct an argument.")
@decision_options
def command(force: bool, words: tuple[str, ...], **common: Any) -> None:
    """Allow a command that did not happen to be tried again."""
    texts = options.assignments(words)

    async def step(session: Session, engine: Engine, id: str, by: Signature) -> Record:
        record = await session.get(id)
        known, stored = await signatures.read(session.tx, record), plain(record.args or "{}")
        args = {
            name: _read(name, text, stored.get(name), known and known.arguments.kinds([name]))
            for name, text in texts.items()
        }
        return await deciding.retry(session, engine, id, by, force=force, args=args or None)

    decide(step, **common)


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
