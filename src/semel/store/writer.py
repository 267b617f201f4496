"""Group commit: one writer takes every waiting op and commits them together.

No timer delays a lone write. Batches form because ops arrive while the last commit is on its way.

Where a commit takes less time than handing it to the store's thread and back, as SQLite's does on
a fast disk, the submitting loop commits a small batch itself. It never waits for a lock to do so.
No op can arrive from that loop meanwhile, so its batches have to be gathered beforehand.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import logging
import threading
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from semel.core.errors import ShuttingDown, Unavailable
from semel.core.limits import QUEUED_WRITES
from semel.host import Host
from semel.loops import Wakeup, post, run_inline, running_loop, settle
from semel.store.database import Blocked, StoreDown
from semel.store.ops import Op

log = logging.getLogger("semel")

PATIENCE_SECONDS = 5.0
BATCH_OPS = 1_000
_INLINE_OPS = 256
_INLINE_BYTES = 256 * 1024
_GATHERING_TURNS = 4
_BATCH_BYTES = 32 * 1024 * 1024
_LOCK_WAIT_SECONDS = 0.1
_SPLIT_LOCK_WAIT_SECONDS = 0.005
_RETRY_SECONDS = 0.05

# Takes ops, a lock wait and whether it is urgent.
Commit = Callable[[Sequence[Op], float, bool], Awaitable[object]]


class Writer:
    def __init__(
        self, commit: Commit, loop: asyncio.AbstractEventLoop, host: Host, label: str
    ) -> None:
        self._commit = commit
        self._loop = loop
        self._host = host
        self._label = label
        self._queue: deque[Op] = deque()
        self._wakeup = Wakeup()
        self._gathering: asyncio.AbstractEventLoop | None = None
        self._last_inline_ops = 0
        self._tasks: set[asyncio.Task[None]] = set()
        self.is_quick: Callable[[], bool] = lambda: False  # whether to commit on the caller's loop
        self._turn = threading.Lock()  # held from taking a batch until it is settled, for order
        self.is_down = False
        self._closing = False
        self._closed = False

    def start(self) -> None:
        self._spawn(self._run())

    def _spawn(self, work: Any) -> None:
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def admit(self, op: Op, waiting_elsewhere: int = 0) -> None:
        if self._closed:
            raise ShuttingDown
        if len(self._queue) + waiting_elsewhere >= QUEUED_WRITES and not op.persistent:
            raise Unavailable(f"{QUEUED_WRITES:,} writes are already waiting for the ledger")
        op.give_up_at = self._host.monotonic() + PATIENCE_SECONDS

    def submit(self, op: Op) -> None:
        """From any running loop, which is the op's."""
        self.admit(op)
        self._queue.append(op)
        if self._gathering is not (loop := op.loop):
            # Callers that are ready to run get their turn first, and so join this commit.
            self._gathering = loop
            loop.call_soon(self._gather, loop, _GATHERING_TURNS)

    def _gather(self, loop: asyncio.AbstractEventLoop, turns: int) -> None:
        """If the last batch had more callers, give the others a few turns of the loop to come.

        Callers that are a turn or two apart, as a server's requests are, would otherwise stay
        apart, and each group would pay for commits of its own.
        """
        if turns and 0 < len(self._queue) < self._last_inline_ops:
            loop.call_soon(self._gather, loop, turns - 1)
        else:
            self._last_inline_ops = 0
            self._wake()

    def _wake(self) -> None:
        self._gathering = None
        try:
            if self.is_quick() and not (self.is_down or self._closing):
                self._commit_here()
        finally:
            if self._queue or self._closing:
                post(self._loop, self._wakeup.set)
        if self._closed:
            self._abandon_queue()

    def _commit_here(self) -> None:
        if not 0 < len(self._queue) <= _INLINE_OPS or not self._turn.acquire(blocking=False):
            return
        batch = take(self._queue)
        try:
            if batch and sum([op.size for op in batch]) <= _INLINE_BYTES:
                run_inline(self._try(batch, 0.0, urgent=True))
                self._last_inline_ops, batch = len(batch), []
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
                await self._wakeup.wait()
                continue
            batch = take(self._queue)
            try:
                if batch:
                    await self._try(batch, _LOCK_WAIT_SECONDS, urgent=True)
            except StoreDown as error:
                self._queue.extendleft(reversed(batch))
                waiting = [self._queue.popleft() for _ in range(len(self._queue))]
                self._queue.extendleft(reversed(self._still_wanted(waiting, error)))
                await asyncio.sleep(_RETRY_SECONDS)
            except Exception:
                self._spawn(self._isolate(batch))
            else:
                if self._queue:
                    await asyncio.sleep(0)  # SQLite never yields, and the lease needs its turn
            finally:
                self._turn.release()

    def take_over(self, ops: Sequence[Op]) -> None:
        """Ops that have been admitted. From any thread."""
        self._queue.extend(ops)
        post(self._loop, self._wakeup.set)
        if self._closed:
            self._abandon_queue()

    async def _try(self, batch: list[Op], lock_wait: float, *, urgent: bool) -> None:
        tried_at = self._host.monotonic()
        for op in batch:
            if not op.unsure:  # the earliest try that may have counted sets the deadline
                op.tried_at = tried_at
        try:
            await self._commit(batch, lock_wait, urgent)
        except StoreDown as error:
            if error.unsure:
                for op in batch:
                    op.may_have_committed()
            if lock_wait and not self.is_down:
                log.warning("the ledger at %s does not answer: %s", self._label, error)
                self.is_down = True
            raise
        except asyncio.CancelledError:
            deliver(batch, ShuttingDown())
            raise
        if self.is_down:
            log.warning("the ledger at %s answers again", self._label)
            self.is_down = False
        deliver(batch, None)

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
                deliver(batch[middle:], ShuttingDown())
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
                deliver(batch, Unavailable(f"the ledger refused the write: {error}"))
                return
            try:
                await asyncio.sleep(_RETRY_SECONDS)
            except asyncio.CancelledError:
                deliver(batch, ShuttingDown())
                raise

    def _still_wanted(self, ops: list[Op], cause: Exception) -> list[Op]:
        now = self._host.monotonic()
        lasting = isinstance(cause, StoreDown) and cause.lasting
        kept = []
        for op in ops:
            if now < op.give_up_at and not lasting:
                kept.append(op)
            elif not op.persistent:
                deliver([op], unavailable(self._label, cause))
            else:
                kept.append(op)
                if op.caller is not None:
                    post(op.loop, settle, op.caller, None, unavailable(self._label, cause))
                    op.caller = None
        return kept

    def _abandon_queue(self) -> None:
        while self._queue:
            deliver(take(self._queue), ShuttingDown())

    @property
    def is_busy(self) -> bool:
        return bool(self._queue) or self._turn.locked() or len(self._tasks) > 1

    def hurry(self) -> None:
        """Commit what waits, even if the loop that submitted it is no longer running."""
        post(self._loop, self._wakeup.set)

    async def close(self, patience: float) -> None:
        """Commit what has been submitted, if the database answers in time."""
        self._closing = True
        self._wakeup.set()
        give_up_at = self._host.monotonic() + patience
        while self._tasks and (left := give_up_at - self._host.monotonic()) > 0:
            await asyncio.wait(self._tasks, timeout=left)
        self._closed = True
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)
        self._abandon_queue()


def take(queue: deque[Op], most: int = BATCH_OPS) -> list[Op]:
    batch: list[Op] = []
    size = 0
    with contextlib.suppress(IndexError):  # at closing, another thread may empty the queue
        for _ in range(min(len(queue), most)):
            batch.append(op := queue.popleft())
            if (size := size + op.size) >= _BATCH_BYTES:
                break
    return batch


def unavailable(label: str, cause: Exception) -> Unavailable:
    trouble = (
        "cannot be used" if isinstance(cause, StoreDown) and cause.lasting else "did not answer"
    )
    return Unavailable(f"the ledger at {label} {trouble}: {cause}")


def deliver(ops: Sequence[Op], error: Exception | None) -> None:
    by_loop: dict[asyncio.AbstractEventLoop, list[Op]] = defaultdict(list)
    for op in ops:
        op.error = error
        by_loop[op.loop].append(op)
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
