"""What can be run here, and by which workers."""

import inspect
from collections.abc import Callable
from typing import Any

from fastapi import APIRouter, Response
from pydantic import PydanticUserError

from semel.core.command import moment
from semel.core.errors import NotFound
from semel.core.identity import PING_ACTION
from semel.runtime.definition import Definition
from semel.runtime.engine import Engine
from semel.runtime.registry import Registry
from semel.store import workers
from semel.store.policy import Pause
from semel.store.session import Session
from semel.store.workers import WorkerInfo
from semel.web.api import models
from semel.web.api.access import Operator, Viewer
from semel.web.api.wire import json_response

router = APIRouter(tags=["actions and workers"])


def callable_actions(registry: Registry) -> dict[str, Definition]:
    return {**registry.public(), PING_ACTION: registry.actions[PING_ACTION]}


def schema_or_anything(generate: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """A type that pydantic checks but cannot describe must not take the other actions with it."""
    try:
        return generate()
    except PydanticUserError:
        return {}


def description_of(action: Definition) -> str | None:
    return action.doc and inspect.cleandoc(action.doc)


def action_version(pause: Pause | None) -> int:
    """0 while it runs. Each pause has its own number, so a resume lifts only the one it saw."""
    return 0 if pause is None else round(pause.at * 1000)


def worker_version(worker: WorkerInfo) -> int:
    return ("active", "leaving", "left").index(worker.state) + 1


async def _workers_of(engine: Engine) -> list[WorkerInfo]:
    return await engine.ledger.read(lambda tx: workers.read_all(tx, engine.registry.name))


@router.get("/api/actions", response_model=models.ActionList)
async def list_actions(access: Viewer) -> Response:
    """Each action that can be submitted, with JSON Schemas of its arguments and result."""
    engine = access.engine
    paused, found = (await engine.ledger.refresh_policy()).paused, await _workers_of(engine)

    def described(action: Definition) -> dict[str, Any]:
        terms, codec, stored = action.terms, action.codec, engine.stored_name(action.name)
        return {
            "name": action.name,
            "description": description_of(action),
            "workflow": terms.workflow,
            "idempotent": terms.window > 0,
            "approval": terms.approval,
            "hasCheck": action.check is not None,
            "timeout": None if terms.workflow else terms.timeout,
            "maxAttempts": terms.max_attempts,
            "paused": (engine.registry.name, stored) in paused,
            "stateVersion": action_version(paused.get((engine.registry.name, stored))),
            "workerAvailable": any(worker.serves(stored) for worker in found),
            "arguments": schema_or_anything(codec.arguments.json_schema),
            "result": schema_or_anything(codec.result.json_schema),
        }

    actions = callable_actions(engine.registry).values()
    return json_response({"actions": [described(action) for action in actions]})


def _worker_json(engine: Engine, worker: WorkerInfo) -> dict[str, Any]:
    return {
        "id": worker.id,
        "state": worker.state,
        "stateVersion": worker_version(worker),
        "alive": worker.alive,
        "version": worker.version,
        "actions": [engine.ledger.policy.shown_name(worker.app, name) for name in worker.actions],
        "running": worker.running,
        "capacity": worker.capacity,
        "startedAt": moment(worker.started_at).isoformat(),
        "seenAt": moment(worker.seen_at).isoformat(),
    }


@router.get("/api/workers", response_model=models.WorkerList)
async def list_workers(access: Viewer) -> Response:
    """This app's workers on every machine, and those that left within about a day."""
    found = await _workers_of(access.engine)
    return json_response({"workers": [_worker_json(access.engine, worker) for worker in found]})


@router.post("/api/workers/{id}/drain", status_code=202, response_model=models.Worker)
async def drain_worker(access: Operator, id: str) -> Response:
    """Ask a worker to shut down in order, as SIGTERM does. Asking again changes nothing."""

    async def step(session: Session) -> WorkerInfo:
        for worker in await workers.read_all(session.tx, access.engine.registry.name):
            if worker.id == id:
                asked = await workers.ask_to_leave_if_active(session.tx, id)
                return worker._replace(state="leaving") if asked else worker
        raise NotFound(f"there is no worker with the id {id!r:.80}")

    worker = await access.engine.ledger.transact(step, repeatable=True)
    return json_response(_worker_json(access.engine, worker), 202)
