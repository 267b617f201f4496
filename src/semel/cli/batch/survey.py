"""What the ledger already knows of a file's rows."""

from __future__ import annotations

from collections.abc import AsyncIterator
from functools import partial
from typing import Any, NamedTuple

from semel.cli.batch.spool import Row, Spool
from semel.core.record import Record
from semel.runtime.action import Action
from semel.runtime.engine import Engine
from semel.store import policy, rows
from semel.store.database import Tx


class Standing(NamedTuple):
    row: Row
    record: Record | None  # None if its key is new
    differing: list[str]

    @property
    def conflict(self) -> str:
        return f"the key was already used with a different {', '.join(self.differing)}"


async def standings(
    engine: Engine, action: Action[..., Any], spool: Spool, *, stories: bool = False
) -> AsyncIterator[list[Standing]]:
    app = action._binding.registry.name
    stored = await _stored_name(engine, app, action)

    async def read(batch: list[Row], tx: Tx) -> dict[rows.Identity, Record]:
        found = await rows.by_keys(tx, [(app, stored, row.key) for row in batch])
        if stories:
            await rows.with_stories(tx, list(found.values()))
        return found

    for batch in spool.batches():
        found = await engine.ledger.read(partial(read, batch))
        records = (found.get((app, stored, row.key)) for row in batch)
        yield [
            Standing(row, record, action._codec.differing(record, row.args) if record else [])
            for row, record in zip(batch, records, strict=True)
        ]


async def _stored_name(engine: Engine, app: str, action: Action[..., Any]) -> str:
    """It follows a `renamed_from` that the ledger has not been told of yet."""
    known, name, former = engine.ledger.policy, action.name, action._renamed_from
    if former is None:
        return known.stored_name(app, name)
    return await engine.ledger.read(
        lambda tx: policy.stored_name_after_rename(tx, known, app, name, former)
    )
