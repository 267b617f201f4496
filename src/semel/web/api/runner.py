"""An operator's controls on one command, and the state that they are decided on."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from semel.core.decisions import why_not_retryable
from semel.core.record import Record
from semel.core.rule import WAITING, State, Stop
from semel.core.signals import DidNotHappen, Happened
from semel.operations import cancelling, conversations, decisions
from semel.operations.keyed import Answer
from semel.runtime import deciding, reading
from semel.runtime.engine import Engine
from semel.web.api import models, wire
from semel.web.api.access import Operator, Viewer
from semel.web.api.keyed import keyed_control, response_of
from semel.web.api.openapi import takes

router = APIRouter(tags=["controls"])


def runner_state(record: Record) -> models.RunnerState:
    needs_more = record.state == State.IN_DOUBT or record.args is None or record.facts.moved_past
    return models.RunnerState(
        command=record.id,
        state=State(record.state),
        state_version=record.version,
        attempt=record.attempt,
        reason=record.reason,
        retryable=not needs_more and why_not_retryable(record) is None,
        stop_requested=record.facts.stop in (Stop.STOPPED, Stop.CANCELLED),
        unresolved=bool(record.facts.doubts) and record.state != State.SUCCEEDED,
        conflict=bool(record.conflict),
    )


@router.get("/api/runner", response_model=models.RunnerState)
async def get_runner_state(
    access: Viewer, command: Annotated[str, Query(description="The command's id.")]
) -> Response:
    """What a control needs to know of one command. Only that command's rows are read."""
    return wire.json_response(runner_state(await reading.require_record(access.engine, command)))


@router.post(
    "/api/runner", response_model=models.ControlAnswer, openapi_extra=takes(models.Control)
)
async def apply_control(access: Operator, request: Request) -> Response:
    """Decide once. The answer is replayed exactly by `actionId`, even if it is a refusal."""
    control = await wire.read_model(request, models.Control)
    engine, by = (
        access.engine,
        deciding.signature(access.actor, control.note, control.state_version),
    )
    asked = control.model_dump(by_alias=True, exclude_defaults=True)
    render = partial(_answer, engine, control)
    keyed = keyed_control(access.actor, control.action_id, asked, render, secret=("args", "result"))
    answer = await decisions.decide_once(
        *(engine, keyed, control.command, _decision(control), by),
        attempt=control.attempt,
        stopping_in=_stopping_in,
    )
    return response_of(answer)


def _stopping_in(answer: Answer) -> cancelling.Stopping | None:
    body = answer.body
    return cancelling.Stopping(body["stopped"], body["stillRunning"]) if "stopped" in body else None


def _decision(control: models.Control) -> decisions.Decision:
    if control.action == "retry":
        return decisions.Retry(control.force, control.args)
    if control.action == "resolve":
        happened = control.outcome == "happened"
        verdict = Happened(control.result) if happened else DidNotHappen()
        return decisions.Resolve(verdict, control.retry)
    if control.action == "approve":
        return decisions.Approve()
    if control.action == "undo":
        return decisions.Undo()
    if control.action == "dismiss":
        return decisions.Dismiss()
    return decisions.Cancel(final=control.action == "cancel-task", interrupt=control.interrupt)


def _answer(
    engine: Engine, control: models.Control, decided: decisions.Decided
) -> models.ControlAnswer:
    record, has_worker, stopping = decided
    warning = f"No live worker serves {engine.view(record).action}; nothing runs until one does."
    answer = models.ControlAnswer(
        **dict(runner_state(record)),
        action=control.action,
        action_id=control.action_id,
        worker_available=has_worker,
        warning=None if has_worker else warning,
    )
    if conversations.tool_of(record):  # an agent runs its own tools, so it needs no worker
        answer.warning = conversations.WAITS_FOR_ITS_AGENT if record.state in WAITING else None
    if stopping is not None:
        answer.stopped, answer.still_running = stopping.stopped, list(stopping.running)
        answer.warning = cancelling.warning(stopping, interrupt=control.interrupt) or answer.warning
    return answer
