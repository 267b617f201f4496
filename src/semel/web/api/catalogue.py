"""What can be run here, and by which workers."""

import inspect
from collections.abc import Callable
from typing import Any, cast

from fastapi import APIRouter, Response
from pydantic import PydanticUserError

from semel.core.command import moment
from semel.core.identity import PING_ACTION
from semel.operations import actions, workers
from semel.runtime.definition import Definition
from semel.runtime.engine import Engine
from semel.runtime.registry import Registry
from semel.web.api import models
from semel.web.api.access import Operator, Viewer
from semel.web.api.wire import json_response

router = APIRouter(tags=["actions and workers"])


def callable_actions(registry: Registry) -> dict[str, Definition]:
    return {**registry.public(), PING_ACTION: registry.actions[PING_ACTION]}


def schema_or_anything(generate: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Pydantic can validate some types that it cannot describe. One must not fail a whole list."""
    try:
        return generate()
    except PydanticUserError:
        return {}


def description_of(action: Definition) -> str | None:
    return action.doc and inspect.cleandoc(action.doc)


@router.get("/api/actions", response_model=models.ActionList)
async def list_actions(access: Viewer) -> Response:
    """Each action that can be submitted, with JSON Schemas of its arguments and result."""
    engine = access.engine
    paused, found = await actions.pauses(engine), await workers.recorded(engine)

    def described(action: Definition) -> models.Action:
        terms, codec, stored = action.terms, action.codec, engine.stored_name(action.name)
        return models.Action(
            name=action.name,
            description=description_of(action),
            workflow=terms.workflow,
            idempotent=terms.window > 0,
            approval=terms.approval,
            people=terms.people,
            approval_when=action.approve_when is not None,
            undo=terms.undo,
            has_check=action.check is not None,
            timeout=None if terms.workflow else terms.timeout,
            max_attempts=terms.max_attempts,
            paused=stored in paused,
            state_version=actions.version_of(paused.get(stored)),
            worker_available=any(worker.serves(stored) for worker in found),
            arguments=schema_or_anything(codec.arguments.json_schema),
            result=schema_or_anything(codec.result.json_schema),
        )

    listed = [described(action) for action in callable_actions(engine.registry).values()]
    return json_response(models.ActionList(actions=listed))


def _worker_body(engine: Engine, worker: workers.WorkerInfo) -> models.Worker:
    return models.Worker(
        id=worker.id,
        state=cast(models.WorkerState, worker.state),
        state_version=workers.version_of(worker),
        alive=worker.alive,
        version=worker.version,
        actions=[actions.shown_name(engine, worker.app, name) for name in worker.actions],
        running=worker.running,
        capacity=worker.capacity,
        started_at=moment(worker.started_at).isoformat(),
        seen_at=moment(worker.seen_at).isoformat(),
    )


@router.get("/api/workers", response_model=models.WorkerList)
async def list_workers(access: Viewer) -> Response:
    """This app's workers on every machine, and those that left within about a day."""
    listed = [_worker_body(access.engine, w) for w in await workers.recorded(access.engine)]
    return json_response(models.WorkerList(workers=listed))


@router.post("/api/workers/{id}/drain", status_code=202, response_model=models.Worker)
async def drain_worker(access: Operator, id: str) -> Response:
    """Ask a worker to shut down in order, as SIGTERM does. Asking again changes nothing."""
    return json_response(_worker_body(access.engine, await workers.drain(access.engine, id)), 202)
