"""Accepting many commands in one transaction."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from semel.core.command import Command
from semel.core.errors import InvalidInput, Unavailable
from semel.core.intake import Draft
from semel.core.limits import BULK_COMMANDS
from semel.core.record import Record
from semel.runtime.calls import require_same_arguments
from semel.runtime.workflow import current_pass, end_any_pass
from semel.store import batch, rows
from semel.store.ops import Accept
from semel.store.session import Session

if TYPE_CHECKING:
    from semel.runtime.action import Action
    from semel.runtime.engine import Engine

Arguments = Mapping[str, Any]
Items = Mapping[str, Arguments] | Iterable[tuple[str, Arguments]]
_ROWS_A_STATEMENT = 2_000


def drafts_of(
    engine: Engine, action: Action[..., Any], items: Items, options: Mapping[str, Any]
) -> list[Draft]:
    pairs = items.items() if isinstance(items, Mapping) else items
    stored = engine.stored_name(action.name)
    drafts = []
    for number, pair in enumerate(itertools.islice(pairs, BULK_COMMANDS + 1), 1):
        if number > BULK_COMMANDS:
            raise InvalidInput(f"submit_many takes up to {BULK_COMMANDS:,} commands at a time")
        if not (isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[1], Mapping)):
            raise InvalidInput(f"item {number} must be a pair of a key and a dict of arguments")
        try:
            request = action.once(pair[0], **options)._request
            drafts.append(request.draft(stored, action._codec.encode_args(dict(pair[1]))[0]))
        except InvalidInput as error:
            raise InvalidInput(f"item {number}: {error}") from None
    return drafts


async def submit_all(
    engine: Engine, action: Action[..., Any], drafts: list[Draft]
) -> list[Command]:
    """All or none: one key in conflict refuses the lot."""
    parent = current_pass.get()
    if parent is not None and parent.attempt.ledger is engine.ledger:
        for draft in drafts:
            parent.adopt(draft, awaited=False)

    async def accept(session: Session) -> list[Record] | None:
        records = []
        for start in range(0, len(drafts), _ROWS_A_STATEMENT):
            ops = [Accept(draft) for draft in drafts[start : start + _ROWS_A_STATEMENT]]
            await batch.apply(session, ops)
            for op in ops:
                if op.record is None:
                    return None
                require_same_arguments(action, op.draft, op.record)
                records.append(op.record)
        await rows.with_stories(session.tx, [record for record in records if record.story is None])
        return records

    try:
        records = await engine.ledger.transact(accept, repeatable=True)
    except Unavailable as outage:
        end_any_pass(outage)
        raise
    if records is None:
        assert parent is not None
        parent.superseded()
    return [
        Command(record, action._codec, action.name, record.id != draft.id)
        for record, draft in zip(records, drafts, strict=True)
    ]
