"""Submitting or running a command, and turning what it came to into an answer."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from semel.core import errors
from semel.core.command import Command
from semel.core.intake import Draft
from semel.core.payload import Payload, is_lost
from semel.core.record import Record
from semel.core.rule import State
from semel.loops import block_on, on_loop, running_loop
from semel.runtime import reading
from semel.runtime.waiting import loop_for_waiting, until_answered
from semel.runtime.workflow import pass_in
from semel.store.ops import Accept

if TYPE_CHECKING:
    from semel.runtime.action import Action
    from semel.runtime.engine import Engine


class Request:
    """What `once` was told."""

    lane: str | None = None
    actor: str | None = None
    delay = 0.0
    not_before: float | None = None
    start_within: float | None = None
    wait: float | None = None
    tx: object = None
    door: dict[str, Any] | None = None

    def __init__(self, action: Action[..., Any], key: str) -> None:
        self.action = action
        self.key = key

    def encode(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Payload, dict[str, Any]]:
        codec = self.action._codec
        return codec.encode_args(codec.bind(args, kwargs) if args else kwargs)

    def draft(self, stored_name: str, args: Payload) -> Draft:
        binding = self.action._binding
        draft = Draft(
            binding.host.new_id(),
            binding.registry.name,
            stored_name,
            self.key,
            args,
            self.action._terms,
            self.actor,
            self.lane,
            self.delay,
            self.not_before,
            self.start_within,
            door=self.door,
        )
        for listener in binding.registry.on_draft:
            listener(draft)
        if binding.registry.spans is not None:
            binding.registry.spans.stamp(draft)
        return draft


@contextlib.contextmanager
def _span(verb: str, request: Request) -> Iterator[Callable[[Record, bool], None]]:
    registry = request.action._binding.registry
    spans = registry.spans
    assert spans is not None
    with spans.calling(verb, registry.name, request.action.name, key=request.key) as span:
        yield lambda record, replayed: spans.answered(span, record, replayed=replayed)


def require_same_arguments(action: Action[..., Any], draft: Draft, record: Record) -> None:
    if record.id != draft.id and (names := action._codec.differing(record, draft.args)):
        if draft.was_corrected_in(record):
            return
        raise errors.KeyConflict(
            f"{action.name} {draft.key!r} was already used with a different {', '.join(names)}; "
            "nothing was changed",
            names,
        )


async def submit(request: Request, args: Payload, traced: bool = False) -> Command:
    binding = request.action._binding
    if (binding.engine or binding.current()).registry.spans is not None and not traced:
        with _span("submit", request) as answered:
            command = await submit(request, args, traced=True)
            answered(command._record, command.replayed)
            return command
    if request.tx is not None:
        from semel.runtime import outbox

        return await outbox.submit(request, args)
    engine = await binding.ready()
    draft = request.draft(engine.stored_name(request.action.name), args)
    if parent := pass_in(engine):
        await parent.let_other_branches_fail()
        parent.adopt(draft, awaited=False)
    record = (await engine.ledger.perform(Accept(draft))).record
    if record is None:
        assert parent is not None
        parent.refused(draft)
    require_same_arguments(request.action, draft, record)
    return await reading.full_view(engine, record, replayed=record.id != draft.id)


def submit_sync(request: Request, args: Payload) -> Command:
    if request.tx is not None:
        from semel.runtime import outbox

        if request.action._binding.current().registry.spans is None:
            return outbox.submit_sync(request, args)
        with _span("submit", request) as answered:
            command = outbox.submit_sync(request, args)
            answered(command._record, command.replayed)
            return command
    return request.action._binding.block_on(submit(request, args))


async def run(request: Request, args: Payload, values: dict[str, Any]) -> Any:
    engine, record, replayed = await run_until_answered(request, args, values)
    if record.result is not None and not is_lost(record.result):
        try:
            return request.action._codec.result.load(record.result)
        except ValueError:
            record = copy.copy(record)
            record.reason = "The stored result does not fit the action's result type."
    command = await reading.full_view(engine, record, replayed=replayed)
    if parent := pass_in(engine):
        parent.hear_of(record)
    raise error_for(command)


async def run_until_answered(
    request: Request, args: Payload, values: dict[str, Any], traced: bool = False
) -> tuple[Engine, Record, bool]:
    """The command once it has an answer or `wait` is over, and whether the call was a repeat."""
    if request.tx is not None:
        raise errors.InvalidInput("tx= is for submit: nothing can run before your commit")
    action = request.action
    engine = action._binding.engine
    if engine is None or engine.revision != engine.registry.revision:
        engine = await action._binding.ready()
    if engine.registry.spans is not None and not traced:
        with _span("run", request) as answered:
            answer = await run_until_answered(request, args, values, traced=True)
            answered(*answer[1:])
            return answer
    worker = engine.worker
    if worker is not None and worker.accepting and worker.loop is not running_loop():
        return await on_loop(worker.loop, run_until_answered(request, args, values, traced))
    draft = request.draft(engine.stored_name(action.name), args)
    if parent := pass_in(engine):
        await parent.let_other_branches_fail()
        parent.adopt(draft, awaited=True)
    if worker is not None and draft.lane is None and worker.reserve_for_caller(action):
        until_done = request.wait is None and not (parent and action._terms.workflow)
        record = await worker.accept_and_begin(action, draft, values, until_done=until_done)
    else:
        record = (await engine.ledger.perform(Accept(draft))).record
    if record is None:
        assert parent is not None
        parent.refused(draft)
    require_same_arguments(action, draft, record)
    if record.state != "succeeded" or (parent and record.lines):
        record = await until_answered(engine, record, request.wait, parent)
    return engine, record, record.id != draft.id


def run_sync(request: Request, args: Payload, values: dict[str, Any]) -> Any:
    engine = request.action._binding.current()
    return block_on(loop_for_waiting(engine, "run_sync"), run(request, args, values))


def error_for(command: Command) -> errors.CommandError:
    kind = {
        State.SUCCEEDED: errors.ResultUnavailable,
        State.FAILED: errors.Failed,
        State.CANCELLED: errors.Cancelled,
        State.IN_DOUBT: errors.InDoubt,
    }.get(command.state, errors.StillRunning)
    return kind(command)
