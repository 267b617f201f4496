"""New keys that look like keys in the ledger, as when a file was saved again on another system."""

from __future__ import annotations

from functools import partial
from itertools import takewhile

from semel.cli.batch.lookalikes import DIFFERENCE, as_seen
from semel.cli.batch.spool import Spool
from semel.cli.batch.survey import _stored_name
from semel.cli.batch.validation import FAULTS_SHOWN
from semel.cli.output import plain
from semel.core.errors import InvalidInput
from semel.runtime.definition import Definition
from semel.runtime.engine import Engine, open_existing
from semel.store import rows, spellings
from semel.store.database import Tx


async def refuse_twins(url: str, app: str, action: Definition, spool: Spool, prefix: str) -> None:
    """Every key of the file begins with `prefix`."""
    faults = []
    async with open_existing(url) as engine:
        name = await _stored_name(engine, app, action)
        odd = await _odd_keys(engine, app, name, prefix)
        for batch in spool.batches():
            forms = ((line, key, as_seen(key)) for line, key, _ in batch)
            suspects = [
                (line, key, form) for line, key, form in forms if form != key or form in odd
            ]
            if not suspects:
                continue
            wanted = [(app, name, each) for _, *both in suspects for each in both]
            found = await engine.ledger.read(partial(_stored_among, wanted))
            for line, key, form in suspects:
                if key not in found and (twin := form if form in found else odd.get(form)):
                    faults.append(plain(f"  line {line}: the key {key!a} is stored as {twin!a}"))
            if len(faults) >= FAULTS_SHOWN:
                break
    if faults:
        heading = (
            f"some keys differ from keys in the ledger {DIFFERENCE}, so their rows would run "
            "again; nothing was accepted. Write them as they are stored, or remove the rows"
        )
        raise InvalidInput("\n".join([heading, *faults[:FAULTS_SHOWN]]))


async def _stored_among(wanted: list[rows.Identity], tx: Tx) -> set[str]:
    return {record.key for record in (await rows.by_keys(tx, wanted)).values()}


async def _odd_keys(engine: Engine, app: str, action: str, prefix: str) -> dict[str, str]:
    """Stored keys that are not written as they are seen, by how they are seen."""
    prefix = "".join(takewhile(str.isascii, prefix))[:-1]  # an accent may join the last letter
    odd: dict[str, str] = {}
    after: str | None = ""
    while after is not None:
        page = partial(spellings.beyond_ascii, app, action, prefix, after)
        keys, after = await engine.ledger.read(page)
        odd.update((form, key) for key in keys if (form := as_seen(key)) != key)
    return odd
