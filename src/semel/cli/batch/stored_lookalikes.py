"""New keys that look like keys in the ledger, as when a file was saved again on another system."""

from __future__ import annotations

from itertools import takewhile

from semel.cli.batch.lookalikes import DIFFERENCE, as_seen
from semel.cli.batch.spool import Spool
from semel.cli.batch.validation import FAULTS_SHOWN
from semel.cli.output import plain
from semel.core.errors import InvalidInput
from semel.operations import commands, keys
from semel.runtime.definition import Definition
from semel.runtime.engine import Engine, open_existing


async def refuse_stored_lookalikes(
    url: str, app: str, action: Definition, spool: Spool, prefix: str
) -> None:
    """Refuse a file whose new keys look like stored ones. Its keys all begin with `prefix`."""
    faults = []
    async with open_existing(url) as engine:
        name = await keys.stored_name(engine, app, action)
        odd = await _odd_keys(engine, app, name, prefix)
        for batch in spool.batches():
            forms = ((line, key, as_seen(key)) for line, key, *_ in batch)
            suspects = [
                (line, key, form) for line, key, form in forms if form != key or form in odd
            ]
            if not suspects:
                continue
            wanted = [each for _, *both in suspects for each in both]
            found = await commands.by_key(engine, app, name, wanted)
            for line, key, form in suspects:
                if key not in found and (lookalike := form if form in found else odd.get(form)):
                    faults.append(
                        plain(f"  line {line}: the key {key!a} is stored as {lookalike!a}")
                    )
            if len(faults) >= FAULTS_SHOWN:
                break
    if faults:
        heading = (
            f"some keys differ from keys in the ledger {DIFFERENCE}, so their rows would run "
            "again; nothing was accepted. Write them as they are stored, or remove the rows"
        )
        raise InvalidInput("\n".join([heading, *faults[:FAULTS_SHOWN]]))


async def _odd_keys(engine: Engine, app: str, action: str, prefix: str) -> dict[str, str]:
    """Stored keys with invisible or decomposed characters, by the form that a person sees."""
    prefix = "".join(takewhile(str.isascii, prefix))[:-1]  # an accent may join the last letter
    stored = keys.beyond_ascii(engine, app, action, prefix)
    return {form: key async for key in stored if (form := as_seen(key)) != key}
