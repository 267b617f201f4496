"""Pruning a whole ledger, in transactions short enough for workers to carry on between them."""

from __future__ import annotations

import asyncio

from semel.runtime.engine import Engine
from semel.store.pruning import Pruned, prune_batch
from semel.store.session import Session

# Where there is one writer, the others poll for their turn this often. A shorter gap
# could starve them.
_GAP_SECONDS = 0.01


async def prune(
    engine: Engine,
    older_than_seconds: float,
    *,
    app: str | None = None,
    action: str | None = None,
    forget_keys: bool = False,
) -> Pruned:
    """The totals of all the batches. `action` is a stored name."""
    ledger = engine.ledger
    before = await ledger.read(lambda tx: tx.now(), quick=True) - older_than_seconds
    total = Pruned(resume_after=0)

    async def next_batch(session: Session) -> Pruned:
        return await prune_batch(
            session.tx,
            before,
            after=total.resume_after or 0,
            app=app,
            action=action,
            forget_keys=forget_keys,
        )

    while total.resume_after is not None:
        total.add(await ledger.transact(next_batch, repeatable=True))
        await asyncio.sleep(_GAP_SECONDS if ledger.database.has_one_writer else 0)
    return total
