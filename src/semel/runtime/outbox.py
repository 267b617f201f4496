"""`tx=`: storing a command or a signal in the caller's transaction, to stand or fall with it."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from semel.core.command import Command
from semel.core.errors import InvalidInput, Unavailable
from semel.core.intake import Draft, new_record
from semel.core.payload import Payload
from semel.core.record import Record
from semel.loops import block_on, run_inline
from semel.runtime import reading
from semel.runtime.app_ledger import AppLedger
from semel.runtime.request import Request, require_same_arguments
from semel.runtime.services import ServiceKey
from semel.runtime.workflow import current_pass
from semel.store import encryption, policy, rows, schema
from semel.store.borrowing import NOT_IN_A_TRANSACTION as NOT_IN_A_TRANSACTION
from semel.store.borrowing import borrow
from semel.store.database import FORMAT, Blocked, BorrowedTx, Work
from semel.store.ledger import Job
from semel.store.session import Session

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class PostponedWrite:
    """Calling it commits it."""

    engine: AppLedger
    job: Job[Any]

    def __call__(self) -> None:
        block_on(self.engine.ledger.loop, self.engine.ledger.transact(self.job))


class Postponed(Protocol):
    """Stands in for a caller's transaction in a test, whose ledger is in another database."""

    def writes(self) -> Sequence[PostponedWrite]: ...

    def add(self, write: PostponedWrite) -> None: ...


POSTPONER = ServiceKey[Callable[[object], Postponed | None]]()


async def submit(engine: AppLedger, request: Request, args: Payload) -> Command:
    return await _submit(Outbox(engine, request.tx, may_wait=True), request, args)


def submit_sync(engine: AppLedger, request: Request, args: Payload) -> Command:
    # On the caller's thread, as its connection may be tied to it.
    return run_inline(_submit(Outbox(engine, request.tx, may_wait=False), request, args))


async def _submit(outbox: Outbox, request: Request, args: Payload) -> Command:
    engine, action = outbox.engine, request.action

    @functools.cache
    def draft_for(stored_name: str) -> Draft:
        return request.draft(engine, args, stored_name)

    async def accept(session: Session) -> tuple[Draft, Record]:
        draft = draft_for(session.policy.stored_name(engine.registry.name, action.name))
        if outbox.may_miss_commits:
            lookup = reading.record_by_key(engine, action.name, request.key)
            if record := await outbox.on_our_side(lookup):
                return draft, record
        return draft, await _accept(session, draft)

    draft, record = await outbox.write(accept)
    require_same_arguments(action, draft, record)
    return Command(record, action.codec, action.name, record.id != draft.id)


class Outbox:
    """A caller's transaction, made ready for our writes."""

    # Its snapshot is fixed, so a key must be looked up on our own connection first.
    may_miss_commits = False

    def __init__(self, engine: AppLedger, given: object, *, may_wait: bool) -> None:
        self.engine = engine
        self._given = given
        self._may_wait = may_wait
        self._ledger = engine.ledger

    async def write(self, job: Job[T]) -> T:
        """`job` must write the same if it is run again."""
        if current_pass.get() is not None:
            raise InvalidInput(
                "tx= cannot be used in a workflow, which runs again from the top and would repeat "
                "the transaction; move the transaction into an action"
            )
        self._ledger.pass_gate()
        postponer = self.engine.registry.services.get(POSTPONER)
        if postponer and (postponed := postponer(self._given)):
            result = await self.on_our_side(self._dry_run(postponed.writes(), job))
            postponed.add(PostponedWrite(self.engine, job))
            return result
        database, host = self._ledger.database, self.engine.host
        async with borrow(self._given, database, host, may_wait=self._may_wait) as tx:
            if database.has_one_writer:
                now, known = await self._on_their_connection_alone(tx)
            else:
                now, known = await self._on_both_connections(tx)
            if known.aliases:
                self.engine.require_distinct_names(known)
            self._ledger.require_keys(known)
            private = encryption.wrapped(tx, self._ledger.keyring, lambda: known.keys)
            return await job(Session(private, now, known, host))

    async def _dry_run(self, earlier: Sequence[PostponedWrite], job: Job[T]) -> T:
        """What the job would answer after those writes. Nothing is kept."""

        async def after_the_earlier(session: Session) -> T:
            for write in earlier:
                if write.engine is self.engine:
                    await write.job(session)
            return await job(session)

        await self.engine.make_ready()
        return await self._ledger.dry_run(after_the_earlier)

    async def _on_their_connection_alone(self, tx: BorrowedTx) -> tuple[float, policy.Policy]:
        """Our own connection is never used: it would wait for the lock that the caller holds."""
        engine, host = self.engine, self.engine.host
        await self._prepare(tx)
        meta = await schema.read_meta(tx)
        if meta is None or meta.format < FORMAT:
            async with tx.all_or_nothing():
                await schema.migrate(tx, host.new_id(), self._ledger.is_proven_dead)
            if meta is None:
                schema.warn_of_new_ledger(self._ledger.label)
        known = await policy.current(tx)
        if engine.has_news(known):
            async with tx.all_or_nothing():
                await engine.declare(Session(tx, await tx.now(), known, host))
            known = await policy.current(tx)
        return await tx.now(), known

    async def _on_both_connections(self, tx: BorrowedTx) -> tuple[float, policy.Policy]:
        """A fixed snapshot may miss a rename or a hook, so then we look afresh."""
        engine, ledger = self.engine, self._ledger
        if engine.revision != engine.registry.revision:
            await self.on_our_side(engine.make_ready())
        await self._prepare(tx)
        now, version = await tx.stamp()
        known, self.may_miss_commits = ledger.policy, tx.has_fixed_snapshot
        if tx.has_fixed_snapshot or version != known.version:
            known = await self.on_our_side(ledger.refresh_policy())
        return now, known

    async def _prepare(self, tx: BorrowedTx) -> None:
        async def read(work: Work[T]) -> T:
            return await self.on_our_side(self._ledger.read(work, quick=True))

        await self._ledger.database.require_reached_by(tx, read)
        await tx.prepare_to_write()

    async def on_our_side(self, work: Coroutine[Any, Any, T]) -> T:
        return await work if self._may_wait else block_on(self._ledger.loop, work)


async def _accept(session: Session, draft: Draft) -> Record:
    tx, record = session.tx, new_record(draft, session.now)
    if record.lane is not None:
        record.review_at = session.now  # so that a worker gives it its turn; see store/lanes.py
    # Most commands are one INSERT, and PostgreSQL slows down with many savepoints.
    several = record.new_lines or session.policy.hooks(record.app, record.action, record.state)
    own = tx.as_stored
    guard = own.all_or_nothing() if several and isinstance(own, BorrowedTx) else None
    async with guard or contextlib.nullcontext():
        try:
            [holder] = await session.insert([record])
        except Blocked as error:
            raise Unavailable(f"{error}; repeat with the same key") from None
        session.leave_lanes_to_workers()
        await session.flush()
    if holder.story is None:
        await rows.with_stories(tx, [holder])
    return holder
