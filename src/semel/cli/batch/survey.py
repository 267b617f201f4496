"""What the ledger already knows of a file's rows."""

from __future__ import annotations

from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import NamedTuple

from semel.cli.batch.spool import Row, Spool
from semel.cli.batch.validation import FAULTS_SHOWN
from semel.core.errors import NotFound
from semel.core.record import Record
from semel.core.rule import FINISHED
from semel.operations import commands, keys, ledgers
from semel.runtime.definition import Definition
from semel.runtime.engine import Engine, open_existing


class RowStatus(NamedTuple):
    row: Row
    record: Record | None  # None if its key is new
    differing: list[str]

    @property
    def conflict(self) -> str:
        return f"the key was already used with a different {', '.join(self.differing)}"


async def statuses(
    engine: Engine, app: str, action: Definition, spool: Spool, *, stories: bool = False
) -> AsyncIterator[list[RowStatus]]:
    stored = await keys.stored_name(engine, app, action)
    for batch in spool.batches():
        found = await commands.by_key(engine, app, stored, (r.key for r in batch), stories=stories)
        records = (found.get(row.key) for row in batch)
        yield [
            RowStatus(row, record, action.codec.differing(record, row.args) if record else [])
            for row, record in zip(batch, records, strict=True)
        ]


@dataclass
class Survey:
    label: str  # of the ledger
    exists: bool = True
    new: int = 0
    replayed: int = 0
    unfinished: int = 0  # among the replayed
    conflicting: int = 0
    conflicts: list[RowStatus] = field(default_factory=list)  # the first few

    def add(self, row_status: RowStatus) -> None:
        if row_status.record is None:
            self.new += 1
        elif row_status.differing:
            self.conflicting += 1
            if len(self.conflicts) < FAULTS_SHOWN:
                self.conflicts.append(row_status)
        else:
            self.replayed += 1
            self.unfinished += row_status.record.state not in FINISHED


async def survey(url: str, app: str, action: Definition, spool: Spool) -> Survey:
    """Count the rows that are new, replayed or in conflict. It creates and writes nothing."""
    found = Survey(ledgers.label_at(url))
    try:
        async with open_existing(url) as engine:
            async for batch in statuses(engine, app, action, spool):
                for row_status in batch:
                    found.add(row_status)
    except NotFound:
        found.exists, found.new = False, spool.count
    return found


async def hasten_doubts(url: str, app: str, action: Definition, spool: Spool) -> None:
    async with open_existing(url) as engine:
        async for batch in statuses(engine, app, action, spool):
            await commands.hasten_checks(engine, [record for _, record, _ in batch if record])
