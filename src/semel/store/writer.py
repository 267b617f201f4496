"""Group commit: one writer takes every waiting op and commits them together.

No timer delays a lone write. Batches form because ops arrive while the last commit is on its way.

Where a commit takes less time than handing it to the store's thread and back, as SQLite's does on
a fast disk, the submitting loop commits a small batch itself. It never waits for a lock to do so.
"""

from __future__ import annotations

import asyncio
import contextvars
import logging
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from semel.core.errors import ShuttingDown, Unavailable
from semel.core.limits import QUEUED_WRITES
from semel.host import Host
from semel.loops import Bell, post, run_inline, running_loop
from semel.store.database import Blocked, StoreDown
from semel.store.ops import Accept, Op

log = logging.getLogger("semel")

PATIENCE_SECONDS = 5.0
_BATCH_OPS = 1_000
_SMALLEST_HALF = 24
_INLINE_OPS = 256
_INLINE_BYTES = 256 * 1024
_BATCH_BYTES = 32 * 1024 * 1024
_LOCK_WAIT_SECONDS = 0.1
_SPLIT_LOCK_WAIT_SECONDS = 0.005
_RETRY_SECONDS = 0.05

# Takes ops, a lock wait and whether it is urgent. Returns the ops that it left undone.
Commit = Callable[[Sequence[Op], float, bool], Awaitable[Sequence[Op]]]


