"""One opening of an app: its ledger and, if it works in this process, its worker."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TYPE_CHECKING, Any

from semel.core.command import Command
from semel.core.errors import InvalidInput
from semel.core.record import Record
from semel.host import Host
from semel.loops import on_loop
from semel.runtime import signatures
from semel.runtime.observing import spans_if_wanted
from semel.runtime.registry import Registry
from semel.runtime.worker import Worker
from semel.runtime.workflow import pass_in
from semel.store import policy, workers
from semel.store.ledger import Ledger
from semel.store.policy import EVERY_ACTION, Subscription
from semel.store.session import Session
from semel.store.writer import PATIENCE_SECONDS

if TYPE_CHECKING:
    from semel.runtime.action import Action

# Of a shutdown's grace, this share is kept for the last writes.
_SHARE_FOR_LEAVING = 0.1


class Engine:
    def __init__(self, registry: Registry, url: str, host: Host, *, create: bool = True) -> None:
        self.registry = registry
        registry.spans = spans_if_wanted()
        self.url = url
        self.host = host
        self.ledger = Ledger(url, host)
        self.scope: str | None = registry.name or None  # None: every app in the ledger
        self.revision = -1  # of the registry, as last declared to the ledger
        self.by_stored_name: dict[str, Action[..., Any]] = {}
        self.served_elsewhere: dict[str, tuple[float, bool]] = {}
        self.worker: Worker | None = None
        self.leaving = False
        # Called when an operator drains this worker. A face that owns the process replaces it.
        self.on_drain: Callable[[], object] = self._stop_working_soon
        self._create = create
        self._readying = asyncio.Lock()
        self._services = contextlib.AsyncExitStack()
        self._stopping: asyncio.Task[None] | None = None
        self._patience = PATIENCE_SECONDS

    def stored_name(self, action: str) -> str:
        aliases = self.ledger.policy.aliases
        if self.scope is None:
            return next((stored for (_, name), stored in aliases.items() if name == action), action)
        return aliases.get((self.scope, action), action) if aliases else action

    def action_of(self, record: Record) -> Action[..., Any] | None:
        return self.by_stored_name.get(record.action) if record.app == self.scope else None

    def serves(self, record: Record) -> bool:
        return bool(self.worker and self.worker.accepting and self.action_of(record))

    def view(self, record: Record, *, replayed: bool = False) -> Command:
        if (
            record.parent
            and (reader := pass_in(self))
            and reader.attempt.record.id == record.parent
        ):
            reader.hear_of(record)
        if action := self.action_of(record):
            return Command(record, action._codec, action.name, replayed)
        name = self.ledger.policy.shown_name(record.app, record.action)
        return Command(record, None, name, replayed)

    async def make_ready(self) -> None:
        """Connect, and tell the ledger of whatever has been declared since the last time."""
        if self.revision != self.registry.revision:
            await on_loop(self.ledger.loop, self._make_ready())

    async def _make_ready(self) -> None:
        async with self._readying:
            revision = self.registry.revision
            if self.revision == revision:
                return
            if not self.ledger.id:
                await self.ledger.open(create=self._create)
            if self.ledger.gate_is_open and self.has_news(self.ledger.policy):
                await self.ledger.transact(self.declare, repeatable=True)
                await self.ledger.refresh_policy()
            self.require_distinct_names(self.ledger.policy)
            actions = self.registry.actions
            self.by_stored_name = {self.stored_name(name): actions[name] for name in actions}
            if self.ledger.gate_is_open:
                await signatures.publish(self)
            self.revision = revision
            if self.worker is not None:
                self.worker.lease.beat_soon()

    def _renames(self) -> dict[str, str]:
        return {n: a._renamed_from for n, a in self.registry.actions.items() if a._renamed_from}

    def _subscriptions(self, known: policy.Policy) -> set[Subscription]:
        app = self.registry.name
        return {
            Subscription(hook, on if on == EVERY_ACTION else known.stored_name(app, on), state)
            for hook, on, state in self.registry.subscriptions
        }

    def has_news(self, known: policy.Policy) -> bool:
        app = self.registry.name
        return any(
            known.aliases.get((app, name)) != known.stored_name(app, former)
            for name, former in self._renames().items()
        ) or any(
            hook not in known.subscriptions.get((app, action, state), ())
            for hook, action, state in self._subscriptions(known)
        )

    def require_distinct_names(self, known: policy.Policy) -> None:
        """A new action cannot take a former name: older code may use it for the old one."""
        owners: dict[str, str] = {}
        for name in self.registry.actions:
            other = owners.setdefault(known.stored_name(self.registry.name, name), name)
            if other != name:
                raise InvalidInput(
                    f"in this ledger, {other} and {name} are two names of one renamed action, so "
                    "they would share their keys. Give the new action a name that was never used"
                )

    async def declare(self, session: Session) -> None:
        tx, app = session.tx, self.registry.name
        await policy.declare_renames(tx, app, self._renames(), session.now)
        known = await policy.current(tx)
        self.require_distinct_names(known)
        await policy.subscribe(tx, app, self._subscriptions(known))

    async def start_working(self, concurrency: int, lease_seconds: float, deps: Any) -> None:
        self.registry.spans = spans_if_wanted()  # the lifespan may have set a provider
        self.worker = worker = Worker(self, concurrency, lease_seconds, deps)

        async def tidy(session: Session) -> None:
            wanted = self._subscriptions(session.policy)
            await policy.drop_stale_subscriptions(
                session.tx, worker.app, worker.lease.id, self.by_stored_name, wanted
            )
            await workers.forget_departed(session.tx, session.now)

        await self.ledger.transact(tidy, repeatable=True)
        await worker.begin_work(lambda: self.on_drain())
        # Until our first heartbeat, older code that was starting could take our hooks for stale.
        if self.registry.subscriptions:
            await self.ledger.refresh_policy()
            if self.has_news(self.ledger.policy):
                await self.ledger.transact(self.declare, repeatable=True)
        if self.registry.asked_for is None:
            for service in (*self.registry.services, *self.registry.pollers):
                await self._services.enter_async_context(service(self))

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
        await self._services.aclose()
        self.ledger.close_gate()
        await self._stop_worker(max(0.0, ends_at - self.host.monotonic()))

    async def stop_working(self) -> None:
        """Let running commands finish. They may still submit others, as the gate stays open."""
        if self.worker is not None:
            self.worker.begin_leaving()
        try:
            await self._services.aclose()
        finally:
            await (self._stopping or self._stop_worker(None))

    def _stop_working_soon(self) -> None:
        assert self.worker is not None
        self._stopping = self._stopping or self.worker.spawn(self._stop_worker(None))

    async def _stop_worker(self, grace: float | None) -> None:
        worker = self.worker
        if worker is None or worker.lease.state == "left":
            return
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
