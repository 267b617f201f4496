"""Asks actions' checks about commands in doubt."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import logging
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from semel.core import checks, identity
from semel.core.checks import Asking
from semel.core.errors import Error
from semel.core.payload import without_secrets
from semel.core.record import Record
from semel.core.signals import DidNotHappen, Happened
from semel.runtime.context import Context
from semel.runtime.invoke import Invocation, describe, is_async
from semel.runtime.observing import at_work_on
from semel.runtime.sorting import stored_result
from semel.store import due_checks
from semel.store.ops import Change
from semel.store.throttle import Allowance

if TYPE_CHECKING:
    from semel.runtime.action import Action
    from semel.runtime.worker import Worker

log = logging.getLogger("semel")

Answer = Callable[[Record, float], None]


# A check that never returns keeps its thread for ever, so there are limits on asking it again.
_HUNG_FOR_A_COMMAND = 3
_HUNG_FOR_AN_ACTION = 64


class _Question(Context):
    """What a check is told. After a restore it may be asked about a later token."""

    __slots__ = ("_generation", "token_was_read")

    def __init__(self, worker: Worker, record: Record, asking: Asking, timeout: float) -> None:
        super().__init__(record, worker.deps, worker.host.monotonic() + timeout, worker.host, None)
        self._generation = asking.generation
        self.token_was_read = False

    @property
    def token(self) -> str:
        self.token_was_read, record = True, self._record
        return identity.token(record.app, record.action, record.key, self._generation)


class Checker:
    """Each action's checks have slots of their own, so no handler or other check holds them up."""

    def __init__(self, worker: Worker, capacity: int) -> None:
        self._worker = worker
        self._capacity = capacity
        self._hung: defaultdict[str, Counter[str]] = defaultdict(Counter)  # by action and command
        self.under_way: Counter[str] = Counter()  # by the action's stored name
        self.tasks: set[asyncio.Task[None]] = set()
        self.taking = False

    async def ask_due(self, stored_name: str, action: Action[..., Any]) -> tuple[int, float | None]:
        """How many are asked; and if the action's limits allow none, how long to wait, if known."""
        worker, declared = self._worker, action._declared
        if (room := self._capacity - self.under_way[stored_name]) <= 0:
            return 0, None
        allowance = None
        if declared.concurrency or declared.rate:
            allowance = Allowance(worker.app, stored_name, declared.concurrency, declared.rate)
        self.taking = True
        try:
            taken = await worker.ledger.transact(
                lambda session: due_checks.take(session, worker.app, stored_name, room, allowance),
                repeatable=True,
            )
        finally:
            self.taking = False
        for record, asking in taken:
            self.under_way[stored_name] += 1
            task = worker.spawn(self._ask(action, record, asking))
            self.tasks.add(task)
            task.add_done_callback(functools.partial(self._done, stored_name))
        return len(taken), None if taken or allowance is None else allowance.opens_in or 0.0

    def _done(self, stored_name: str, task: asyncio.Task[None]) -> None:
        self.tasks.discard(task)
        self.under_way[stored_name] -= 1
        self._worker.look_for_work()

    def _count_as_hung(self, record: Record, task: asyncio.Task[None]) -> None:
        def returned(_: object) -> None:
            self._hung[record.action] -= Counter([record.id])

        self._hung[record.action][record.id] += 1
        task.add_done_callback(returned)

    async def _ask(self, action: Action[..., Any], record: Record, asking: Asking) -> None:
        try:
            ctx = _Question(self._worker, record, asking, action._terms.timeout)
            verdict = await self._call(action, record, ctx)
            answer = _answer(action, record, asking, verdict, ctx.token_was_read)
        except Exception as error:
            cause = without_secrets(describe(error), record)
            answer = _cannot_tell(asking, f"The check could not tell: {cause}")
            about = {"action": action.name, "key": record.key, "attempt": record.attempt}
            log.warning(
                "%s %r attempt %d: its check failed: %r", *about.values(), cause, extra=about
            )

        def write(record: Record, now: float) -> None:
            checks.end_turn(record)
            answer(record, now)

        with contextlib.suppress(Error):  # it will be asked again
            await self._worker.ledger.perform(Change(record.id, write), self._worker.settlement)

    async def _call(self, action: Action[..., Any], record: Record, ctx: Context) -> Any:
        worker, timeout = self._worker, action._terms.timeout
        assert action._check is not None
        hung = self._hung[record.action]
        if hung[record.id] >= _HUNG_FOR_A_COMMAND or hung.total() >= _HUNG_FOR_AN_ACTION:
            raise TimeoutError("its earlier calls have still not returned, so it was not called")
        function = action._check.function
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
                self._count_as_hung(record, task)
                if not threaded:
                    task.cancel()
        if not task.done():
            raise TimeoutError("no answer within the action's timeout")
        if call.error is not None:
            raise call.error if isinstance(call.error, Exception) else Error(describe(call.error))
        return call.value


def _cannot_tell(asking: Asking, why: str) -> Answer:
    return lambda record, now: checks.cannot_tell(record, asking, why, now)


def _answer(
    action: Action[..., Any], record: Record, asking: Asking, verdict: Any, by_token: bool
) -> Answer:
    assert action._check is not None
    trust_after = action._check.trust_absence_after
    if isinstance(verdict, Happened):
        result, why = stored_result(action._codec, verdict.result)
        why = why and without_secrets(why, record)
        return lambda record, now: checks.found(record, asking, result, why, now)
    if isinstance(verdict, DidNotHappen):
        return lambda record, now: checks.not_found(
            record, asking, trust_after, now, by_token=by_token
        )
    if verdict is None:
        return _cannot_tell(asking, "The check could not tell.")
    raise TypeError(
        f"a check returns Happened(result), DidNotHappen() or None, not {type(verdict).__name__}"
    )