class Writer:
    def __init__(
        self,
        commit: Commit,
        loop: asyncio.AbstractEventLoop,
        host: Host,
        label: str,
        general: Writer | None = None,
    ) -> None:
        self._general = general  # takes over what this writer's narrow statement cannot do
        self._commit = commit
        self._loop = loop
        self._host = host
        self._label = label
        self._queue: deque[Op] = deque()
        self._bell = Bell()
        self._gathering: asyncio.AbstractEventLoop | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self.is_quick: Callable[[], bool] = lambda: False  # whether to commit on the caller's loop
        self._turn = threading.Lock()  # held from taking a batch until it is settled, for order
        self._down = False
        self._closing = False
        self._closed = False

    def start(self) -> None:
        self._spawn(self._run())

    def _spawn(self, work: Any) -> None:
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def submit(self, op: Op, done: Callable[[Any], object]) -> None:
        """From any running loop, on which `done(op)` is later called exactly once."""
        if self._closed:
            raise ShuttingDown
        if len(self._queue) >= QUEUED_WRITES and not op.persistent:
            raise Unavailable(f"{QUEUED_WRITES:,} writes are already waiting for the ledger")
        op.loop = loop = asyncio.get_running_loop()
        op.done = done
        op.give_up_at = self._host.monotonic() + PATIENCE_SECONDS
        self._queue.append(op)
        if self._gathering is not loop:
            # Callers that are ready to run get their turn first, and so join this commit.
            self._gathering = loop
            loop.call_soon(self._wake)

    def _wake(self) -> None:
        self._gathering = None
        try:
            if self.is_quick() and not (self._down or self._closing):
                self._commit_here()
        finally:
            if self._queue or self._closing:
                post(self._loop, self._bell.ring)
        if self._closed:
            self._abandon_queue()

    def _commit_here(self) -> None:
        if not 0 < len(self._queue) <= _INLINE_OPS or not self._turn.acquire(blocking=False):
            return
        batch = self._take()
        try:
            if batch and sum([op.size for op in batch]) <= _INLINE_BYTES:
                run_inline(self._try(batch, 0.0, urgent=True))
                batch = []
        except Exception as error:
            log.debug("a commit is left to the store's thread: %s", error)
        except BaseException:  # Ctrl-C, at any point
            for op in batch:
                op.may_have_committed()
            raise
        finally:
            self._queue.extendleft(reversed(batch))
            self._turn.release()

    async def _run(self) -> None:
        while self._queue or self._turn.locked() or not self._closing:
            if not self._queue or not self._turn.acquire(blocking=False):
                await self._bell.wait()
                continue
            batch = self._take()
            try:
                if batch:
                    await self._try(batch, _LOCK_WAIT_SECONDS, urgent=True)
            except StoreDown as error:
                self._queue.extendleft(reversed(batch))
                waiting = [self._queue.popleft() for _ in range(len(self._queue))]
                self._queue.extendleft(reversed(self._still_wanted(waiting, error)))
                await asyncio.sleep(_RETRY_SECONDS)
            except Exception:
                if self._general is None:
                    self._spawn(self._isolate(batch))
                else:
                    self._general._take_over(batch)
            else:
                if self._queue:
                    await asyncio.sleep(0)  # SQLite never yields, and the lease needs its turn
            finally:
                self._turn.release()

    def _take_over(self, ops: Sequence[Op]) -> None:
        self._queue.extend(ops)
        self._bell.ring()

    def _take(self) -> list[Op]:
        batch: list[Op] = []
        size, most = 0, _BATCH_OPS
        if self._general is not None and type(self._queue[0]) is Accept:
            # In halves, so that the server works on one while this process works on the other.
            if len(self._queue) >= 2 * _SMALLEST_HALF:
                most = min(most, len(self._queue) // 2)
        while self._queue and len(batch) < most and size < _BATCH_BYTES:
            batch.append(op := self._queue.popleft())
            size += op.size
        return batch

    async def _try(self, batch: list[Op], lock_wait: float, *, urgent: bool) -> None:
        tried_at = self._host.monotonic()
        for op in batch:
            if not op.unsure:  # the earliest try that may have counted sets the deadline
                op.tried_at = tried_at
        try:
            undone = await self._commit(batch, lock_wait, urgent)
        except StoreDown as error:
            if error.unsure:
                for op in batch:
                    op.may_have_committed()
            if lock_wait and not self._down:
                log.warning("the ledger at %s does not answer: %s", self._label, error)
                self._down = True
            raise
        except asyncio.CancelledError:
            _deliver(batch, ShuttingDown())
            raise
        if self._down:
            log.warning("the ledger at %s answers again", self._label)
            self._down = False
        if undone and self._general is not None:
            self._general._take_over(undone)
            batch = [op for op in batch if op not in undone]
        _deliver(batch, None)

    async def _isolate(self, batch: list[Op]) -> None:
        """Find the bad or blocked op by halves, off the main path, so that the rest go through."""
        try:
            await self._try(batch, _SPLIT_LOCK_WAIT_SECONDS, urgent=False)
        except Exception:
            if len(batch) == 1:
                self._spawn(self._insist(batch))
                return
            middle = len(batch) // 2
            try:
                await self._isolate(batch[:middle])
            except asyncio.CancelledError:
                _deliver(batch[middle:], ShuttingDown())
                raise
            await self._isolate(batch[middle:])

    async def _insist(self, batch: list[Op]) -> None:
        while batch:
            try:
                await self._try(batch, _LOCK_WAIT_SECONDS, urgent=False)
                return
            except (Blocked, StoreDown) as error:
                batch = self._still_wanted(batch, error)
            except Exception as error:
                log.exception("the ledger refused a write")
                _deliver(batch, Unavailable(f"the ledger refused the write: {error}"))
                return
            try:
                await asyncio.sleep(_RETRY_SECONDS)
            except asyncio.CancelledError:
                _deliver(batch, ShuttingDown())
                raise

    def _still_wanted(self, ops: list[Op], cause: Exception) -> list[Op]:
        now = self._host.monotonic()
        kept = []
        for op in ops:
            if now < op.give_up_at:
                kept.append(op)
            elif not op.persistent:
                _deliver([op], unavailable(self._label, cause))
            else:
                kept.append(op)
                if op.overdue is not None:
                    post(op.loop, op.overdue, unavailable(self._label, cause))
                    op.overdue = None
        return kept

    def _abandon_queue(self) -> None:
        while self._queue:
            _deliver(self._take(), ShuttingDown())

    async def flush(self, patience: float) -> None:
        give_up_at = self._host.monotonic() + patience
        self._bell.ring()
        while self._queue or self._turn.locked() or len(self._tasks) > 1:
            if self._host.monotonic() >= give_up_at:
                return
            await asyncio.sleep(0.001)

    async def close(self, patience: float) -> None:
        """Commit what has been submitted, if the database answers in time."""
        self._closing = True
        self._bell.ring()
        give_up_at = self._host.monotonic() + patience
        while self._tasks and (left := give_up_at - self._host.monotonic()) > 0:
            await asyncio.wait(self._tasks, timeout=left)
        self._closed = True
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)
        self._abandon_queue()


def unavailable(label: str, cause: Exception) -> Unavailable:
    trouble = (
        "cannot be used" if isinstance(cause, StoreDown) and cause.lasting else "did not answer"
    )
    return Unavailable(f"the ledger at {label} {trouble}: {cause}")


def _deliver(ops: Sequence[Op], error: Exception | None) -> None:
    by_loop: dict[asyncio.AbstractEventLoop, list[Op]] = {}
    for op in ops:
        op.error = error
        by_loop.setdefault(op.loop, []).append(op)
    for loop, group in by_loop.items():
        if loop is running_loop():
            loop.call_soon(_call_back, group, context=contextvars.Context())
        else:
            post(loop, _call_back, group)


def _call_back(ops: list[Op]) -> None:
    for op in ops:
        try:
            op.done(op)
        except Exception:
            log.exception("a write was committed, but acting on it failed")
