"""What must follow a restore from backup, or the promotion of a replica."""

from __future__ import annotations

from semel.runtime.engine import Engine
from semel.store import marks, restoring


async def mark_restored(engine: Engine, actor: str) -> restoring.Restored:
    ledger = engine.ledger
    seen = marks.left_in(ledger.database.mark_file(ledger.id), ledger.id)
    return await ledger.transact(lambda session: restoring.mark_restored(session, actor, seen))
