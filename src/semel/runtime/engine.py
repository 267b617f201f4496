"""One opening of an app: its ledger and, if it works in this process, its worker."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from semel.core.command import Command
from semel.core.record import Record
from semel.host import Host
from semel.loops import on_loop
from semel.runtime.app_ledger import AppLedger
from semel.runtime.dispatch import Dispatcher
from semel.runtime.executor import Executor
from semel.runtime.observing import spans_if_wanted
from semel.runtime.registry import Registry
from semel.runtime.schedules.keeper import Keeper
from semel.runtime.worker import Worker
from semel.runtime.workflow import pass_in
from semel.store import policy, workers
from semel.store.session import Session
from semel.store.writer import PATIENCE_SECONDS

# Of a shutdown's grace, this share is kept for the last writes.
_SHARE_FOR_LEAVING = 0.1


class Engine(AppLedger):
    def __init__(self, registry: Registry, url: str, host: Host, *, create: bool = True) -> None:
        super().__init__(registry, url, host, create=create)
        self.served_elsewhere: dict[str, tuple[float, bool]] = {}
        self.worker: Worker | None = None
        self.leaving = False
        self._in_place_only: Executor | None = None
        self._taking_lease = asyncio.Lock()
        # Called when an operator drains this worker. A face that owns the process replaces it.
        self.on_drain: Callable[[], object] = self._stop_working_soon
        self._dispatcher: Dispatcher | None = None
        self._schedules: Keeper | None = None
        self._background = contextlib.AsyncExitStack()
        self._stopping: asyncio.Task[None] | None = None
        self._patience = PATIENCE_SECONDS

    def serves(self, record: Record) -> bool:
        return bool(self.worker and self.worker.accepting and self.action_of(record))

    def view(self, record: Record, *, replayed: bool = False) -> Command:
        if (
            record.parent
            and (reader := pass_in(self.ledger))
            and reader.attempt.record.id == record.parent
        ):
            reader.hear_of(record)
        return super().view(record, replayed=replayed)

    @property
    def is_checking(self) -> bool:
        return self._dispatcher is not None and self._dispatcher.checker.is_busy

    async def _declared_anew(self) -> None:
        if self.worker is not None:
            if self.ledger.gate_is_open:
                await self.worker.controls.publish()
            self.worker.lease.beat_soon()
            if self._schedules is not None and self.worker.accepting:
                await self._schedules.look_if_declared_anew()

    async def _keep_schedules(self, worker: Worker) -> None:
        self._schedules = keeper = Keeper(self, worker.lease.id)
        await keeper.look()

        async def look_again() -> None:
            if worker.accepting:
                await keeper.look_if_due()

        worker.lease.chores.append(look_again)

    async def start_working(self, concurrency: int, lease_seconds: float, deps: Any) -> None:
        await self.give_up_own_lease(self._patience)
        self.registry.spans = spans_if_wanted()  # the lifespan may have set a provider
        self.worker = worker = Worker(self, concurrency, lease_seconds, deps)

        async def tidy(session: Session) -> None:
            wanted = self._subscriptions(session.policy)
            await policy.drop_stale_subscriptions(
                session.tx, self.registry.name, worker.lease.id, self.by_stored_name, wanted
            )
            await workers.forget_departed(session.tx, session.now)

        await self.ledger.transact(tidy, repeatable=True)
        await worker.controls.publish()
        await worker.begin_work(lambda: self.on_drain())
        self._dispatcher = Dispatcher(worker)
        self._dispatcher.start()
        # Until our first heartbeat, older code that was starting could take our hooks for stale.
        if self.registry.subscriptions:
            await self.ledger.refresh_policy()
            if self.has_news(self.ledger.policy):
                await self.ledger.transact(self.declare, repeatable=True)
        if self.registry.asked_for is None:
            await self._keep_schedules(worker)
            for background in (*self.registry.background, *self.registry.pollers):
                await self._background.enter_async_context(background())

    async def executor(self, lease_seconds: float) -> Executor:
        """For work that runs in place. A process that has no worker takes a lease just for that."""
        found = self.worker or self._in_place_only
        return found or await on_loop(self.ledger.loop, self._take_lease(lease_seconds))

    async def _take_lease(self, lease_seconds: float) -> Executor:
        async with self._taking_lease:
            if self._in_place_only is None:
                executor = Executor(self, lease_seconds, None, self.ledger.loop)
                try:
                    await executor.begin_work(on_drain=executor.begin_leaving)
                except BaseException:
                    executor.lease.release_lock()
                    raise
                self._in_place_only = executor
            return self._in_place_only

    async def give_up_own_lease(self, patience: float) -> None:
        if (executor := self._in_place_only) is not None:
            self._in_place_only = None
            try:
                await on_loop(self.ledger.loop, executor.stop(patience))
                await self.ledger.flush(patience)
                await executor.lease.leave(patience)
            finally:
                executor.lease.release_lock()
                self.ledger.marks = None

    # Shutdown. The order of these steps is what keeps a finished effect from being lost.

    def begin_leaving(self) -> None:
        """Step 1: refuse admission, and begin no new effect."""
        self.leaving = True
        if self.worker is not None:
            self.worker.begin_leaving()

    async def shut_down(
        self, grace: float, drain_requests: Callable[[], Awaitable[object]] | None = None
    ) -> None:
        """All the steps but closing the store, which leaving the app's context then does.

        `drain_requests` waits for admitted requests, and aborts those that outlast its own limit.
        """
        ends_at = self.host.monotonic() + grace * (1 - _SHARE_FOR_LEAVING)
        self._patience = min(PATIENCE_SECONDS, max(grace * _SHARE_FOR_LEAVING / 2, 0.25))
        self.begin_leaving()
        if drain_requests is not None:
            await drain_requests()
        await self._background.aclose()
        self.ledger.close_gate()
        await self._stop_worker(max(0.0, ends_at - self.host.monotonic()))

    async def stop_working(self) -> None:
        """Let running commands finish. They may still submit others, as the gate stays open."""
        if self.worker is not None:
            self.worker.begin_leaving()
        try:
            await self._background.aclose()
            if self.worker is not None:
                await self.worker.controls.publish_last_news()
        finally:
            await (self._stopping or self._stop_worker(None))

    def _stop_working_soon(self) -> None:
        assert self.worker is not None
        self._stopping = self._stopping or self.worker.spawn(self._stop_worker(None))

    async def _stop_worker(self, grace: float | None) -> None:
        worker = self.worker
        if worker is None or worker.lease.state == "left":
            return
        if self._dispatcher is not None:
            self._dispatcher.stop()
        try:
            await worker.stop(grace)
        except asyncio.CancelledError:
            await worker.stop(0.0)
            raise
        finally:
            await self.ledger.flush(self._patience)
            await worker.lease.leave(self._patience)

    async def close(self) -> None:
        self.leaving = True
        try:
            await self.give_up_own_lease(self._patience)
            await self.ledger.close(self._patience)
        finally:
            if self.worker is not None:
                self.worker.lease.release_lock()
            self.ledger.stop_thread()


@contextlib.asynccontextmanager
async def open_existing(
    url: str, *, registry: Registry | None = None, create: bool = False
) -> AsyncIterator[Engine]:
    """For operators' tools. It starts no work, and without a registry sees every app."""
    engine = Engine(registry or Registry(""), url, Host(), create=create)
    try:
        await engine.make_ready()
        yield engine
    finally:
        await engine.close()
