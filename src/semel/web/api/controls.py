"""An operator's controls on what is not a command or a run: actions, workers, resources, plans."""

from typing import Annotated, Any, Literal, Self

from fastapi import APIRouter, Request, Response
from pydantic import Field, model_validator
from pydantic_core import PydanticCustomError

from semel.core import errors
from semel.core.decisions import Signature
from semel.core.limits import NAME_CHARS, REASON_CHARS, checked_name
from semel.plans import catalogue
from semel.plans.operations import Plans
from semel.plans.resources import order_revert
from semel.plans.source import Source
from semel.plans.tables import resources, runs
from semel.runtime import deciding
from semel.runtime.engine import Engine
from semel.store import policy, workers
from semel.store.ledger import Job
from semel.store.policy import Pause
from semel.store.session import Session
from semel.web.api import models, wire
from semel.web.api.access import Operator
from semel.web.api.catalogue import action_version, worker_version
from semel.web.api.keyed import control_once
from semel.web.api.openapi import takes
from semel.web.api.plans import Desk

router = APIRouter(tags=["controls"])

Name = Literal["pause", "resume", "drain", "revert", "publish", "start", "hold", "release"]
Facts = dict[str, Any]
_ONLY_FOR = {"source": "publish", "destructive": "publish", "event": "start"}


class TargetControl(models.Body):
    action: Name
    target: str = Field(
        min_length=1,
        max_length=NAME_CHARS,
        description="The name of the action or plan, or the id of the worker or resource.",
    )
    action_id: Annotated[str, models.Control.model_fields["action_id"]]
    state_version: Annotated[int | None, models.Control.model_fields["state_version"]]
    note: str | None = Field(None, max_length=REASON_CHARS)
    source: str | None = Field(None, description="For `publish`, which needs it: YAML or JSON.")
    destructive: bool = Field(False, description="For `publish`: confirms destructive steps.")
    event: dict[str, Any] | None = Field(None, description="For `start`: stands in for a trigger.")

    @model_validator(mode="after")
    def _fits_its_action(self) -> Self:
        self._refuse_misplaced(self.action, _ONLY_FOR)
        if self.action == "publish" and self.source is None:
            raise PydanticCustomError("missing", "publish needs source")
        return self


class TargetAnswer(models._Answer):
    action: Name
    target: str
    action_id: str
    state_version: int
    run: str | None = Field(None, description="For `start`: the run's id.")
    command: str | None = Field(None, description="For `revert`: the id of its command.")


@router.post("/api/controls", response_model=TargetAnswer, openapi_extra=takes(TargetControl))
async def control_target(access: Operator, desk: Desk, request: Request) -> Response:
    """Decide once. The answer is replayed exactly by `actionId`, even if it is a refusal."""
    body, engine = await wire.read_model(request, TargetControl), access.engine
    checked_name(body.target, "target")
    by = deciding.signature(access.actor, body.note, body.state_version)
    job = await _job_or_refusal(engine, desk, body, by)

    async def step(session: Session) -> Facts:
        return {"action": body.action, "target": body.target, **await job(session)}

    asked = body.model_dump(by_alias=True, exclude_defaults=True)
    shown = {name: asked[name] for name in asked if name not in ("source", "event")}
    return await control_once(
        engine, access.actor, body.action_id, step, request=asked, shown=shown
    )


async def _job_or_refusal(
    engine: Engine, desk: Plans, body: TargetControl, by: Signature
) -> Job[Facts]:
    """What cannot be done in a transaction is done first. A repeat ignores what it finds."""
    try:
        if body.action == "publish":
            return await _publishing(desk, body, by)
        if body.action in ("pause", "resume"):
            await deciding.known_action(engine, body.target)
    except errors.InvalidInput as error:
        refusal = error

        async def refuse(session: Session) -> Facts:
            raise refusal

        return refuse
    if body.action in ("start", "hold", "release"):
        return lambda session: _on_plan(session, engine, body, by)
    step = {"drain": _drain, "revert": _revert}.get(body.action, _set_paused)
    return lambda session: step(session, engine, body, by)


def _require_version(what: str, version: int, by: Signature) -> None:
    if by.version not in (None, version):
        raise errors.Stale(f"{what} has changed since you saw it; look at it again")


async def _set_paused(
    session: Session, engine: Engine, body: TargetControl, by: Signature
) -> Facts:
    tx, app, stored = session.tx, engine.registry.name, engine.stored_name(body.target)
    await tx.lock([f"pause/{app}/{stored}"])
    pause = (await policy.current(tx)).paused.get((app, stored))
    _require_version(f"the action {body.target}", action_version(pause), by)
    if body.action == "resume":
        session.made_due, pause = True, None
        await policy.resume(tx, app, stored)
    elif pause is None:
        await policy.pause(tx, pause := Pause(app, stored, session.now, by.actor, by.note))
    return {"stateVersion": action_version(pause)}


async def _drain(session: Session, engine: Engine, body: TargetControl, by: Signature) -> Facts:
    for worker in await workers.read_all(session.tx, engine.registry.name):
        if worker.id == body.target:
            _require_version(f"the worker {worker.id}", worker_version(worker), by)
            if await workers.ask_to_leave_if_active(session.tx, worker.id):
                worker = worker._replace(state="leaving")
            return {"stateVersion": worker_version(worker)}
    raise errors.NotFound(f"there is no worker with the id {body.target!r:.80}")


async def _revert(session: Session, engine: Engine, body: TargetControl, by: Signature) -> Facts:
    tx = session.tx
    if (seen := await resources.get(tx, body.target)) and seen.app == engine.scope:
        if seen.run:  # every writer locks the run before its resources
            await runs.get(tx, seen.run, lock=True)
        seen = await resources.get(tx, seen.id, lock=True) or seen
        _require_version(f"the resource {seen.ref!r}", seen.version, by)
    command = await order_revert(session, engine.scope, body.target, by)
    if not command.live:  # a revert under way records its end against the version that it read
        await resources.set_revert_command(tx, body.target, command.id)
    resource = await resources.get(tx, body.target)
    return {"stateVersion": resource.version if resource else 0, "command": command.id}


async def _publishing(desk: Plans, body: TargetControl, by: Signature) -> Job[Facts]:
    source = body.source or ""
    store = await desk._publishing(source, "plan", body.destructive, by)
    if (name := Source(source).data["name"]) != body.target:
        raise errors.InvalidInput(f"the source is of the plan {name!r}, not {body.target!r}")

    async def job(session: Session) -> Facts:
        return {"stateVersion": (await store(session)).version}

    return job


async def _on_plan(session: Session, engine: Engine, body: TargetControl, by: Signature) -> Facts:
    plan = await catalogue.lock(session.tx, engine.scope, body.target)
    _require_version(f"the plan {plan.name}", plan.version, by)
    if body.action == "start":
        key = checked_name(body.action_id, "the key")
        run, _ = await catalogue.start_by_hand(session, engine.registry, plan, key, body.event, by)
        return {"stateVersion": plan.version, "run": run}
    held = body.action == "hold"
    if plan.ticked_at is not None and plan.held == held:
        raise errors.NotAllowed(f"its schedule is {'already' if held else 'not'} held")
    await catalogue.hold(session, plan, held, by)
    return {"stateVersion": plan.version}
