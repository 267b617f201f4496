"""Accepting thousands of commands that differ only in their keys and arguments.

The database copies the first one's row, so that SQLite's one writer is held for as short a time as
the inserts themselves take.
"""

from __future__ import annotations

from collections.abc import Sequence

from semel.core.intake import Draft, new_record
from semel.store import fast_statements
from semel.store.session import Session


class KeyTaken(Exception):
    """Raised so that the transaction is rolled back."""


def are_alike(drafts: Sequence[Draft]) -> bool:
    """Whether one's row can be copied for the rest, given that all have the same options."""
    first = drafts[0]
    if first.parent or first.terms.approval:
        return False
    costs = first.price and first.price.costs
    return all(
        (d.args.secrets, d.door, d.trace, d.price and d.price.costs)
        == (first.args.secrets, first.door, first.trace, costs)
        for d in drafts
    )


async def accept_if_all_new(session: Session, drafts: Sequence[Draft], at_once: int) -> bool:
    """False, with nothing written, if accepting each of them has further consequences."""
    first, policy = drafts[0], session.policy
    if policy.hooks(first.app, first.action, "pending") or (policy.watchers and first.door):
        return False
    record = new_record(first, session.now)
    if (await session.insert([record]))[0] is not record:
        raise KeyTaken
    for start in range(1, len(drafts), at_once):
        part = drafts[start : start + at_once]
        if await fast_statements.accept_copies(session.tx, first.id, part) < len(part):
            raise KeyTaken
    return True
