"""Takes a call from its admission to the model's answer, through the kernel's executor."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from semel.agents import rejecting, telling
from semel.agents.admitting import Admission, Related, may_run
from semel.agents.arguments import Arguments, Schema
from semel.agents.model import Answer, Call, HandedBack, as_json
from semel.agents.rules import Rules
from semel.core.decisions import Signature
from semel.core.errors import InvalidInput, ShuttingDown, Unavailable
from semel.core.record import Record
from semel.core.rule import WAITING, State
from semel.kernel import Binding, Context, Engine, Executor, Session, commands_by_id, in_place
from semel.loops import on_loop

# For a parallel call to end, or a dead worker's attempt to be given up. Longer than a lease.
_WAIT_SECONDS = 60.0
_CHECK_SECONDS = 10.0  # for a check's first answer

_running: contextvars.ContextVar[Context] = contextvars.ContextVar("semel tool")


def context() -> Context:
    """Inside a guarded tool: its `ctx`, whose `token` the target can keep for a check."""
    if (ctx := _running.get(None)) is None:
        raise InvalidInput("semel.agents.context() is only for the inside of a guarded tool")
    return ctx


class _Work(in_place.Work):
    """One attempt, and what its tool did."""

    executor: Executor
    began = returned = False
    value: Any = None
    handed_back: HandedBack | None = None

    def may_begin_again(self, record: Record, now: float) -> bool:
        return super().may_begin_again(record, now) and record.args == self.draft.args.text

    @contextlib.contextmanager
    def calling(self, ctx: Context) -> Iterator[None]:
        self.began, former = True, _running.set(ctx)
        try:
            yield
            self.returned = True
        except HandedBack as signal:
            self.handed_back = signal
            raise
        finally:
            _running.reset(former)


def _kept(value: Any, keep: Callable[[Any], Any]) -> Any:
    """The effect has happened, so a result that cannot be kept must not look like a failure."""
    try:
        return keep(value)
    except Exception:
        return value


class Caller:
    def __init__(self, binding: Binding, rules: Rules) -> None:
        self._binding, self.rules = binding, rules

    async def call(
        self, call: Call, tool: Callable[[], Awaitable[Any]], keep: Callable[[Any], Any] = as_json
    ) -> Answer:
        """`keep` makes the JSON that is stored, and replayed, of what the tool returns."""
        while isinstance(work := await self._admit(call), _Work):

            async def run(ctx: Context, work: _Work = work) -> Any:
                with work.calling(ctx):
                    work.value = await tool()
                return _kept(work.value, keep)

            try:
                record = await in_place.run(work.executor, work, run)
            except (Unavailable, ShuttingDown) as error:
                return _without_the_ledger(work, error)
            if answer := await self._answer(work, record):
                return answer
        return work

    def call_sync(
        self, call: Call, tool: Callable[[], Any], keep: Callable[[Any], Any] = as_json
    ) -> Answer:
        while isinstance(work := self._binding.block_on(self._admit(call)), _Work):

            def run(ctx: Context, work: _Work = work) -> Any:
                with work.calling(ctx):
                    work.value = tool()
                return _kept(work.value, keep)

            try:
                record = in_place.run_sync(work.executor, work, run)
            except (Unavailable, ShuttingDown) as error:
                return _without_the_ledger(work, error)
            if answer := self._binding.block_on(self._answer(work, record)):
                return answer
        return work

    async def hold(self, call: Call) -> Record | None:
        """For a framework that pauses before it calls: the command, if a person is or was asked."""
        found = await self._admit(call, only_to_hold=True)
        record = found.record if isinstance(found, Answer) else None
        is_open = record is not None and record.state in WAITING
        return (
            record if record and is_open and call.id in record.facts.door.get("asked", ()) else None
        )

    def hold_sync(self, call: Call) -> Record | None:
        return self._binding.block_on(self.hold(call))

    async def reject(
        self, conversation: str, tool: str, rejected: rejecting.Rejected, by: Signature
    ) -> None:
        """Cancel what waits for an answer that was no. If that fails, it merely goes on waiting."""
        with contextlib.suppress(Unavailable, ShuttingDown):
            await rejecting.cancel(await self._binding.ready(), conversation, tool, rejected, by)

    async def _admit(self, call: Call, *, only_to_hold: bool = False) -> _Work | Answer:
        """What to run, or else the answer. Nothing has begun either way."""
        engine, rule = await self._binding.ready(), self.rules.of(call.tool)
        executor = await engine.executor(self._binding.lease_seconds)
        self.rules.require_fit(call.tool, Schema(call.schema).names)
        try:
            arguments = Arguments(call.values, call.given, call.schema)
            admission = Admission(engine, rule, call, arguments, self.rules.budgets)
        except InvalidInput as fault:
            return Answer(telling.refused(fault))
        related = await self._settled(engine, executor, admission)
        latest, is_new = related.latest, admission.is_new_work(related.latest)
        if latest and not is_new and not may_run(latest):
            if not only_to_hold:
                await _count_replay(engine, latest)
            return Answer(telling.about(latest, replayed=True), latest)
        try:
            draft = admission.draft(latest, is_new=is_new)
        except InvalidInput as fault:  # of its cost
            return Answer(telling.refused(fault))
        if (why_hold := admission.why_hold(related, is_new=is_new)) or not is_new:
            record = await engine.ledger.transact(
                lambda session: admission.prepare(session, draft, why_hold), repeatable=True
            )
            if record.state != State.PENDING or only_to_hold:
                return Answer(telling.about(record, replayed=True), record)
            draft.id, draft.args = engine.host.new_id(), draft.args._replace(text=record.args or "")
        work = _Work(rule.action, draft)
        work.executor = executor
        return work

    async def _settled(self, engine: Engine, executor: Executor, admission: Admission) -> Related:
        """Wait for the outcomes of earlier calls that are this work, or may be it reworded."""
        ends_at = engine.host.monotonic() + _WAIT_SECONDS
        awaited: set[str] = set()
        while True:
            latest, others = await engine.ledger.read(admission.look, quick=True)
            # Calls that are running here are the model's own parallel calls, so they hold nothing.
            at_work = {a.record.id for a in list(executor.running) if not a.handler_ended}
            others = [r for r in others if r.state != State.RUNNING or r.id not in at_work]
            open_ = [r for r in (latest, *others) if r and _will_be_known_soon(engine, r)]
            left = ends_at - engine.host.monotonic()
            if not open_ or not await _changes(engine, open_[0], left):
                return Related(latest, others or await _found_to_have_happened(engine, awaited))
            awaited.update(record.id for record in others)

    async def _answer(self, work: _Work, record: Record) -> Answer | None:
        """None if a parallel call has begun the command first."""
        engine = self._binding.current()
        if not work.began:
            is_taken = record.state in (State.RUNNING, State.SUCCEEDED, State.IN_DOUBT)
            return None if is_taken else Answer(telling.about(record, replayed=True), record)
        while _will_be_known_soon(engine, record):
            if (later := await _changes(engine, record, _CHECK_SECONDS)) is None:
                break
            record = later
        if work.returned:
            return Answer(telling.done(record), record, returned=True, value=work.value)
        return Answer(telling.about(record, replayed=False), record, handed_back=work.handed_back)


def _will_be_known_soon(engine: Engine, record: Record) -> bool:
    has_check = engine.worker and (action := engine.action_of(record)) and action.check
    is_unasked = record.state == State.IN_DOUBT and not record.facts.asked
    return record.state == State.RUNNING or bool(is_unasked and has_check)


async def _found_to_have_happened(engine: Engine, ids: set[str]) -> list[Record]:
    """Those that a check confirmed. The model never saw that, so its call may repeat one."""
    found = await engine.ledger.read(lambda tx: commands_by_id(tx, ids), quick=True) if ids else []
    return [record for record in found if record.facts.confirmed]


async def _changes(engine: Engine, record: Record, seconds: float) -> Record | None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds if record.live else min(seconds, _CHECK_SECONDS)):
            changed = engine.ledger.changed(record.id, record.version)
            return await on_loop(engine.ledger.loop, changed)
    return None


async def _count_replay(engine: Engine, record: Record) -> None:
    async def count(session: Session) -> None:
        for each in (await session.load([record.id])).values():
            each.facts.door["replays"] = each.facts.door.get("replays", 0) + 1
            each.changed_at = session.now

    with contextlib.suppress(Unavailable, ShuttingDown):  # the answer is true without it
        await engine.ledger.transact(count)


def _without_the_ledger(work: _Work, error: Exception) -> Answer:
    """Once the tool has run, an exception would make the framework or the model try again."""
    if not work.began:
        raise error
    if work.returned:
        return Answer(telling.unrecorded(error), returned=True, value=work.value)
    return Answer(telling.unsure(error), handed_back=work.handed_back)
