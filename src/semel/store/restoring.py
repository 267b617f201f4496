"""Putting unfinished commands in doubt, when the ledger may not know all that has run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from semel.core import attempts
from semel.core.rule import FINISHED
from semel.store import counting, family, marks, workers
from semel.store.database import Tx
from semel.store.extensions import EXTENSIONS
from semel.store.session import Session

_ROWS_IN_MEMORY = 100


class Restored(NamedTuple):
    commands: int
    workflows: int
    live_workers: list[str]
    notes: list[str]


async def mark_restored(session: Session, actor: str, seen: marks.Mark | None) -> Restored:
    """One transaction, because a half-marked ledger would look safe to start workers on.

    Live workers are reported, not waited for: each moment's delay lets them repeat more.
    """
    await session.tx.lock(["restored"])
    count = await doubt(session, await lock_unfinished(session.tx), actor)
    notes = [note for each in EXTENSIONS for note in await each.on_restore(session, actor)]
    if count["workflows"]:
        notes.append(
            "Signals that were sent since the copy are lost. Send them again before any worker "
            "starts, or their workflows may time out; one with an id counts once."
        )
    if await session.tx.rows("SELECT 1 FROM semel_budgets LIMIT 1"):
        notes.append("Budgets do not count what was spent by commands that the ledger has lost.")
    await marks.void_until(session.tx, session.now)
    await counting.note_rewrite(session.tx, session.now)
    if seen is not None and await marks.is_ahead(session.tx, seen):
        await marks.catch_up(session.tx, seen)
    live = [worker.id for worker in await workers.read_all(session.tx) if worker.alive]
    return Restored(count["commands"], count["workflows"], live, notes)


async def mark_if_behind(session: Session, mark: marks.Mark, actor: str) -> Restored | None:
    """Of several workers that notice the same restore, only the first marks it."""
    await session.tx.lock(["restored"])
    behind = await marks.is_ahead(session.tx, mark)
    return await mark_restored(session, actor, mark) if behind else None


async def lock_unfinished(tx: Tx) -> list[str]:
    """Their ids. Until this transaction ends, no worker can begin one."""
    found = await tx.rows(
        "SELECT id FROM semel_commands WHERE finished_at IS NULL ORDER BY id FOR UPDATE"
    )
    return [row[0] for row in found]


async def doubt(session: Session, commands: Sequence[str], actor: str | None) -> Counter[str]:
    """How many were `commands` put in doubt, and how many `workflows`."""
    count: Counter[str] = Counter()
    for start in range(0, len(commands), _ROWS_IN_MEMORY):
        # A session keeps all that it has loaded, so each page gets its own.
        page = Session(session.tx, session.now, session.policy, session.host)
        for record in (await page.load(commands[start : start + _ROWS_IN_MEMORY])).values():
            if record.state not in FINISHED:
                attempts.doubt_after_restore(record, session.now, actor)
                await family.mark_restored_below(page, record, actor)
                count["workflows" if record.terms.workflow else "commands"] += 1
        await page.flush()
        session.made_due |= page.made_due
    return count
