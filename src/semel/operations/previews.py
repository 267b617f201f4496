"""What a decision would come to. It is made by the code that makes it for real, and rolled back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from semel.core.decisions import Signature
from semel.core.record import Record
from semel.runtime import deciding
from semel.runtime.engine import Engine
from semel.store import rows
from semel.store.database import Tx


async def subjects(engine: Engine, ids: Sequence[str]) -> dict[str, Record]:
    """Those of these commands that the app has, with their histories."""

    async def read(tx: Tx) -> list[Record]:
        return await rows.with_stories(tx, await rows.by_ids(tx, list(ids)))

    found = await engine.ledger.read(read)
    return {record.id: record for record in found if record.app == engine.registry.name}


async def corrected(engine: Engine, command: str, args: Mapping[str, Any], by: Signature) -> Record:
    """The command as a retry with these arguments would leave it. Raises what that would."""
    return await engine.ledger.dry_run(lambda s: deciding.retry(s, engine, command, by, args=args))
