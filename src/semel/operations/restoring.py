"""What must follow a restore from backup, or the promotion of a replica."""

from __future__ import annotations

from semel.runtime.engine import Engine
from semel.store import restoring


async def mark_restored(engine: Engine, actor: str) -> restoring.Restored:
    ledger = engine.ledger
    seen = ledger.mark_left_here()
    return await ledger.transact(lambda session: restoring.mark_restored(session, actor, seen))
