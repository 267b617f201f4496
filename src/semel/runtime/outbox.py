"""`tx=`: accepting a command in the caller's own transaction, to stand or fall with it."""

from __future__ import annotations

import contextlib
from collections.abc import Coroutine
from typing import Any, TypeVar

from semel.core.command import Command
from semel.core.errors import InvalidInput, Unavailable
from semel.core.intake import Draft, new_record
from semel.core.payload import Payload
from semel.core.record import Record
from semel.loops import block_on, run_inline
from semel.runtime import reading
from semel.runtime.app_ledger import AppLedger
from semel.runtime.request import Request, require_same_arguments
from semel.runtime.workflow import current_pass
from semel.store import policy, rows, schema
from semel.store.borrowing import borrow
from semel.store.database import Blocked, BorrowedTx, Work
from semel.store.session import Session

T = TypeVar("T")


async def submit(engine: AppLedger, request: Request, args: Payload) -> Command:
    return await _Submission(engine, request, args, may_wait=True).run()


def submit_sync(engine: AppLedger, request: Request, args: Payload) -> Command:
    # On the caller's thread, as its connection may be tied to it.
    return run_inline(_Submission(engine, request, args, may_wait=False).run())


class _Submission:
    def __init__(
        self, engine: AppLedger, request: Request, args: Payload, *, may_wait: bool
    ) -> None:
        self._request = request
        self._args = args
        self._may_wait = may_wait
        self._engine = engine
        self._ledger = self._engine.ledger

    async def run(self) -> Command:
        if current_pass.get() is not None:
            raise InvalidInput(
                "tx= cannot be used in a workflow, which runs again from the top and would repeat "
                "the transaction; move the transaction into an action"
            )
        self._ledger.pass_gate()
        database, host = self._ledger.database, self._engine.host
        async with borrow(self._request.tx, database, host, may_wait=self._may_wait) as tx:
            if database.has_one_writer:
                draft, record = await self._on_their_connection_alone(tx)
            else:
                draft, record = await self._on_both_connections(tx)
        action = self._request.action
        require_same_arguments(action, draft, record)
        return Command(record, action.codec, action.name, record.id != draft.id)

    def _draft(self, known: policy.Policy) -> Draft:
        if known.aliases:
            self._engine.require_distinct_names(known)
        stored = known.stored_name(self._engine.registry.name, self._request.action.name)
        return self._request.draft(self._engine, self._args, stored)

    async def _on_their_connection_alone(self, tx: BorrowedTx) -> tuple[Draft, Record]:
        """Our own connection is never used: it would wait for the lock that the caller holds."""
        engine, host = self._engine, self._engine.host
        await self._prepare(tx)
        meta = await schema.read_meta(tx)
        if meta is None or meta.format < schema.current_format():
            async with tx.all_or_nothing():
                await schema.migrate(tx, host.new_id(), self._ledger.is_proven_dead)
            if meta is None:
                schema.warn_of_new_ledger(self._ledger.label)
        known = await policy.current(tx)
        if engine.has_news(known):
            async with tx.all_or_nothing():
                await engine.declare(Session(tx, await tx.now(), known, host))
            known = await policy.current(tx)
        draft = self._draft(known)
        return draft, await _accept(tx, Session(tx, await tx.now(), known, host), draft)

    async def _on_both_connections(self, tx: BorrowedTx) -> tuple[Draft, Record]:
        """A fixed snapshot may miss a rename, a hook or the key itself, so then we look afresh."""
        engine, ledger, request = self._engine, self._ledger, self._request
        if engine.revision != engine.registry.revision:
            await self._on_our_side(engine.make_ready())
        await self._prepare(tx)
        now, version = await tx.stamp()
        known = ledger.policy
        if tx.has_fixed_snapshot or version != known.version:
            known = await self._on_our_side(ledger.refresh_policy())
        draft = self._draft(known)
        record = None
        if tx.has_fixed_snapshot:
            lookup = reading.record_by_key(engine, request.action.name, request.key)
            record = await self._on_our_side(lookup)
        return draft, record or await _accept(tx, Session(tx, now, known, engine.host), draft)

    async def _prepare(self, tx: BorrowedTx) -> None:
        async def read(work: Work[T]) -> T:
            return await self._on_our_side(self._ledger.read(work, quick=True))

        await self._ledger.database.require_reached_by(tx, read)
        await tx.prepare_to_write()

    async def _on_our_side(self, work: Coroutine[Any, Any, T]) -> T:
        return await work if self._may_wait else block_on(self._ledger.loop, work)


async def _accept(tx: BorrowedTx, session: Session, draft: Draft) -> Record:
    record = new_record(draft, session.now)
    if record.lane is not None:
        record.review_at = session.now  # so that a worker gives it its turn; see store/lanes.py
    # Most commands are one INSERT, and PostgreSQL slows down with many savepoints.
    several = record.new_lines or session.policy.hooks(record.app, record.action, record.state)
    async with tx.all_or_nothing() if several else contextlib.nullcontext():
        try:
            [holder] = await session.insert([record])
        except Blocked as error:
            raise Unavailable(f"{error}; repeat with the same key") from None
        session.leave_lanes_to_workers()
        await session.flush()
    if holder.story is None:
        await rows.with_stories(tx, [holder])
    return holder
