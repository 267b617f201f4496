"""Putting unfinished commands in doubt, when the ledger may not know all that has run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from semel.core import attempts
from semel.core.rule import FINISHED
from semel.store.database import Tx
from semel.store.session import Session

_ROWS_IN_MEMORY = 100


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
                count["workflows" if record.terms.workflow else "commands"] += 1
        await page.flush()
        session.made_due |= page.made_due
    return count
