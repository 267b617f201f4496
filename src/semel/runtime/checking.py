"""Asks actions' checks about commands in doubt."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from semel.core import checks
from semel.core.checks import Asking
from semel.core.errors import Error
from semel.core.payload import without_secrets
from semel.core.record import Record
from semel.core.signals import DidNotHappen, Happened
from semel.runtime.context import Context
from semel.runtime.invoke import Invocation, describe, is_async
from semel.runtime.observing import at_work_on
from semel.runtime.sorting import stored_result
from semel.store import claiming
from semel.store.ops import Change

if TYPE_CHECKING:
    from semel.runtime.action import Action
    from semel.runtime.worker import Worker

log = logging.getLogger("semel")

Answer = Callable[[Record, float], None]


class Checker:
    """Has slots of its own, so that a full worker can still find out what happened."""

    def __init__(self, worker: Worker, capacity: int) -> None:
        self._worker = worker
        self._capacity = capacity
        self._hung: set[asyncio.Task[None]] = set()
        self.tasks: set[asyncio.Task[None]] = set()
        self.taking = False

    @property
    def room(self) -> int:
        return self._capacity - len(self.tasks) - len(self._hung)

    async def ask_due(self, stored_name: str, action: Action[..., Any], most: int) -> None:
        worker = self._worker
        self.taking = True
        try:
            taken = await worker.ledger.transact(
                lambda session: claiming.take_checks(session, worker.app, stored_name, most),
                repeatable=True,
            )
        finally:
            self.taking = False
        for record, asking in taken:
            task = worker.spawn(self._ask(action, record, asking))
            self.tasks.add(task)
            task.add_done_callback(self._done)

    def _done(self, task: asyncio.Task[None]) -> None:
        self.tasks.discard(task)
        self._hung.discard(task)
        self._worker.look_for_work()

    async def _ask(self, action: Action[..., Any], record: Record, asking: Asking) -> None:
        try:
            answer = _answer(action, record, asking, await self._call(action, record))
        except Exception as error:
            cause = without_secrets(describe(error), record)
            answer = _cannot_tell(asking, f"The check could not tell: {cause}")
            about = {"action": action.name, "key": record.key, "attempt": record.attempt}
            log.warning(
                "%s %r attempt %d: its check failed: %r", *about.values(), cause, extra=about
            )
        with contextlib.suppress(Error):  # it will be asked again
            await self._worker.ledger.perform(Change(record.id, answer), self._worker.settlement)

    async def _call(self, action: Action[..., Any], record: Record) -> Any:
        worker, timeout = self._worker, action._terms.timeout
        assert action._check is not None
        function = action._check.function
        ctx = Context(record, worker.deps, worker.host.monotonic() + timeout, worker.host, None)
        call = Invocation(function, ctx, action._codec.arguments.load(record.args or ""))
        threaded = not is_async(function)

        async def ask() -> None:
            at_work_on.set((action.name, record))
            spans = worker.registry.spans
            with spans.checking(action.name, record) if spans else contextlib.nullcontext() as span:
                await call.run(worker.host, worker.registry.arounds, threaded=threaded)
                if spans and span and call.error is not None:
                    spans.failed(span, call.error)

        task = worker.spawn(ask())
        try:
            await asyncio.wait([task], timeout=timeout)
        finally:
            if not task.done():
                self._hung.add(task)
                task.add_done_callback(self._done)
                if not threaded:
                    task.cancel()
        if not task.done():
            raise TimeoutError("no answer within the action's timeout")
        if call.error is not None:
            raise call.error if isinstance(call.error, Exception) else Error(describe(call.error))
        return call.value


def _cannot_tell(asking: Asking, why: str) -> Answer:
    return lambda record, now: checks.cannot_tell(record, asking, why, now)


def _answer(action: Action[..., Any], record: Record, asking: Asking, verdict: Any) -> Answer:
    assert action._check is not None
    trust_after = action._check.trust_absence_after
    if isinstance(verdict, Happened):
        result, why = stored_result(action._codec, verdict.result)
        why = why and without_secrets(why, record)
        return lambda record, now: checks.found(record, asking, result, why, now)
    if isinstance(verdict, DidNotHappen):
        return lambda record, now: checks.not_found(record, asking, trust_after, now)
    if verdict is None:
        return _cannot_tell(asking, "The check could not tell.")
    raise TypeError(
        f"a check returns Happened(result), DidNotHappen() or None, not {type(verdict).__name__}"
    )
