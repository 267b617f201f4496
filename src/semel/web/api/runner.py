"""An operator's controls on one command, and the state that they are decided on."""

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from semel.core import decisions
from semel.core.record import Record
from semel.core.rule import State, Stop
from semel.core.signals import DidNotHappen, Happened
from semel.inbox.tables import letters
from semel.runtime import deciding, reading
from semel.runtime.engine import Engine
from semel.store import workers
from semel.store.session import Session
from semel.web.api import models, wire
from semel.web.api.access import Operator, Viewer
from semel.web.api.keyed import control_once
from semel.web.api.openapi import takes

router = APIRouter(tags=["controls"])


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
    asked = control.model_dump(by_alias=True, exclude_defaults=True)
    shown = {name: asked[name] for name in asked if name not in ("args", "result")}
    step = partial(_answer, access.engine, control, access.actor)
    return await control_once(
        access.engine, access.actor, control.action_id, step, request=asked, shown=shown
    )


async def _answer(
    engine: Engine, control: models.Control, actor: str, session: Session
) -> dict[str, Any]:
    record = await _apply(session, engine, control, actor)
    served = any(w.serves(record.action) for w in await workers.read_all(session.tx, record.app))
    warning = f"No live worker serves {engine.view(record).action}; nothing runs until one does."
    return {
        "action": control.action,
        **runner_state(record),
        "workerAvailable": served,
        "warning": None if served else warning,
    }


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
        return await letters.dismiss(session, engine, command, by)
    final = control.action == "cancel-task"
    return await deciding.cancel(session, engine, command, by, final=final)
