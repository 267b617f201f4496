"""The keys that a ledger already holds for an action, asked before a batch is run."""

from __future__ import annotations

from collections.abc import AsyncIterator
from functools import partial

from semel.runtime.definition import Definition
from semel.runtime.engine import Engine
from semel.store import policy, spellings


async def stored_name(engine: Engine, app: str, action: Definition) -> str:
    """The name that its keys are under, even if the ledger has yet to hear of its rename."""
    known, name, former = engine.ledger.policy, action.name, action.renamed_from
    if former is None:
        return known.stored_name(app, name)
    return await engine.ledger.read(
        lambda tx: policy.stored_name_after_rename(tx, known, app, name, former)
    )


async def beyond_ascii(engine: Engine, app: str, action: str, prefix: str) -> AsyncIterator[str]:
    """The stored keys that begin with `prefix` and hold a character that is not plain ASCII."""
    after: str | None = ""
    while after is not None:
        page = partial(spellings.beyond_ascii, app, action, prefix, after)
        keys, after = await engine.ledger.read(page)
        for key in keys:
            yield key
