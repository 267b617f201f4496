"""An open ledger: the one way in to the store, from any loop.

It has a thread of its own, so a handler that blocks its loop holds no lock and delays no lease.
"""

from __future__ import annotations

import asyncio
import functools
import logging
import threading
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from pathlib import Path
from typing import Any, TypeVar, cast

from semel.core.errors import InvalidInput, NotFound, ShuttingDown, Unavailable
from semel.core.record import Record
from semel.host import Host
from semel.loops import call_on, on_loop, running_loop, settle
from semel.store import autocommit, batch, encryption, policy, schema
from semel.store.autocommit_writer import AutocommitWriter, Statement
from semel.store.batch import LastBatch
from semel.store.database import FORMAT, Blocked, Busy, Hint, StoreDown, T, Tx, Work
from semel.store.drivers.registry import database_at
from semel.store.keyring import Keyring
from semel.store.marks import Mark, OwnMark, left_in
from semel.store.ops import Accept, Claim, Finish, Op
from semel.store.session import Session
from semel.store.watching import Watcher
from semel.store.writer import PATIENCE_SECONDS, Writer, unavailable

log = logging.getLogger("semel")

AnOp = TypeVar("AnOp", bound=Op)
Job = Callable[[Session], Coroutine[Any, Any, T]]
_RETRY_SECONDS = 0.05
_FAULT_SECONDS = 2.0  # how long a write that has failed counts


class WritePermit:
    """The right to write after the gate has closed: outcomes, the lease and leaving."""


class _RolledBack(Exception):
    """Carries the answer of a dry run out of its transaction."""


