"""An operator's controls on one command, and the state that they are decided on."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from semel.core import decisions, errors
from semel.core.record import Record
from semel.core.rule import State, Stop
from semel.core.signals import DidNotHappen, Happened
from semel.runtime import deciding, reading
from semel.runtime.engine import Engine
from semel.store import workers
from semel.store.session import Session
from semel.web.api import models, wire
from semel.web.api.access import Operator, Viewer
from semel.web.api.failures import problem_of
from semel.web.api.keyed import Answer, Decision, decide_once
from semel.web.api.openapi import takes

router = APIRouter(tags=["controls"])

CONTROL_ACTION = "semel.control"


def runner_state(record: Record) -> dict[str, Any]:
    needs_more = record.state == State.IN_DOUBT or record.args is None
    return {
        "command": record.id,
        "state": record.state,
        "stateVersion": record.version,
        "attempt": record.attempt,
        "reason": record.reason,
        "retryable": not needs_more and decisions.why_not_retryable(record) is None,
        "stopRequested": record.facts.stop in (Stop.STOPPED, Stop.CANCELLED),
        "unresolved": bool(record.facts.doubts) and record.state != State.SUCCEEDED,
        "conflict": bool(record.conflict),
    }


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
    decision = Decision(
        CONTROL_ACTION,
        control.action_id,
        access.actor,
        request=control.model_dump(by_alias=True, exclude_defaults=True),
        shown=control.model_dump(by_alias=True, exclude_defaults=True, exclude={"args", "result"}),
        if_reused=f"the actionId {control.action_id!r} was already used for another request; "
        "nothing was changed",
    )
    return await decide_once(
        access.engine, decision, lambda s: _answer(s, access.engine, control, access.actor)
    )


async def _answer(session: Session, engine: Engine, control: models.Control, actor: str) -> Answer:
    try:
        record = await _apply(session, engine, control, actor)
    except (errors.InvalidInput, errors.Stale) as refusal:  # the command is untouched
        problem = problem_of(refusal, actionId=control.action_id)
        return Answer(problem["status"], problem)
    served = any(w.serves(record.action) for w in await workers.read_all(session.tx, record.app))
    warning = f"No live worker serves {engine.view(record).action}; nothing runs until one does."
    return Answer(
        200,
        {
            "action": control.action,
            "actionId": control.action_id,
            **runner_state(record),
            "workerAvailable": served,
            "warning": None if served else warning,
        },
    )


async def _apply(session: Session, engine: Engine, control: models.Control, actor: str) -> Record:
    by, command = deciding.signature(actor, control.note, control.state_version), control.command
    if control.action == "retry":
        force, args = control.force, control.args
        return await deciding.retry(session, engine, command, by, force=force, args=args)
    if control.action == "resolve":
        verdict = Happened(control.result) if control.outcome == "happened" else DidNotHappen()
        return await deciding.resolve(session, engine, command, verdict, by)
    if control.action == "approve":
        return await deciding.approve(session, engine, command, by)
    if control.action == "dismiss":
        return await deciding.dismiss(session, engine, command, by)
    final = control.action == "cancel-task"
    return await deciding.cancel(session, engine, command, by, final=final)
