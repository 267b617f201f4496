"""Accepting many commands in one transaction."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
from collections.abc import Iterable, Mapping
from typing import Any

from semel.core.command import Command
from semel.core.errors import InvalidInput, ShuttingDown, Unavailable
from semel.core.intake import Draft, new_record
from semel.core.limits import BULK_COMMANDS
from semel.core.record import Record
from semel.loops import on_loop, running_loop, shielded
from semel.runtime.app_ledger import AppLedger
from semel.runtime.definition import Definition
from semel.runtime.engine import Engine
from semel.runtime.request import Request, require_same_arguments
from semel.runtime.worker import Worker, was_begun_by
from semel.runtime.workflow import Pass, end_any_pass, pass_in
from semel.store import alike, batch, rows
from semel.store.database import Tx
from semel.store.ops import Accept
from semel.store.session import Session

Arguments = Mapping[str, Any]
Items = Mapping[str, Arguments] | Iterable[tuple[str, Arguments]]
_ROWS_A_STATEMENT = 2_000


def drafts_of(
    engine: Engine, action: Definition, items: Items, options: Mapping[str, Any]
) -> list[Draft]:
    if not isinstance(items, Iterable):
        raise InvalidInput("submit_many takes pairs of a key and a dict of arguments")
    pairs = items.items() if isinstance(items, Mapping) else items
    stored = engine.stored_name(action.name)
    drafts = []
    for number, pair in enumerate(itertools.islice(pairs, BULK_COMMANDS + 1), 1):
        if number > BULK_COMMANDS:
            raise InvalidInput(f"submit_many takes up to {BULK_COMMANDS:,} commands at a time")
        if not (isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[1], Mapping)):
            raise InvalidInput(f"item {number} must be a pair of a key and a dict of arguments")
        try:
            request = Request(action, pair[0], **options)
            drafts.append(request.draft(engine, action.codec.encode_args(dict(pair[1]))[0], stored))
        except InvalidInput as error:
            raise InvalidInput(f"item {number}: {error}") from None
    return drafts


async def submit_all(engine: Engine, action: Definition, drafts: list[Draft]) -> list[Command]:
    """All or none: one key in conflict refuses the lot."""
    parent = pass_in(engine.ledger)
    if parent is None:
        return await _submit_all(engine, action, drafts, None)
    if parent.loop is not running_loop():
        return await on_loop(parent.loop, submit_all(engine, action, drafts))
    replayed = await parent.adopt(action, drafts, awaited=False)
    if replayed and all(record.story or not record.lines for record in replayed):
        for draft, record in zip(drafts, replayed, strict=True):
            require_same_arguments(action, draft, record)
        return _views(action, drafts, replayed)
    with parent.at_work():
        return await _submit_all(engine, action, drafts, parent)


async def _submit_all(
    engine: Engine, action: Definition, drafts: list[Draft], parent: Pass | None
) -> list[Command]:
    worker = engine.worker
    try:
        if len(drafts) > _ROWS_A_STATEMENT and alike.are_alike(drafts):
            records = await _accept_thousands(engine, action, drafts)
        elif worker is not None and worker.loop is running_loop() and drafts and drafts[0].is_bare:
            # Shielded, as what is begun must be started even if the caller stops waiting.
            records = await shielded(asyncio.create_task(_accept_and_begin(worker, action, drafts)))
        else:
            records = await _accept(engine, action, [Accept(draft) for draft in drafts])
    except Unavailable as outage:
        end_any_pass(outage)
        raise
    if records is None:
        assert parent is not None
        parent.refused(drafts[0])
    return _views(action, drafts, records)


def _views(action: Definition, drafts: list[Draft], records: list[Record]) -> list[Command]:
    return [
        Command(record, action.codec, action.name, record.id != draft.id)
        for record, draft in zip(records, drafts, strict=True)
    ]


async def _accept(engine: AppLedger, action: Definition, ops: list[Accept]) -> list[Record] | None:
    async def accept(session: Session) -> list[Record] | None:
        records = []
        for start in range(0, len(ops), _ROWS_A_STATEMENT):
            await batch.apply(session, part := ops[start : start + _ROWS_A_STATEMENT])
            for op in part:
                if op.draft.refusal:  # raised, so that the others are rolled back
                    raise InvalidInput(op.draft.refusal)
                if op.record is None:
                    return None
                require_same_arguments(action, op.draft, op.record)
                if op.record.began_at == session.now:  # so earlier tries cost it none of its time
                    op.tried_at = session.tried_at
                records.append(op.record)
        await rows.with_stories(session.tx, [record for record in records if record.story is None])
        return records

    if 0 < len(ops) <= _ROWS_A_STATEMENT and await engine.ledger.accept_if_all_new(ops):
        return [op.record for op in ops if op.record is not None]
    return await engine.ledger.transact(accept, repeatable=True)


async def _accept_thousands(
    engine: Engine, action: Definition, drafts: list[Draft]
) -> list[Record] | None:
    """Other writers may be waiting, so all that can be is done outside the transaction."""
    with contextlib.suppress(alike.KeyTaken):
        return await _accept_new(engine, action, drafts)

    async def look_up(tx: Tx) -> dict[str, Record]:
        found: list[Record] = []
        for start in range(0, len(drafts), _ROWS_A_STATEMENT):
            keys = [(d.app, d.action, d.key) for d in drafts[start : start + _ROWS_A_STATEMENT]]
            found += await rows.with_stories(tx, list((await rows.by_keys(tx, keys)).values()))
        return {record.key: record for record in found}

    holders = await engine.ledger.read(look_up)
    new: dict[str, Draft] = {}
    for draft in drafts:
        if holder := holders.get(draft.key):
            require_same_arguments(action, draft, holder)
        elif (earlier := new.setdefault(draft.key, draft)) is not draft:
            require_same_arguments(action, draft, new_record(earlier, 0.0))
    try:
        accepted = await _accept_new(engine, action, list(new.values()))
    except alike.KeyTaken:  # by another caller, just now
        return await _accept(engine, action, [Accept(draft) for draft in drafts])
    holders |= {record.key: record for record in accepted or ()}
    return [holders[draft.key] for draft in drafts]


async def _accept_new(
    engine: Engine, action: Definition, drafts: list[Draft]
) -> list[Record] | None:
    # This runs even with no drafts, as only a write ensures that a standby has what we read.
    async def accept(session: Session) -> float | None:
        done = not drafts or await alike.accept_if_all_new(session, drafts, _ROWS_A_STATEMENT)
        return session.now if done else None

    now = await engine.ledger.transact(accept, repeatable=True)
    if now is None:
        return await _accept(engine, action, [Accept(draft) for draft in drafts])
    return [new_record(draft, now) for draft in drafts]


async def _accept_and_begin(
    worker: Worker, action: Definition, drafts: list[Draft]
) -> list[Record] | None:
    """As `run` does for one command: those that find a free slot are begun in the same write."""
    slots = 0
    # A large transaction would eat into the time of the attempts begun at its start.
    while slots < len(drafts) <= _ROWS_A_STATEMENT and worker.reserve_for_caller(action):
        slots += 1
    ops = [Accept(d, worker.lease.id if n < slots else None) for n, d in enumerate(drafts)]
    for op in ops[:slots]:
        op.tried_at = worker.host.monotonic()
    try:
        records = await _accept(worker.app, action, ops)
        assert records is not None  # bare drafts have no parent
        for n, (draft, record) in enumerate(zip(drafts[:slots], records, strict=False)):
            if was_begun_by(record, draft.id):
                values = action.codec.arguments.load(draft.args.text)
                worker.start(action, record, values, draft.id, ops[n].tried_at)
                records[n] = new_record(draft, record.created_at)  # as it was accepted
                slots -= 1
        return records
    except (Unavailable, ShuttingDown):
        for draft in drafts[:slots]:  # in case the commit goes through after all
            worker.disown(draft.id)
        raise
    finally:
        worker.unreserve(action, slots)
