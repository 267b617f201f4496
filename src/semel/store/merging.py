"""Takes a snapshot's rows into a ledger that may already hold some of them.

A command that both hold is one command seen at two times, so one history must be the beginning
of the other, and the longer wins. Anything else means that the key was used in two places. Then
either answer may have been given to a caller, and the whole snapshot is refused.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from semel.core import attempts
from semel.core.command import moment, shown_args, shown_result
from semel.core.errors import InvalidInput
from semel.core.record import Record
from semel.store import budget_upkeep, copying, counting, policy, restoring, rows
from semel.store.copying import COMMANDS, HISTORY, SnapshotRow
from semel.store.database import Batch, Row
from semel.store.extensions import EXTENSIONS
from semel.store.layout import Table
from semel.store.session import Session

_BATCH_ROWS = 512
_BATCH_BYTES = 8 * 1024 * 1024
# Two lines of history are the same line if these columns agree. Their text is not compared, as
# pruning may have dropped it from one copy.
_LINE_IDENTITY = ("at", "event", "attempt", "actor")


@dataclass
class Merged:
    added: int = 0
    updated: int = 0  # the snapshot knew more of them
    unchanged: int = 0
    doubted: int = 0  # they were running when the snapshot was taken
    kept: dict[str, int] = field(default_factory=dict)  # differing rows, by their other table


async def merge(session: Session, entries: Iterable[SnapshotRow], actor: str) -> Merged:
    tx = session.tx
    await tx.lock(["import"])
    await counting.note_rewrite(tx, session.now)
    merger = _Merger(session, await copying.carried(tx))
    for batch in _batches(entries):
        try:
            await merger.take(batch)
        except Exception as error:
            if not tx.is_refusal_of_values(error):
                raise
            cause = str(error).partition("\n")[0]  # later lines quote the row, secrets and all
            raise InvalidInput(f"{batch[0].place} or soon after: {cause}") from None
    await merger.finish(actor)
    return merger.merged


def _batches(entries: Iterable[SnapshotRow]) -> Iterator[list[SnapshotRow]]:
    batch: list[SnapshotRow] = []
    size = 0
    for entry in entries:
        full = len(batch) >= _BATCH_ROWS or size >= _BATCH_BYTES
        if batch and (full or entry.table != batch[0].table):
            yield batch
            batch, size = [], 0
        batch.append(entry)
        size += entry.size
    if batch:
        yield batch


def _two_histories(record: Record) -> InvalidInput:
    return InvalidInput(
        f"the ledger already has {record.app}/{record.action} {record.key!r} with another "
        "history, so its effect may have happened in both places. Import into an empty ledger "
        "to compare the two"
    )


def _require_readable(entry: SnapshotRow) -> None:
    """One row that cannot be read would break every listing, and every claim, that met it."""
    try:
        for column in ("at", "created_at", "changed_at", "began_at", "finished_at"):
            moment(entry.row.get(column) or 0)
        if entry.table == COMMANDS:
            record = Record(**entry.row)
            shown_args(record), shown_result(record), dict(record.facts.notes)
            budget_upkeep.require_readable(record)
            if record.unreadable:
                raise ValueError
    except (ValueError, TypeError, LookupError, ArithmeticError, OSError, RecursionError):
        raise InvalidInput(f"{entry.place}: a time or a JSON column cannot be read") from None


def _length(record: Record) -> int:
    return record.lines or len(record.implied_story())


class _Merger:
    def __init__(self, session: Session, tables: dict[str, Table]) -> None:
        self.merged = Merged()
        self._session = session
        self._tx = session.tx
        self._tables = tables
        self._spending = budget_upkeep.Import(session)
        self._live: list[str] = []
        self._lanes: set[tuple[str, str]] = set()
        self._policy_changed = False
        self._parked: set[str] = set()  # workflows whose parked copy was taken from the snapshot
        # Workflows that wait for a command only in the copy of it that is out of date.
        self._waiting_here: set[str] = set()
        self._waiting_there: set[str] = set()

    async def take(self, batch: list[SnapshotRow]) -> None:
        table = self._tables.get(batch[0].table)
        if table is None:
            raise InvalidInput(f"{batch[0].place}: a snapshot has no table {batch[0].table!r:.80}")
        values = [copying.checked_values(table, entry) for entry in batch]
        for entry in batch if table.name in (COMMANDS, HISTORY) else ():
            _require_readable(entry)
        if table.name == COMMANDS:
            named = (dict(zip(table.columns, row, strict=True)) for row in values)
            await self._take_commands([replace(Record(**row), queue="") for row in named])
        elif table.name == HISTORY:
            await self._take_history(values)
        elif table.name == budget_upkeep.SPENDING:
            await self._spending.take_totals(values, batch[0].place)
        else:
            added = await copying.insert_if_absent(self._tx, table, values)
            self._policy_changed |= added > 0
            if kept := await copying.differing(self._tx, table, values, table.columns):
                self.merged.kept[table.name] = self.merged.kept.get(table.name, 0) + len(kept)

    async def _take_commands(self, records: list[Record]) -> None:
        tx = self._tx
        held = {r.id: r for r in await rows.by_ids(tx, [r.id for r in records], lock=True)}
        new = [record for record in records if record.id not in held]
        newer = await self._further_on([(held[r.id], r) for r in records if r.id in held])
        # A lane's head leaves before the next arrives, as only one is allowed at a time.
        await rows.update_locked(tx, [r.row() for r in newer if r.lane_role != "head"])
        heads = [record for record in (*newer, *new) if record.lane_role == "head"]
        await self._require_free_lanes(heads)
        await rows.update_locked(tx, [r.row() for r in newer if r.lane_role == "head"])
        if await rows.insert_if_key_is_free(tx, [record.row() for record in new]) != len(new):
            stored = {r.id for r in await rows.by_ids(tx, [r.id for r in new])}
            raise _two_histories(next((r for r in new if r.id not in stored), new[0]))
        taken = {record.id for record in (*new, *newer)}
        for record in records:
            self._spending.take_command(held.get(record.id), record, is_taken=record.id in taken)
        for record in (*new, *newer):
            if record.is_waiting:
                self._parked.add(record.id)
            if record.live:
                self._live.append(record.id)
            if record.lane is not None and (record.lane_role or record.id in held):
                self._lanes.add((record.app, record.lane))
        self.merged.added += len(new)
        self.merged.updated += len(newer)
        self.merged.unchanged += len(held) - len(newer)

    async def _further_on(self, pairs: list[tuple[Record, Record]]) -> list[Record]:
        """Of each pair, the ledger's and the snapshot's, the snapshot's if it knows more."""
        implied: list[Row] = []
        for ours, theirs in pairs:
            shorter, longer = sorted((ours, theirs), key=lambda r: (_length(r), r.lines))
            if (ours.app, ours.action, ours.key) != (theirs.app, theirs.action, theirs.key):
                raise _two_histories(ours)
            if not longer.lines:
                beginning = longer.implied_story()[: _length(shorter)]
                # Stored lines are never removed, so if the earlier copy had any, so would this.
                if shorter.lines or beginning != shorter.implied_story():
                    raise _two_histories(ours)
            # Stored histories are compared as their lines arrive. If only one copy has such
            # lines, the other's implied history is written out, so that it is compared too.
            unwritten = [r for r in (ours, theirs) if not r.lines] if longer.lines else []
            for record in unwritten:
                story = enumerate(record.implied_story(), 1)
                implied += [(record.id, number, *line) for number, line in story]
        await self._take_history(implied)
        await self._keep_waiters(pairs)
        return [theirs for ours, theirs in pairs if _length(theirs) > _length(ours)]

    async def _keep_waiters(self, pairs: list[tuple[Record, Record]]) -> None:
        """Parking on a command and being woken by it add no line to either history."""
        for ours, theirs in pairs:
            here, there = set(ours.facts.waiters), set(theirs.facts.waiters)
            if _length(theirs) > _length(ours):
                self._waiting_here |= here - there
            elif _length(theirs) < _length(ours):
                self._waiting_there |= there - here
            elif there - here:
                ours.facts.waiters += sorted(there - here)
                ours.lines = ours.lines or theirs.lines  # the snapshot's lines are imported too
                await rows.update_locked(self._tx, [ours.row()])

    async def _take_history(self, lines: Sequence[Row]) -> None:
        tx, table = self._tx, self._tables[HISTORY]
        if await copying.insert_if_absent(tx, table, lines) != len(lines):
            for command, _ in await copying.differing(tx, table, lines, _LINE_IDENTITY):
                for record in await rows.by_ids(tx, [command]):
                    raise _two_histories(record)

    async def _require_free_lanes(self, heads: list[Record]) -> None:
        for app, lane in await self._tx.rows(
            "SELECT c.app, c.lane FROM batch CROSS JOIN semel_commands AS c /*by semel_lane_head*/"
            " WHERE c.app = batch.app AND c.lane = batch.lane AND c.lane_role = 'head'"
            " AND c.id <> batch.id",
            batch=Batch("app text, lane text, id text", [(r.app, r.lane, r.id) for r in heads]),
        ):
            raise InvalidInput(
                f"the lane {app}/{lane} has other unfinished commands in the ledger than in the "
                "snapshot, and their order is unknown. Let the ledger's finish first"
            )

    async def finish(self, actor: str) -> None:
        session, tx = self._session, self._tx
        for extension in EXTENSIONS:
            await extension.on_older_rows(tx)
        if self._policy_changed:
            await policy.mark_changed(tx)
        session.policy = await policy.current(tx)
        for (app, name), stored in session.policy.aliases.items():
            if name != stored and await policy.has_commands(tx, app, name):
                raise InvalidInput(
                    f"{app}/{name} was renamed from {stored} in only one of the ledger and the "
                    "snapshot, and their keys cannot be merged"
                )
        stranded = (self._waiting_here - self._parked) | (self._waiting_there & self._parked)
        for workflow in (await session.load(sorted(stranded))).values():
            attempts.wake(workflow, session.now)
        session.advance_at_flush(self._lanes)
        await session.flush()
        # Their workers may have gone on to act, and will never report here.
        self.merged.doubted = (await restoring.doubt(session, self._live, actor))["commands"]
        session.made_due = True
