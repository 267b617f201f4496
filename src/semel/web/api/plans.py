"""Plans, their runs, resources and option sources."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import Field

from semel.core.limits import NAME_CHARS, REASON_CHARS
from semel.plans import controls, views
from semel.plans.door import door_of
from semel.plans.model import Plan
from semel.plans.operations import PAGE_ROWS, Plans
from semel.runtime import deciding
from semel.store.session import Session
from semel.web.api import models, plan_models, wire
from semel.web.api.access import Caller, Operator, Viewer
from semel.web.api.commands import command_json
from semel.web.api.keyed import control_once
from semel.web.api.keys import key_of
from semel.web.api.openapi import takes

router = APIRouter(tags=["plans"])


async def _desk(request: Request) -> Plans:
    binding = request.app.state.binding
    return Plans(binding.registry, binding.ready)


Desk = Annotated[Plans, Depends(_desk)]
Limit = Annotated[int, Query(ge=1, le=PAGE_ROWS)]
After = Annotated[str | None, Query(description="The id of the last one on the page before.")]


class PlanText(models.Body):
    source: str = Field(description="The plan, as YAML or JSON.")


class Publication(PlanText):
    destructive: bool = Field(False, description="Confirms a plan that has destructive steps.")


class Start(models.Body):
    event: dict[str, Any] | None = Field(None, description="Stands in for its trigger.")


class Hold(models.Body):
    held: bool


class RunControl(models.Body):
    action: controls.Control
    action_id: Annotated[str, models.Control.model_fields["action_id"]]
    state_version: Annotated[int | None, models.Control.model_fields["state_version"]]
    step: str | None = Field(None, max_length=NAME_CHARS, description="For `skip` and `retry`.")
    force: bool = Field(False, description="For `retry`: allow an attempt despite a doubt.")
    note: str | None = Field(None, max_length=REASON_CHARS)


@router.get("/api/plans", response_model=plan_models.PlanList)
async def list_plans(access: Viewer, desk: Desk) -> Response:
    return wire.json_response({"plans": await desk.list()})


@router.get("/api/plan-schema", response_model=dict[str, Any])
async def get_plan_schema(access: Viewer) -> Response:
    """The JSON Schema of a plan."""
    return wire.json_response(Plan.model_json_schema())


@router.post("/api/plan-checks", response_model=plan_models.DryRun, openapi_extra=takes(PlanText))
async def check_plan(access: Viewer, desk: Desk, request: Request) -> Response:
    """The dry run. It changes nothing, and answers 200 whether or not the plan passes."""
    report = await desk.check((await wire.read_model(request, PlanText)).source)
    return wire.json_response(report._as_json())


@router.post(
    "/api/plans", response_model=plan_models.PublishedPlan, openapi_extra=takes(Publication)
)
async def publish_plan(access: Operator, desk: Desk, request: Request) -> Response:
    """Store a plan that passes. Publishing the same plan again changes nothing."""
    body = await wire.read_model(request, Publication)
    plan = await desk.publish(body.source, destructive=body.destructive, actor=access.actor)
    return wire.json_response(plan)


@router.get("/api/plans/{name}", response_model=plan_models.PlanInFull)
async def get_plan(access: Viewer, desk: Desk, name: str) -> Response:
    return wire.json_response(await desk.plan(name))


@router.put(
    "/api/plans/{name}/schedule", response_model=plan_models.PlanInFull, openapi_extra=takes(Hold)
)
async def hold_schedule(access: Operator, desk: Desk, request: Request, name: str) -> Response:
    held = (await wire.read_model(request, Hold)).held
    return wire.json_response(await desk.hold(name, held, actor=access.actor))


_KEY = {"in": "header", "name": "Idempotency-Key", "required": True, "schema": {"type": "string"}}


@router.post(
    "/api/plans/{name}/runs",
    response_model=plan_models.StartedRun,
    status_code=202,
    openapi_extra={**takes(Start), "parameters": [_KEY]},
)
async def start_run(access: Caller, desk: Desk, request: Request, name: str) -> Response:
    """One run for each Idempotency-Key."""
    key, event = key_of(request), (await wire.read_model(request, Start)).event
    run = await desk.start(name, key=key, event=event, actor=access.actor)
    return wire.json_response(run, 202, {"Idempotent-Replayed": "true"} if run["replayed"] else {})


@router.get("/api/runs", response_model=plan_models.RunList)
async def list_runs(
    access: Viewer,
    desk: Desk,
    request: Request,
    plan: str | None = None,
    after: After = None,
    limit: Limit = 100,
) -> Response:
    """Newest first."""
    wire.refuse_unknown_filters(request)
    return wire.json_response({"runs": await desk.runs(plan, limit=limit, after=after)})


@router.get("/api/runs/{id}", response_model=plan_models.RunInFull)
async def get_run(access: Viewer, desk: Desk, id: str) -> Response:
    return wire.json_response(await desk.run(id))


@router.post(
    "/api/runs/{id}/controls",
    response_model=plan_models.ControlledRun,
    openapi_extra=takes(RunControl),
)
async def control_run(access: Operator, request: Request, id: str) -> Response:
    """Decide once. The answer is replayed exactly by `actionId`, even if it is a refusal."""
    body = await wire.read_model(request, RunControl)
    by = deciding.signature(access.actor, body.note, body.state_version)

    async def step(session: Session) -> dict[str, Any]:
        row = await controls.apply(
            session, access.engine, id, body.action, by, step=body.step, force=body.force
        )
        return views.run_summary(row)

    asked = {"run": id[:NAME_CHARS], **body.model_dump(by_alias=True, exclude_defaults=True)}
    return await control_once(
        access.engine, access.actor, body.action_id, step, request=asked, shown=asked
    )


@router.get("/api/resources", response_model=plan_models.ResourceList)
async def list_resources(
    access: Viewer,
    desk: Desk,
    request: Request,
    state: str | None = None,
    run: str | None = None,
    after: After = None,
    limit: Limit = 100,
) -> Response:
    wire.refuse_unknown_filters(request)
    found = await desk.resources(state=state, run=run, limit=limit, after=after)
    return wire.json_response({"resources": found})


@router.post("/api/resources/{id}/revert", response_model=models.Command, status_code=202)
async def revert_resource(access: Operator, desk: Desk, id: str) -> Response:
    """Try a failed revert again. While one is under way, asking again changes nothing."""
    return wire.json_response(command_json(await desk.revert(id, actor=access.actor)), 202)


@router.post("/api/reconcile", response_model=plan_models.Reconciling, status_code=202)
async def reconcile(access: Operator) -> Response:
    """Submit one command for each action that can reconcile. Its result has the counts."""
    commands = await door_of(access.engine.registry).ask_to_reconcile(None)
    return wire.json_response({"commands": list(map(command_json, commands))}, 202)


@router.get("/api/options/{name:path}", response_model=plan_models.OptionList)
async def list_options(access: Viewer, desk: Desk, name: str) -> Response:
    found = await desk.options(name)
    return wire.json_response({"options": [choice._asdict() for choice in found]})
