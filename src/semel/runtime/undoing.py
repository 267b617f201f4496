"""Declaring an undo, and the passes of the workflow that runs undos. See `store/undoing.py`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from semel.core import attempts, parking
from semel.core.attempts import AttemptResult, Outcome
from semel.core.command import Command
from semel.core.decisions import named
from semel.core.errors import InvalidInput, ShuttingDown, Unavailable
from semel.core.identity import UNDO_ACTION, UNDO_PREFIX
from semel.core.limits import checked_name
from semel.core.options import require_options
from semel.core.parking import Wait
from semel.core.record import Record
from semel.core.rule import State, Stop
from semel.core.signals import Refused, Retry
from semel.loops import block_on
from semel.runtime import reading
from semel.runtime.app_ledger import AppLedger
from semel.runtime.context import Context, context_state
from semel.runtime.declaration import ActionOptions, Declaration, declare
from semel.runtime.definition import Definition
from semel.runtime.invoke import is_async, require_ctx_and
from semel.runtime.registry import Registry
from semel.store import undoing
from semel.store.policy import UNDO
from semel.store.session import Session

# An undo's name follows its action's, its doubt always matters, and no plan or budget counts it.
_NOT_FOR_AN_UNDO = ("name", "renamed_from", "doubt", "risk", "cost")
_MOST_NAMED = 5


def declare_undo(
    registry: Registry, action: Definition, function: Callable[..., Any], options: Mapping[str, Any]
) -> Definition:
    what = f"the undo of {action.name}"
    if action.terms.workflow:
        raise InvalidInput(
            f"{action.name} is a workflow, which has no effect of its own to undo; "
            "declare undos for its steps, and give it undo=True"
        )
    if action.name.startswith(UNDO_PREFIX) or action.terms.undo:
        cause = "has an undo already" if action.terms.undo else "is an undo, and cannot be undone"
        raise InvalidInput(f"{action.name} {cause}")
    require_options(what, options, ActionOptions)
    if unfit := [option for option in _NOT_FOR_AN_UNDO if option in options]:
        raise TypeError(f"{what}: an undo has no option {unfit[0]!r}")
    name = checked_name(UNDO_PREFIX + action.name, f"the name of {what}")
    declared = declare(what, options)
    if declared.approve_when is not None:
        raise InvalidInput(f"{what}: its approval takes no when, as an undo has no arguments")
    undo = Definition(name, given_its_command(function, what), declared)
    registry.add(undo)
    registry.subscriptions.append((name, action.name, UNDO))
    for each in (action, registry.actions[action.name]):  # an app has a copy of a module's
        each.terms = replace(each.terms, undo=True)
    return undo


def given_its_command(function: Callable[..., Any], what: str) -> Callable[..., Any]:
    """An undo's stored argument is a command's id. Its handler and check get the command."""
    if not callable(function):
        raise InvalidInput(f"{what} must be a function, not {function!r:.80}")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise InvalidInput(f"{what} must return, not yield")
    require_ctx_and("command", function, what)

    async def run(ctx: Context, command: str) -> Any:
        return await function(ctx, await _command_to_undo(ctx, command))

    def run_sync(ctx: Context, command: str) -> Any:
        loop = _app_of(ctx).ledger.loop
        return function(ctx, block_on(loop, _command_to_undo(ctx, command)))

    handler: Any = run if is_async(function) else run_sync
    # The result has the function's own type, whose names are looked up where it was written.
    own = inspect.signature(handler)
    handler.__signature__ = own.replace(
        parameters=[own.parameters["ctx"], own.parameters["command"].replace(annotation=str)],
        return_annotation=inspect.signature(function).return_annotation,
    )
    handler.__wrapped__, handler.__doc__ = function, function.__doc__
    return handler  # type: ignore[no-any-return]


def _app_of(ctx: Context) -> AppLedger:
    state = context_state(ctx)
    app = state.attempt.app if state.attempt else state.checked_by
    assert app is not None
    return app


async def _command_to_undo(ctx: Context, command: str) -> Command:
    """Whatever is raised here says that the undo did nothing, as its function was not called."""
    app = _app_of(ctx)
    try:
        record = await reading.record_by_id(app, command)
    except (Unavailable, ShuttingDown) as outage:
        raise Retry(str(outage), after=1) from None
    if record is None or record.facts.undo != context_state(ctx).record.id:
        raise Refused("It is not the undo of a command in this ledger; use app.undo.")
    if record.args is None:
        raise Refused(f"{named(record)} was pruned, so what it did is no longer known.")
    action = app.action_of(record)
    assert action is not None  # its undo was declared on it
    # `Command` would fall back on masked JSON, and the undo would act on other values.
    try:
        action.codec.arguments.load(record.args)
    except ValueError:
        raise Refused(f"The arguments of {named(record)} no longer fit its parameters.") from None
    try:
        action.codec.result.load(record.result or "")
    except ValueError:
        raise Refused(
            f"{named(record)} has no result of its type. Give it one with "
            f"`semel resolve {record.id} --happened --result ...`, and retry this."
        ) from None
    return app.view(record)


async def _one_pass(ctx: Context, command: str) -> int:
    """Undoes a command and its steps, newest first, and returns how many it undid."""
    attempt = context_state(ctx).own_attempt("undo")

    async def job(session: Session) -> int | None:
        undoer = await session.get(attempt.record.id)
        if not attempts.may_go_on(undoer, attempt.id):
            return None
        wait, undos = await _advance(session, undoer, await session.get(command))
        if wait is not None:
            parking.park_until(undoer, attempt.id, wait, session.now)
        elif stuck := undoing.progress(undos)[1]:  # here, so that no retry can come in between
            attempts.report(undoer, attempt.id, _failure(stuck, len(undos)), session.now)
        else:
            return len(undos)
        return None

    undone = await attempt.ledger.transact(job, repeatable=True)
    if undone is None:
        raise Retry(after=0)  # only ends the handler: the job has parked the workflow or failed it
    return undone


async def _advance(
    session: Session, undoer: Record, root: Record
) -> tuple[Wait | None, list[Record]]:
    """What to wait for, if anything, and the undos so far."""
    if root.facts.undoing is None:
        raise Refused("Nothing has ordered this; use app.undo.")
    covered = await undoing.covered_by(session, root)
    if busy := undoing.still_busy(covered):
        step = next((record for record in busy if not record.terms.workflow), busy[0])
        why = f"Undoing waits for {named(step)}, which is {step.state.replace('_', ' ')}."
        return Wait(why, [step]), []
    undos = await undoing.undos_of(session, covered)
    if not undoing.progress(undos)[0]:  # a nested workflow may be undoing its newer steps
        await undoing.accept_undos(session, undoer, covered)
        undos = await undoing.undos_of(session, covered)
    under_way, stuck = undoing.progress(undos)
    if under_way:
        return Wait(f"Undoing {named(root)}, newest effect first.", under_way[-1:]), undos
    if doubted := [undo for undo in stuck if undo.state == State.IN_DOUBT]:
        return Wait(f"Waiting for {named(doubted[0])}, which is in doubt.", doubted), undos
    return None, undos


def _failure(stuck: list[Record], of: int) -> AttemptResult:
    listed = ", ".join(f"{named(undo)} ({undo.state})" for undo in stuck[:_MOST_NAMED])
    reason = f"{len(stuck):,} of {of:,} effects could not be undone: {listed}."
    return AttemptResult(Outcome.NOTHING, reason, stop=Stop.REFUSED)


def undoing_workflow() -> Definition:
    return Definition(UNDO_ACTION, _one_pass, Declaration(undoing.UNDOING_TERMS))
