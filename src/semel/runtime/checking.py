"""Asks actions' checks about commands in doubt."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import logging
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

from semel.core import checks, identity
from semel.core.checks import Inquiry
from semel.core.errors import Error
from semel.core.payload import without_secrets
from semel.core.record import Record
from semel.core.signals import DidNotHappen, Happened
from semel.runtime.classify import stored_result
from semel.runtime.context import Context
from semel.runtime.definition import Definition
from semel.runtime.invoke import Invocation, describe, is_async
from semel.runtime.observing import at_work_on
from semel.runtime.worker import Worker
from semel.store import due_checks
from semel.store.due_checks import Taken
from semel.store.ops import Change
from semel.store.session import Session

log = logging.getLogger("semel")

Answer = Callable[[Record, float], None]


# A check that never returns keeps its thread for ever, so there are limits on asking it again.
_HUNG_FOR_A_COMMAND = 3
_HUNG_FOR_AN_ACTION = 64


class _CheckContext(Context):
    """What a check is told. After a restore it may be asked about a later token."""

    __slots__ = ("_generation", "token_was_read")

    def __init__(self, worker: Worker, record: Record, inquiry: Inquiry, timeout: float) -> None:
        super().__init__(record, worker.deps, worker.host.monotonic() + timeout, worker.host, None)
        self._state.checked_by = worker.app
        self._generation = inquiry.generation
        self.token_was_read = False

    @property
    def token(self) -> str:
        self.token_was_read, record = True, self._state.record
        return identity.token(record.app, record.action, record.key, self._generation)


class Checker:
    """Each action's checks have slots of their own, so no handler or other check holds them up."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._hung: defaultdict[str, Counter[str]] = defaultdict(Counter)  # by action and command
        self.under_way: Counter[str] = Counter()  # by the action's stored name
        self.tasks: set[asyncio.Task[None]] = set()
        self.taking = False

    @property
    def is_busy(self) -> bool:
        return self.taking or bool(self.tasks)

    async def ask_due(self, actions: dict[str, Definition]) -> dict[str, Taken]:
        """Take these actions' checks in one transaction, so no two of them may share a limit."""
        worker = self._worker
        room = {name: worker.concurrency - self.under_way[name] for name in actions}

        async def take(session: Session) -> dict[str, Taken]:
            app, us = worker.registry.name, worker.lease.id
            return {
                name: await due_checks.take(session, app, name, room[name], action.limits(name), us)
                for name, action in actions.items()
                if room[name] > 0
            }

        if all(free <= 0 for free in room.values()):
            return {}
        self.taking = True
        try:
            by_action = await worker.ledger.transact(take, repeatable=True)
        finally:
            self.taking = False
        for name, taken in by_action.items():
            for record, inquiry in taken.inquiries:
                self.under_way[name] += 1
                task = worker.spawn(self._ask(actions[name], record, inquiry))
                self.tasks.add(task)
                task.add_done_callback(functools.partial(self._done, name, actions[name]))
        return by_action

    def _done(self, stored_name: str, action: Definition, task: asyncio.Task[None]) -> None:
        self.tasks.discard(task)
        self.under_way[stored_name] -= 1
        self._worker.free_place(action, stored_name)
        self._worker.look_for_work()

    def _count_as_hung(self, record: Record, task: asyncio.Task[None]) -> None:
        def returned(_: object) -> None:
            self._hung[record.action] -= Counter([record.id])

        self._hung[record.action][record.id] += 1
        task.add_done_callback(returned)

    async def _ask(self, action: Definition, record: Record, inquiry: Inquiry) -> None:
        try:
            ctx = _CheckContext(self._worker, record, inquiry, action.terms.timeout)
            verdict = await self._call(action, record, ctx)
            answer = _answer(action, record, inquiry, verdict, ctx.token_was_read)
        except Exception as error:
            cause = without_secrets(describe(error), record)
            answer = _cannot_tell(inquiry, f"The check could not tell: {cause}")
            about = {"action": action.name, "key": record.key, "attempt": record.attempt}
            log.warning(
                "%s %r attempt %d: its check failed: %r", *about.values(), cause, extra=about
            )

        def write(record: Record, now: float) -> None:
            checks.end_turn(record)
            answer(record, now)

        with contextlib.suppress(Error):  # it will be asked again
            await self._worker.ledger.perform(Change(record.id, write), self._worker.permit)

    async def _call(self, action: Definition, record: Record, ctx: Context) -> Any:
        worker, timeout = self._worker, action.terms.timeout
        assert action.check is not None
        hung = self._hung[record.action]
        if hung[record.id] >= _HUNG_FOR_A_COMMAND or hung.total() >= _HUNG_FOR_AN_ACTION:
            raise TimeoutError("its earlier calls have still not returned, so it was not called")
        function = action.check.function
        call = Invocation(function, ctx, action.codec.arguments.load(record.args or ""), record)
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
                self._count_as_hung(record, task)
                if not threaded:
                    task.cancel()
        if not task.done():
            raise TimeoutError("no answer within the action's timeout")
        if call.error is not None:
            raise call.error if isinstance(call.error, Exception) else Error(describe(call.error))
        return call.value


def _cannot_tell(inquiry: Inquiry, why: str) -> Answer:
    return lambda record, now: checks.cannot_tell(record, inquiry, why, now)


def _answer(
    action: Definition, record: Record, inquiry: Inquiry, verdict: Any, by_token: bool
) -> Answer:
    assert action.check is not None
    trust_after = action.check.trust_absence_after
    if isinstance(verdict, Happened):
        result, why = stored_result(action.codec, verdict.result)
        why = why and without_secrets(why, record)
        return lambda record, now: checks.found(record, inquiry, result, why, now)
    if isinstance(verdict, DidNotHappen):
        return lambda record, now: checks.not_found(
            record, inquiry, trust_after, now, by_token=by_token
        )
    if verdict is None:
        return _cannot_tell(inquiry, "The check could not tell.")
    raise TypeError(
        f"a check returns Happened(result), DidNotHappen() or None, not {type(verdict).__name__}"
    )
