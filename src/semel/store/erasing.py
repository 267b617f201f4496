"""Removing all that the ledger has about one subject, a bounded batch at a time."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import NamedTuple

from semel.core import erasure
from semel.core.decisions import Signature
from semel.core.encrypted import is_encrypted
from semel.core.identity import HOOK_PREFIX
from semel.core.record import Record
from semel.core.rule import FINISHED
from semel.core.undoing import is_failed_undo
from semel.store import audit, journal, pruning, relatives, rows
from semel.store.database import Batch, Tx
from semel.store.extensions import EXTENSIONS
from semel.store.session import Session

_BATCH_ROWS = 50  # a row may hold megabytes

Quotes = Callable[[str | None], bool]


class Erased(NamedTuple):
    commands: int
    unfinished: list[str]
    resume_after: int | None


async def erase_batch(
    session: Session, app: str | None, subject: str, after: int, by: Signature
) -> Erased:
    tx = session.tx
    where = "/*by semel_by_subject*/ WHERE subject = ? AND seq > ? ORDER BY seq LIMIT ? FOR UPDATE"
    page = await rows.select(tx, where, subject, after, _BATCH_ROWS)
    ours = [record for record in page if app in (None, record.app)]
    free = await _not_needed(tx, [r for r in ours if _is_over(r)])
    if free:
        texts = await tx.rows(
            "SELECT words FROM semel_history WHERE command IN (?*)"
            " AND event IN ('nothing', 'unknown', 'exited')",
            [record.id for record in free],
        )
        quotes = erasure.quoting(free, [*(r.reason for r in free), *(row[0] for row in texts)])
        await _scrub_ancestors(session, free, quotes)
    new = [record for record in free if not erasure.was_erased(record)]
    await _erase(session, free, new, by)
    left = [record.id for record in ours if record not in free]
    return Erased(len(new), left, page[-1].seq if page else None)


def _is_over(record: Record) -> bool:
    return record.state in FINISHED and not (record.live or record.unreadable)


async def _not_needed(tx: Tx, records: list[Record]) -> list[Record]:
    """An unfinished workflow reads its steps' results again, and a hook or an undo its command."""
    workflows = await relatives.asker_ids(tx, records)
    undos = {id for record in records for id in (record.facts.undo, record.facts.undoing) if id}
    related = await rows.by_ids(tx, undos.union(*workflows.values()))
    busy = {record.id for record in related if not _is_over(record) or _is_still_owed(record)}
    needed = {record.id for record in records if _is_still_owed(record)}
    needed |= await pruning.awaiting_a_hook(tx, [record.id for record in records])
    needed |= await pruning.below_a_workflow_that_may_undo(tx, records, lambda w: not _is_over(w))
    return [
        record
        for record in records
        if busy.isdisjoint([*workflows[record.id], record.facts.undo, record.facts.undoing])
        and record.id not in needed
    ]


def _is_still_owed(undo: Record) -> bool:
    """Whether it is a failed undo that a person may still retry, which needs its data."""
    return is_failed_undo(undo) and not undo.facts.dismissed


async def _erase(session: Session, records: list[Record], new: list[Record], by: Signature) -> None:
    tx, ids = session.tx, [record.id for record in records]
    for extension in EXTENSIONS:
        await extension.on_prune(tx, ids, forget=False)
        await extension.on_erase(tx, ids)
    await tx.run("UPDATE semel_history SET words = NULL WHERE command IN (?*)", ids)
    await audit.drop_words(tx, ids)
    await journal.forget(tx, [r for r in records if r.terms.workflow], keep_signal_ids=True)
    for record in await session.adopt_all(new):
        erasure.erase(record, by, session.now)


async def _scrub_ancestors(session: Session, records: list[Record], quotes: Quotes) -> None:
    """A workflow about many people keeps its own data, but not one person's errors."""
    tx, ancestors = session.tx, dict[str, Record]()
    parents = set().union(*(await relatives.asker_ids(tx, records)).values())
    while found := await rows.by_ids(tx, parents - ancestors.keys()):
        ancestors |= {record.id: record for record in found}
        parents = set().union(*(await relatives.asker_ids(tx, found)).values())
    others = [id for id, record in ancestors.items() if record.subject != records[0].subject]
    for record in (await session.load(others)).values():
        if record.reason and quotes(record.reason):
            record.reason = erasure.ERASED
        await _scrub_hooks(session, record, quotes)
        sql = "SELECT line, words FROM semel_history WHERE command = ? AND words IS NOT NULL"
        lines = [(line,) for line, words in await tx.rows(sql, record.id) if quotes(words)]
        await tx.run(
            "UPDATE semel_history SET words = NULL"
            " WHERE command = ? AND line IN (SELECT line FROM batch)",
            record.id,
            batch=Batch("line int4", lines),
        )
    for extension in EXTENSIONS if others else ():
        await extension.on_erase_below(tx, others, quotes)


async def _scrub_hooks(session: Session, about: Record, quotes: Quotes) -> None:
    # A hook's key is its command's id, a slash and a version; '0' is the character after '/'.
    where = "/*by semel_by_key*/ WHERE key > ? AND key < ? FOR UPDATE"
    found = await rows.select(session.tx, where, f"{about.id}/", f"{about.id}0")
    for hook in await session.adopt_all(found):
        if hook.action.startswith(HOOK_PREFIX) and hook.args and not is_encrypted(hook.args):
            if quotes((args := json.loads(hook.args)).get("reason")):
                hook.args = json.dumps(args | {"reason": erasure.ERASED})
