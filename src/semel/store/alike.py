"""Accepting thousands of commands that differ only in their keys and arguments.

The database copies the first one's row, so that SQLite's one writer is held for as short a time as
the inserts themselves take.
"""

from __future__ import annotations

from collections.abc import Sequence

from semel.core.intake import Draft, new_record
from semel.core.record import WRITTEN_COLUMNS
from semel.store.database import Batch
from semel.store.session import Session

_OWN = ("id", "key", "args", "passed")
_COPY = (
    f"INSERT INTO semel_commands ({', '.join(WRITTEN_COLUMNS)}) SELECT "
    + ", ".join(f"{'batch' if name in _OWN else 'c'}.{name}" for name in WRITTEN_COLUMNS)
    + " FROM batch CROSS JOIN semel_commands AS c /*by semel_by_id*/ WHERE c.id = ?"
    " ON CONFLICT DO NOTHING"
)


class KeyTaken(Exception):
    """Raised so that the transaction is rolled back."""


def are_alike(drafts: Sequence[Draft]) -> bool:
    """Of drafts that were made with the same options."""
    first = drafts[0]
    if first.parent or first.terms.approval:
        return False
    return all(d.args.secrets == first.args.secrets and d.door == first.door for d in drafts)


async def accept_if_all_new(session: Session, drafts: Sequence[Draft], at_once: int) -> bool:
    """False, with nothing written, if accepting each of them has further consequences."""
    first, policy = drafts[0], session.policy
    if policy.hooks(first.app, first.action, "pending") or (policy.watchers and first.door):
        return False
    record = new_record(first, session.now)
    if (await session.insert([record]))[0] is not record:
        raise KeyTaken
    columns = ", ".join(f"{name} text" for name in _OWN)
    for start in range(1, len(drafts), at_once):
        part = drafts[start : start + at_once]
        values = [(d.id, d.key, d.args.text, d.args.passed) for d in part]
        if await session.tx.run(_COPY, first.id, batch=Batch(columns, values)) < len(part):
            raise KeyTaken
    return True
