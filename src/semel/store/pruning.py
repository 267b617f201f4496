"""Dropping what old commands no longer need, a bounded batch at a time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from semel.core.budgets import scope_of
from semel.core.identity import UNDO_ACTION
from semel.core.pruning import drop_payloads
from semel.core.record import Record, column_values
from semel.core.rule import FINISHED, State, Stop
from semel.store import audit, counting, journal, policy, relatives, rows, undoing
from semel.store.database import Tx
from semel.store.extensions import EXTENSIONS

BATCH_ROWS = 500
# A row may hold megabytes, so a batch is not all in memory at once.
_ROWS_IN_MEMORY = 50

# A hook's key is its command's id, a slash and a version; '0' is the character after '/'.
_AWAITS_NO_HOOK = (
    "(SELECT 1 FROM semel_commands AS h /*by semel_by_key*/ WHERE h.key > c.id || '/'"
    " AND h.key < c.id || '0' AND h.finished_at IS NULL LIMIT 1) IS NULL"
)


@dataclass
class Pruned:
    """What one batch did."""

    commands: int = 0
    spared: int = 0  # finished and old enough, but still needed
    payload_bytes: int = 0
    saved_bytes: int = 0  # in their rows, less the digests that take the arguments' place
    resume_after: int | None = None  # pass it as `after`; None once the end is reached

    def add(self, later: Pruned) -> None:
        self.commands += later.commands
        self.spared += later.spared
        self.payload_bytes += later.payload_bytes
        self.saved_bytes += later.saved_bytes
        self.resume_after = later.resume_after


async def prune_batch(
    tx: Tx,
    finished_before: float,
    *,
    after: int = 0,
    app: str | None = None,
    action: str | None = None,
    forget_keys: bool = False,
    limit: int = BATCH_ROWS,
) -> Pruned:
    """Look at the next `limit` commands, and prune those that finished before the given time.

    It drops payloads, or with `forget_keys` whole commands, whose keys can then run again.
    `action` is a stored name. Repeating a batch is harmless.
    """
    old = "finished_at < ? AND app = coalesce(?, app)"
    if not forget_keys:
        tables = [table for extension in EXTENSIONS for table in extension.payload_tables]
        apart = "".join(f" OR (SELECT 1 FROM {t} WHERE command = id) IS NOT NULL" for t in tables)
        old += f" AND (args IS NOT NULL OR result IS NOT NULL{apart})"
    narrowing: list[Any] = [] if action is None else [action]
    where = "/*by semel_by_action*/ WHERE action = ? AND" if narrowing else "WHERE"
    window = await tx.rows(
        f"SELECT seq, id, {old} FROM semel_commands {where} seq > ? ORDER BY seq LIMIT ?",
        *(finished_before, app, *narrowing, after, limit),
    )
    done = Pruned(resume_after=window[-1][0] if len(window) == limit else None)
    ids = [command for _, command, is_old in window if is_old]
    for start in range(0, len(ids), _ROWS_IN_MEMORY):
        # Asked again under the lock: a person may just have retried one.
        records = await rows.select(
            tx,
            f"/*by semel_by_id*/ WHERE id IN (?*) AND {old} AND live = 0 AND conflict = 0"
            f" AND {_AWAITS_NO_HOOK} FOR UPDATE SKIP LOCKED",
            *(ids[start : start + _ROWS_IN_MEMORY], finished_before, app),
        )
        records = [record for record in records if not record.unreadable]
        records = await _not_needed_for_undoing(tx, records)
        records = await _not_needed_by_a_workflow(tx, records, forget_keys)
        done.commands += len(records)
        done.payload_bytes += sum(len(f"{r.args or ''}{r.result or ''}".encode()) for r in records)
        done.saved_bytes += _size(records)
        workflows = [record for record in records if record.terms.workflow]
        await journal.forget(tx, [w for w in workflows if forget_keys or not _can_run_again(w)])
        if records and forget_keys:
            await audit.keep_for(tx, records)
            await delete_locked(tx, [record.id for record in records])
        elif records:
            await _drop_payloads(tx, records)
            done.saved_bytes -= _size(records)
    done.spared = len(ids) - done.commands
    return done


def _size(records: list[Record]) -> int:
    values = (value for record in records for value in column_values(record) if value is not None)
    return sum(len(value.encode()) if isinstance(value, str) else 8 for value in values)


async def forget_batch(tx: Tx, app: str, action: str, before: float, after: int) -> int | None:
    """Delete the next batch of one action's old commands, for a sweep that is repeated often.

    Returns where to go on, or None once the rest were all accepted too late to be old.
    """
    done = await prune_batch(tx, before, after=after, app=app, action=action, forget_keys=True)
    if done.resume_after is None:
        return None
    sql = "SELECT created_at FROM semel_commands WHERE seq = ?"
    last_accepted = await tx.value(sql, done.resume_after)
    return None if last_accepted is not None and last_accepted >= before else done.resume_after


def _can_run_again(workflow: Record) -> bool:
    final = workflow.state == State.SUCCEEDED or workflow.facts.stop == Stop.CANCELLED
    final = final or workflow.facts.undoing is not None
    return bool(workflow.live) or not (final and workflow.state in FINISHED)


async def awaiting_a_hook(tx: Tx, commands: list[str]) -> set[str]:
    sql = f"SELECT id FROM semel_commands AS c WHERE id IN (?*) AND NOT ({_AWAITS_NO_HOOK})"
    return {command for (command,) in await tx.rows(sql, commands)}


async def _not_needed_by_a_workflow(
    tx: Tx, records: list[Record], forget_keys: bool
) -> list[Record]:
    askers = await relatives.asker_ids(tx, records)
    wanted = set().union(*askers.values())
    workflows = await rows.by_ids(tx, wanted) if wanted else []
    replaying = {workflow.id for workflow in workflows if _can_run_again(workflow)}
    free = []
    for record in sorted(records, key=lambda record: record.seq):  # parents first
        if replaying.isdisjoint(askers[record.id]):
            free.append(record)
            if forget_keys:
                replaying.discard(record.id)
    return free


async def _not_needed_for_undoing(tx: Tx, records: list[Record]) -> list[Record]:
    """An undo is given its command, and finds it by way of the workflows above that."""
    undos = {id for record in records for id in (record.facts.undoing, record.facts.undo) if id}
    found = await rows.by_ids(tx, undos) if undos else []
    unfinished = {undo.id for undo in found if _can_run_again(undo)}
    needed = {r.id for r in records if {r.facts.undoing, r.facts.undo} & unfinished}
    needed |= {r.id for r in records if r.action == UNDO_ACTION and _can_run_again(r)}
    needed |= await below_a_workflow_that_may_undo(tx, records, _can_run_again)
    return [record for record in records if record.id not in needed]


async def below_a_workflow_that_may_undo(
    tx: Tx, records: list[Record], may_yet_fail: Callable[[Record], bool]
) -> set[str]:
    steps_of: defaultdict[str, set[str]] = defaultdict(set)
    reached, seen, level = list(records), {record.id for record in records}, records
    while level:
        for step, askers in (await relatives.asker_ids(tx, level)).items():
            for asker in askers:
                steps_of[asker].add(step)
        above = steps_of.keys() - seen
        level = await rows.by_ids(tx, above) if above else []
        reached, seen = reached + level, seen | above
    workflows = [r for r in reached if r.id in steps_of and may_yet_fail(r)]
    if not workflows:
        return set()
    known, below = await policy.current(tx), set[str]()
    unvisited = [workflow.id for workflow in workflows if undoing.declares_undo(known, workflow)]
    while unvisited:
        steps = steps_of[unvisited.pop()] - below
        below |= steps
        unvisited += steps
    return below


async def _drop_payloads(tx: Tx, records: list[Record]) -> None:
    for extension in EXTENSIONS:
        await extension.on_prune(tx, [record.id for record in records], forget=False)
    # Not through a session: that would write out each command's history, and so grow the ledger.
    for record in records:
        drop_payloads(record)
    await rows.update_locked(tx, [record.row() for record in records])
    if told := [record.id for record in records if record.lines]:
        await tx.run(
            "UPDATE semel_history SET words = NULL"
            " WHERE command IN (?*) AND event IN ('noted', 'corrected')",
            told,
        )


async def delete_locked(tx: Tx, commands: list[str]) -> None:
    for extension in EXTENSIONS:
        await extension.on_prune(tx, commands, forget=True)
    await counting.note_deletion(tx, commands)
    await tx.run("DELETE FROM semel_commands /*by semel_by_id*/ WHERE id IN (?*)", commands)
    await tx.run("DELETE FROM semel_shared_steps WHERE command IN (?*)", commands)
    await tx.run("DELETE FROM semel_spending WHERE scope IN (?*)", list(map(scope_of, commands)))
    await tx.run("DELETE FROM semel_history WHERE command IN (?*)", commands)
