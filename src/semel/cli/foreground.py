"""The worker of `semel run` and `semel call`, which runs only the commands that it is asked for.

The kernel's executor runs and retries them. This module decides only how long to wait for each
before the process exits.
"""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Collection, Coroutine
from typing import Any

from semel.app import App, binding_of
from semel.cli.stopping import Interrupts, interrupts, unless
from semel.cli.working import working
from semel.core.limits import PAGE_ROWS
from semel.core.payload import Payload
from semel.core.record import Record
from semel.core.rule import FINISHED, State
from semel.operations import actions, alerts, commands, ledgers, on_request
from semel.runtime import calls
from semel.runtime.definition import Check
from semel.runtime.engine import Engine
from semel.runtime.registry import FOLLOW_UPS
from semel.runtime.request import Request

_LOOK_SECONDS = 0.5
_QUIET_LOOK_SECONDS = 0.02

Observer = Callable[[Record], object]


@contextlib.asynccontextmanager
async def foreground_worker(
    app: App, url: str | None, patience: float
) -> AsyncIterator[ForegroundWorker]:
    registry = binding_of(app).registry
    on_request.work_only_on_request(registry)
    addresses = alerts.configured(registry)
    async with working(app, url) as engine:
        now = await ledgers.now(engine)
        with interrupts() as signals:
            engine.on_drain = signals.stop.set
            yield ForegroundWorker(engine, signals, patience, now)
        if addresses is not None:
            await alerts.send_before_leaving(engine, addresses)


class ForegroundWorker:
    def __init__(self, engine: Engine, signals: Interrupts, patience: float, now: float) -> None:
        assert engine.worker is not None
        self.engine, self.worker, self.signals = engine, engine.worker, signals
        self.began_at = now  # by the ledger's clock
        self._registry = engine.registry
        self._patience = patience
        self._clock_offset = now - engine.host.monotonic()
        self._moved_at = now
        commands.on_commit(engine, self._note_commit)

    def _now(self) -> float:
        return self.engine.host.monotonic() + self._clock_offset

    def _note_commit(self, written: Collection[Record], ops: int) -> None:
        for record in written:
            if record.state in FINISHED:
                self._moved_at = self._now()
                self._forget(record)

    def _forget(self, record: Record) -> None:
        on_request.stop_asking_for(self._registry, record.action, record.key)

    async def do(self, work: Coroutine[Any, Any, object]) -> None:
        """Complete the work or, if told to stop, let running commands finish."""

        async def work_and_what_it_led_to() -> None:
            await work
            await self._finish_consequences()

        if not await unless(self.signals.stop, work_and_what_it_led_to()):
            await self.signals.let_finish(self.engine.stop_working())

    async def accept(self, request: Request, args: Payload) -> Record:
        """The command, after its first attempt if that could begin at once."""
        action, draft = request.action, request.draft(self.engine, args)
        record = None
        try:
            record = await calls.accept(
                self.engine, action, draft, action.codec.arguments.load(args.text)
            )
        finally:
            if record is None or record.id != draft.id:  # the key was taken, or it was refused
                on_request.stop_asking_for(self._registry, draft.action, draft.key)
        return record

    async def follow(self, record: Record, observe: Observer = lambda _: None) -> Record:
        """The command once it has finished, or needs a person or more time than we have."""
        observe(record)
        if record.state in FINISHED:
            return record
        on_request.ask_for(self._registry, record.action, record.key)
        self.worker.look_for_work()
        since, was_stuck = self._now(), False
        while record.state not in FINISHED:
            if record.facts.parked:
                newer = await self._after_children(record, observe)
                if newer.version == record.version:
                    break
            else:
                if record.facts.sleeping:  # a child may wake it before its time
                    record = await self._after_children(record, observe)
                stuck = not self._is_worth_waiting_for(record, since)
                # A check's answer may still be being written, so look once more before giving up.
                if stuck and (was_stuck or self._check_for(record) is None):
                    break
                was_stuck = stuck
                newer = await self._next(record)
            if newer.version != record.version:
                since, was_stuck = self._now(), False
            observe(record := newer)
        self._forget(record)
        return record

    async def _next(self, record: Record) -> Record:
        try:
            async with asyncio.timeout(_LOOK_SECONDS):
                return await commands.next_version(self.engine, record)
        except TimeoutError:  # a check that is asked again does not change the version
            return await commands.latest(self.engine, record)

    async def _after_children(self, workflow: Record, observe: Observer) -> Record:
        children = await commands.children(self.engine, workflow)
        await asyncio.gather(*(self.follow(c, observe) for c in children if not c.settled))
        return await commands.latest(self.engine, workflow)

    def is_paused(self, stored_name: str) -> bool:
        return actions.pause_of(self.engine, self.worker.registry.name, stored_name) is not None

    @property
    def has_only_hung_slots(self) -> bool:
        """Whether every slot is held by a handler that is past its deadline and will not end."""
        worker = self.worker
        return (
            not worker.free_slots and sum(a.overdue for a in worker.running) >= worker.concurrency
        )

    def _check_for(self, record: Record) -> Check | None:
        action = self.engine.action_of(record)
        return action.check if action and record.state == State.IN_DOUBT else None

    def _is_worth_waiting_for(self, record: Record, since: float) -> bool:
        now = self._now()
        if record.state == State.RUNNING:  # its deadline or its worker's lease ends that
            return True
        if record.state == State.PENDING:
            if self.is_paused(record.action) or not self.engine.action_of(record):
                return False
            # Its lane or a hung thread is in the way, so wait only while other commands finish.
            if record.due_at is None or self.has_only_hung_slots:
                return now < self._moved_at + self._patience
            return not record.set_aside and record.due_at <= now + self._patience
        if (check := self._check_for(record)) is None:
            return False
        if check.trust_absence_after is not None and not record.live:
            if now < record.facts.absent_from + check.trust_absence_after <= since + self._patience:
                return True
        is_checking = (
            not record.facts.asked or (record.check_at or now) <= now or self.engine.is_checking
        )
        return is_checking and now < since + self._patience

    async def _finish_consequences(self) -> None:
        """Wait for hooks, undos, and commands that handlers submitted without waiting for them."""
        hooks = [name for name in self.engine.by_stored_name if name.startswith(FOLLOW_UPS)]
        while True:
            for action, keys in on_request.asked_for(self._registry):
                while some := list(keys)[:PAGE_ROWS]:
                    await self._follow_keys(action, some)
                    keys.difference_update(some)
            hook_is_due = await commands.any_due(self.engine, hooks)
            worker = self.worker
            hooked = any(attempt.record.action in hooks for attempt in worker.running)
            # A reserved slot with no attempt in it is a claim that is being written.
            taken = sum(not attempt.action.terms.workflow for attempt in worker.running)
            busy = hooked or worker.concurrency - worker.free_slots > taken
            due = worker.free_slots and hook_is_due
            asked = any(keys for _, keys in on_request.asked_for(self._registry))
            if not (busy or due or asked):
                return
            await asyncio.sleep(_QUIET_LOOK_SECONDS)

    async def _follow_keys(self, action: str, keys: list[str]) -> None:
        found = await commands.by_key(self.engine, self.worker.registry.name, action, keys)
        await asyncio.gather(*map(self.follow, found.values()))