class Ledger:
    def __init__(self, url: str, host: Host, keyring: Keyring | None = None) -> None:
        self.keyring = keyring
        self.host = host
        self.database = database_at(url, host)
        self.label = self.database.label
        self.id = ""
        self.policy = policy.Policy()
        # Each is called on whichever thread made the commit, or heard the hint.
        self.on_due: list[Callable[[], object]] = []
        self.on_commit: list[Callable[[Session, int], object]] = []  # with the number of ops
        self.commits_by_size: defaultdict[int, int] = defaultdict(int)  # in ops; a job has none
        self.commits_with_priority = 0  # those that made a command with a priority due
        self.marks: OwnMark | None = None  # set by the lease, in a process that has one
        self._write_faults: deque[tuple[float, str]] = deque(maxlen=2)
        self._side = host.side_loop("semel-store")
        self.loop = self._side.loop
        self._writer = Writer(self._commit, self.loop, host, self.label)
        self._writer.is_quick = self.database.commits_quickly
        self._last_batch = LastBatch()
        self._autocommit: dict[asyncio.AbstractEventLoop, dict[type[Op], AutocommitWriter]] = {}
        self._watcher = Watcher(self._peek_at_outcomes, self.loop, host)
        self._bulk_turns = threading.Semaphore(2)
        self._gate_open = True
        self._permit: WritePermit | None = None
        self._listening = False
        self._closed = False
        self._calls: set[asyncio.Task[Any]] = set()

    async def open(self, *, create: bool) -> None:
        await self._with_retries(lambda: self._open(create), repeatable=True)

    async def _open(self, create: bool) -> None:
        database = self.database
        await database.connect(create=create)
        meta = await database.read(schema.read_meta, quick=True)
        if meta is None and not create:
            raise NotFound(f"there is no ledger at {self.label}")
        await database.prepare_to_write()
        if meta is None or meta.format < FORMAT:
            new_id = self.host.new_id()
            meta = await database.write(
                lambda tx: schema.migrate(tx, new_id, self.is_proven_dead), lock_wait=600
            )
            if meta.ledger_id == new_id:
                schema.warn_of_new_ledger(self.label)
        self.policy = await database.read(policy.current, quick=True)
        self.id = meta.ledger_id
        self._writer.start()
        self.add_autocommit_writers()

    def add_autocommit_writers(self) -> None:
        """For the running loop, which must go on running until it calls `close`."""
        self.database.pass_hints_here()
        if self.database.has_autocommit:
            loop = asyncio.get_running_loop()
            steps = {Accept: autocommit.accept, Finish: autocommit.finish, Claim: autocommit.claim}
            added: dict[type[Op], AutocommitWriter] = {
                kind: AutocommitWriter(self._statement(step), loop, self.host, self._writer)
                for kind, step in steps.items()
            }
            self._autocommit = {loop: added} | self._autocommit

    def life_lock(self, worker: str) -> Path:
        return self.database.life_lock_folder() / f"{Path(worker).name}.lock"

    def is_proven_dead(self, worker: str) -> bool:
        return self.host.is_proven_dead(self.life_lock(worker))

    def mark_left_here(self) -> Mark | None:
        """How far the ledger had got when a worker on this machine last wrote to it."""
        return left_in(self.database.mark_file(self.id), self.id)

    # Private data.

    def _encrypting(self, work: Work[T]) -> Work[T]:
        if self.keyring is None:
            return work
        return lambda tx: work(encryption.wrapped(tx, self.keyring, lambda: self.policy.keys))

    def why_unreadable(self, known: policy.Policy | None = None) -> str | None:
        """Set if the ledger may hold values whose key this process lacks."""
        keys = (known or self.policy).keys
        return encryption.why_unreadable(self.keyring, keys, self.label) if keys else None

    def require_keys(self, known: policy.Policy | None = None) -> None:
        if why := self.why_unreadable(known):
            raise InvalidInput(why)

    def refuse_work_without_keys(self) -> None:
        """As `require_keys`, for a caller who may repeat the key in a process that has them."""
        if why := self.why_unreadable():
            raise Unavailable(why)

    async def drop_old_copies(self, *, at_any_cost: bool) -> bool:
        drop = functools.partial(self.database.drop_old_copies, at_any_cost=at_any_cost)
        return await self._with_retries(drop, repeatable=True)

    async def outlast_open_writes(self) -> None:
        await self._with_retries(self.database.outlast_open_writes, repeatable=True)

    # The write gate. It closes when the process begins to leave, and new work is then refused.

    def take_permit(self) -> WritePermit:
        """A ledger has one, which its executors hold one after the other."""
        self._permit = self._permit or WritePermit()
        return self._permit

    @property
    def gate_is_open(self) -> bool:
        return self._gate_open

    def close_gate(self) -> None:
        self._gate_open = False

    def pass_gate(self, permit: WritePermit | None = None) -> None:
        if not self._gate_open and (permit is None or permit is not self._permit):
            raise ShuttingDown

    # Writing.

    def submit(
        self,
        op: AnOp,
        done: Callable[[AnOp], object],
        permit: WritePermit | None = None,
        loop: asyncio.AbstractEventLoop | None = None,
    ) -> None:
        """`done(op)` is later called exactly once, on the running loop.

        A caller that has that `loop` at hand passes it, because asking for it is a system call.
        """
        if not self._gate_open:
            self.pass_gate(permit)
        op.loop, op.done = loop or asyncio.get_running_loop(), done
        by_loop = self._autocommit
        if isinstance(op, Claim):
            op.marks = self.marks
            if self.why_unreadable():  # only the general writer knows to begin nothing then
                by_loop = {}
        if by_loop and not self._writer.is_down and autocommit.takes(op, self.policy):
            nearest = by_loop.get(op.loop) or by_loop[self.loop]
            nearest[type(op)].submit(op)
        else:
            self._writer.submit(op)

    async def perform(self, op: AnOp, permit: WritePermit | None = None) -> AnOp:
        """Submit an op to the group commit, and wait until it is on disk."""
        future: asyncio.Future[AnOp] = asyncio.get_running_loop().create_future()
        self.submit(op, lambda _: settle(future, op, op.error), permit)
        return await future

    async def accept_if_all_new(self, ops: Sequence[Accept]) -> bool:
        """Bulk intake in one autocommit statement. On False, use the general writer."""
        self.pass_gate()
        if not self._autocommit or not all(autocommit.takes(op, self.policy) for op in ops):
            return False
        accept = self._statement(functools.partial(autocommit.accept, all_or_none=True))
        if not self._bulk_turns.acquire(blocking=False):  # each takes a connection
            return False
        try:
            if running_loop() in self._autocommit:
                return not await accept(ops)
            return not await self._with_retries(lambda: accept(ops), repeatable=False)
        except Exception as error:
            log.debug("bulk intake goes the general way: %s", error)
            return False
        finally:
            self._bulk_turns.release()

    @property
    def is_writing(self) -> bool:
        """Whether the group commit has ops that are not on disk yet."""
        return self._writer.is_busy

    async def flush(self, patience: float) -> None:
        """Wait a while for the ops that have been submitted to be committed."""
        self._writer.hurry()
        await self._until_idle([*self._every_autocommit_writer(), self._writer], patience)

    def _every_autocommit_writer(self) -> list[AutocommitWriter]:
        return [writer for of_loop in self._autocommit.values() for writer in of_loop.values()]

    async def _until_idle(
        self, writers: Sequence[AutocommitWriter | Writer], patience: float
    ) -> None:
        give_up_at = self.host.monotonic() + patience
        while any(writer.is_busy for writer in writers) and self.host.monotonic() < give_up_at:
            await asyncio.sleep(0.001)

    async def transact(
        self, job: Job[T], *, permit: WritePermit | None = None, repeatable: bool = False
    ) -> T:
        """Run a job in a transaction of its own. It may be run again if it was rolled back.

        After a commit whose answer was lost it is run again only if it is `repeatable`.
        """

        async def attempt() -> T:
            self.pass_gate(permit)
            return await self._in_session(job, 2.0, urgent=permit is not None, ops=())

        return await self._with_retries(attempt, repeatable=repeatable)

    async def dry_run(self, job: Job[T]) -> T:
        """What the job returns, or raises. Nothing that it writes is kept."""

        async def roll_back_after(session: Session) -> T:
            raise _RolledBack(await job(session))

        try:
            return await self.transact(roll_back_after)
        except _RolledBack as rolled_back:
            return cast(T, rolled_back.args[0])

    async def _commit(self, ops: Sequence[Op], lock_wait: float, urgent: bool) -> None:
        await self._in_session(
            lambda session: batch.apply(session, ops, self._last_batch), lock_wait, urgent, ops
        )

    def _statement(
        self, step: Callable[[Session, Sequence[Op]], Awaitable[Sequence[Op]]]
    ) -> Statement:
        async def commit(ops: Sequence[Op]) -> Sequence[Op]:
            async def work(tx: Tx) -> Sequence[Op]:
                session = Session(tx, 0.0, self.policy, self.host)  # the statement reads the clock
                if not (undone := await step(session, ops)):
                    self._after_commit(session, ops)
                return undone

            return await self.database.autocommit(self._encrypting(work))

        return commit

    async def _in_session(
        self, job: Job[T], lock_wait: float, urgent: bool, ops: Sequence[Op]
    ) -> T:
        tried_at = self.host.monotonic()

        async def work(tx: Tx) -> tuple[T, Session]:
            now, version = await tx.stamp()
            if version != self.policy.version:
                self.policy = await policy.load(tx, version)
                if why := self.why_unreadable():
                    log.error("no command will be accepted or begun here, because %s", why)
            session = Session(tx, now, self.policy, self.host)
            session.tried_at = tried_at
            session.lacks_a_key = self.why_unreadable() is not None
            result = await job(session)
            await session.flush()
            return result, session

        try:
            result, session = await self.database.write(
                self._encrypting(work), lock_wait=lock_wait, urgent=urgent
            )
        except StoreDown as error:
            if not isinstance(error, Busy):
                self._write_faults.append((self.host.monotonic(), str(error)))
            raise
        self._after_commit(session, ops)
        return result

    def write_fault(self) -> str | None:
        """Why writes are failing just now. One failure may be no more than a stale connection."""
        since = self.host.monotonic() - _FAULT_SECONDS
        causes = [cause for at, cause in self._write_faults.copy() if at > since]
        return causes[-1] if len(causes) > 1 else None

    def _after_commit(self, session: Session, ops: Sequence[Op]) -> None:
        # A step that refers to its session would keep the whole batch until the collector ran.
        steps, session.after_commit = session.after_commit, []
        for step in steps:
            step()
        if self._watcher.is_watching:
            call_on(self.loop, self._watcher.tell, list(session.written.values()))
        if session.made_due:
            self.commits_with_priority += session.made_due_with_priority
            self._hear("due")
            self.database.announce("due")
        if session.written and not (ops and all(map(_concerns_only_us, ops))):
            self.database.announce("changed")
        self.commits_by_size[len(ops)] += 1
        for listener in self.on_commit:
            listener(session, len(ops))

    # Reading.

    async def read(self, work: Work[T], *, quick: bool = False) -> T:
        """Run `work` on one snapshot. It is `quick` if it reads a few rows by index."""
        return await self._with_retries(
            lambda: self.database.read(self._encrypting(work), quick=quick), repeatable=True
        )

    async def peek(self, work: Work[T]) -> T:
        """A quick read that needs no one snapshot, for the loops that poll."""
        if not self.database.has_autocommit:
            return await self.read(work, quick=True)
        return await self._with_retries(
            lambda: self.database.autocommit(self._encrypting(work)), repeatable=True
        )

    async def _peek_at_outcomes(self, work: Work[T]) -> T:
        """A waiting caller is told only what the standby has too, which an empty write ensures."""
        found = await self.peek(work)
        if found and self.database.has_standby:
            confirm = functools.partial(self.database.write, lambda tx: tx.now(), urgent=True)
            await self._with_retries(confirm, repeatable=True)
        return found

    async def now(self) -> float:
        """By the ledger's clock."""
        return await self.read(lambda tx: tx.now(), quick=True)

    async def settled_until(self) -> float:
        return await self._with_retries(self.database.settled_until, repeatable=True)

    async def refresh_policy(self) -> policy.Policy:
        self.policy = await self.read(policy.current, quick=True)
        return self.policy

    async def changed(self, command: str, version: int, past_running: bool = False) -> Record:
        """Wait until a command is past this version. Its history is not read."""
        self.listen()
        return await self._watcher.changed(command, version, past_running)

    def look_for_changes(self) -> None:
        """Poll now for those who wait in `changed`. Call it on the store's loop."""
        self._watcher.look_now()

    def listen(self) -> None:
        if not self._listening and not self._closed:
            self._listening = True
            self.database.listen(self._hear)

    def _hear(self, hint: Hint) -> None:
        if hint == "changed":
            if self._watcher.is_watching:
                call_on(self.loop, self._watcher.look_now)
        else:
            for listener in self.on_due:
                listener()

    async def _with_retries(self, attempt: Callable[[], Awaitable[T]], *, repeatable: bool) -> T:
        if self._closed:
            raise ShuttingDown
        return await on_loop(self.loop, self._keep_trying(attempt, repeatable))

    async def _keep_trying(self, attempt: Callable[[], Awaitable[T]], repeatable: bool) -> T:
        task = asyncio.current_task()
        assert task is not None
        self._calls.add(task)
        give_up_at = self.host.monotonic() + PATIENCE_SECONDS
        try:
            while not self._closed:
                try:
                    return await attempt()
                except (StoreDown, Blocked) as error:
                    down = error if isinstance(error, StoreDown) else StoreDown("")
                    if down.unsure and not repeatable:
                        raise Unavailable(
                            f"the ledger at {self.label} did not confirm the write, which may or "
                            f"may not have been made: {error}"
                        ) from None
                    if down.lasting or self.host.monotonic() >= give_up_at:
                        raise unavailable(self.label, error) from None
                await asyncio.sleep(_RETRY_SECONDS)
        except asyncio.CancelledError:
            if not self._closed:
                raise
        finally:
            self._calls.discard(task)
        raise ShuttingDown

    async def close(self, patience: float = PATIENCE_SECONDS) -> None:
        if self._closed:
            return
        self.close_gate()
        try:
            await on_loop(self.loop, self._close(patience))
        finally:
            self._closed = True

    async def _close(self, patience: float) -> None:
        ends_at = self.host.monotonic() + patience
        writers, self._autocommit = self._every_autocommit_writer(), {}
        await self._until_idle(writers, patience / 2)
        for writer in writers:
            writer.close()
        await self._until_idle(writers, patience / 4)
        await self._writer.close(ends_at - self.host.monotonic())
        await self._watcher.close()
        self._closed = True
        if calls := self._calls - {asyncio.current_task()}:
            for call in (await asyncio.wait(calls, timeout=min(patience, 0.5)))[1]:
                call.cancel()
            await asyncio.wait(calls, timeout=0.5)
        await self.database.close()

    def stop_thread(self) -> None:
        """The last step, after `close`. Separate, as `close` may itself run on that thread."""
        self._side.stop()


def _concerns_only_us(op: Op) -> bool:
    """Whether no other process is likely to wait for this op, so that it needs no hint."""
    return op.awaited_here if isinstance(op, Finish) else isinstance(op, Accept)
