"""Submitting or running a command, and turning what it came to into an answer."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterator
from typing import Any

from semel.core import errors
from semel.core.answers import error_for
from semel.core.command import Command, record_of
from semel.core.intake import Draft
from semel.core.payload import Payload, is_lost
from semel.core.record import Record
from semel.loops import block_on, on_loop, running_loop
from semel.runtime import reading
from semel.runtime.definition import Definition
from semel.runtime.engine import Engine
from semel.runtime.request import Request, require_same_arguments
from semel.runtime.waiting import loop_for_waiting, until_answered
from semel.runtime.workflow import pass_in
from semel.store.ops import Accept


@contextlib.contextmanager
def _span(engine: Engine, verb: str, request: Request) -> Iterator[Callable[[Record, bool], None]]:
    registry = engine.registry
    spans = registry.spans
    assert spans is not None
    with spans.calling(verb, registry.name, request.action.name, key=request.key) as span:
        yield lambda record, replayed: spans.answered(span, record, replayed=replayed)


async def submit(engine: Engine, request: Request, args: Payload, traced: bool = False) -> Command:
    if engine.registry.spans is not None and not traced:
        with _span(engine, "submit", request) as answered:
            command = await submit(engine, request, args, traced=True)
            answered(record_of(command), command.replayed)
            return command
    if request.tx is not None:
        from semel.runtime import outbox

        return await outbox.submit(engine, request, args)
    if (parent := pass_in(engine.ledger)) and parent.loop is not running_loop():
        return await on_loop(parent.loop, submit(engine, request, args, traced))
    await engine.make_ready()
    draft = request.draft(engine, args)
    record = await accept(engine, request.action, draft)
    return await reading.full_view(engine, record, replayed=record.id != draft.id)


def submit_sync(engine: Engine, request: Request, args: Payload) -> Command:
    if request.tx is None:
        if parent := pass_in(engine.ledger):
            return parent.block_on(submit(engine, request, args), "submit_sync")
        return block_on(engine.ledger.loop, submit(engine, request, args))
    from semel.runtime import outbox

    if engine.registry.spans is None:
        return outbox.submit_sync(engine, request, args)
    with _span(engine, "submit", request) as answered:
        command = outbox.submit_sync(engine, request, args)
        answered(record_of(command), command.replayed)
        return command


async def accept(
    engine: Engine,
    action: Definition,
    draft: Draft,
    values: dict[str, Any] | None = None,
    *,
    until_done: bool = True,
) -> Record:
    """The command under the draft's key.

    With its `values`, and on the worker's loop, a new command is begun in the same write if a slot
    is free. It is then returned after that attempt, unless `until_done` is false.
    """
    replayed, is_awaited, worker = None, values is not None, engine.worker
    if parent := pass_in(engine.ledger):
        until_done = until_done and not action.terms.workflow
        if not parent.adopt_at_once(action, draft, is_awaited):
            replayed = await parent.adopt(action, [draft], awaited=is_awaited)
    record: Record | None
    if replayed:
        (record,) = replayed
    elif values is not None and worker and draft.lane is None and worker.reserve_for_caller(action):
        begun = worker.accept_and_begin(action, draft, values, until_done=until_done)
        record = await (parent.until_stored(draft, begun, until_done) if parent else begun)
    else:
        stored = engine.ledger.perform(Accept(draft))
        record = (await (parent.until_stored(draft, stored, False) if parent else stored)).record
    if record is None:
        assert parent is not None
        parent.refused(draft)
    if record.id != draft.id:
        require_same_arguments(action, draft, record)
        if parent and is_awaited and record.finished_at is not None:
            await parent.in_turn(record.finished_at)
    return record


async def run(engine: Engine, request: Request, args: Payload, values: dict[str, Any]) -> Any:
    record, replayed = await run_until_answered(engine, request, args, values)
    if record.result is not None and not is_lost(record.result):
        try:
            return request.action.codec.result.load(record.result)
        except ValueError:
            record = copy.copy(record)
            record.reason = "The stored result does not fit the action's result type."
    command = await reading.full_view(engine, record, replayed=replayed)
    if parent := pass_in(engine.ledger):
        parent.hear_of(record)
    raise error_for(command)


async def run_until_answered(
    engine: Engine, request: Request, args: Payload, values: dict[str, Any], traced: bool = False
) -> tuple[Record, bool]:
    """The command once it has an answer or `wait` is over, and whether the call was a repeat."""
    if request.tx is not None:
        raise errors.InvalidInput("tx= is for submit: nothing can run before your commit")
    if engine.revision != engine.registry.revision:
        await engine.make_ready()
    if engine.registry.spans is not None and not traced:
        with _span(engine, "run", request) as answered:
            answer = await run_until_answered(engine, request, args, values, traced=True)
            answered(*answer)
            return answer
    worker = engine.worker
    if worker is not None and worker.accepting and worker.loop is not running_loop():
        return await on_loop(worker.loop, run_until_answered(engine, request, args, values, traced))
    draft = request.draft(engine, args)
    record = await accept(engine, request.action, draft, values, until_done=request.wait is None)
    if record.state != "succeeded":
        record = await until_answered(engine, record, request.wait, pass_in(engine.ledger))
    elif record.lines and (parent := pass_in(engine.ledger)):  # it may lack its result
        record = await until_answered(engine, record, request.wait, parent)
    return record, record.id != draft.id


def run_sync(engine: Engine, request: Request, args: Payload, values: dict[str, Any]) -> Any:
    if parent := pass_in(engine.ledger):
        return parent.block_on(run(engine, request, args, values), "run_sync")
    return block_on(loop_for_waiting(engine, "run_sync"), run(engine, request, args, values))
