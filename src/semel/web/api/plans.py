"""Plans, their runs, resources and option sources."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import Field

from semel.core.limits import NAME_CHARS, REASON_CHARS
from semel.operations import controls
from semel.operations.plans import PAGE_ROWS, Plans
from semel.operations.run_controls import Control
from semel.plans.model import Plan
from semel.plans.report import report_as_json
from semel.resources.door import ask_to_reconcile
from semel.runtime import deciding
from semel.web.api import models, plan_models, wire
from semel.web.api.access import Caller, Operator, Viewer
from semel.web.api.commands import command_body
from semel.web.api.keyed import keyed_control, response_of
from semel.web.api.keys import key_of
from semel.web.api.openapi import takes

router = APIRouter(tags=["plans"])


async def _plans(request: Request) -> Plans:
    binding = request.app.state.binding
    return Plans(binding.registry, binding.ready)


AppPlans = Annotated[Plans, Depends(_plans)]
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


class NewName(models.Body):
    name: str


class RunControl(models.Body):
    action: Control
    action_id: Annotated[str, models.Control.model_fields["action_id"]]
    state_version: Annotated[int | None, models.Control.model_fields["state_version"]]
    step: str | None = Field(None, max_length=NAME_CHARS, description="For `skip` and `retry`.")
    force: bool = Field(False, description="For `retry`: allow an attempt despite a doubt.")
    note: str | None = Field(None, max_length=REASON_CHARS)


@router.get("/api/plans", response_model=plan_models.PlanList)
async def list_plans(access: Viewer, plans: AppPlans) -> Response:
    listed = [plan_models.PublishedPlan(**plan) for plan in await plans.list()]
    return wire.json_response(plan_models.PlanList(plans=listed))


@router.get("/api/plan-schema", response_model=dict[str, Any])
async def get_plan_schema(access: Viewer) -> Response:
    """The JSON Schema of a plan."""
    return wire.json_response(Plan.model_json_schema())


@router.post("/api/plan-checks", response_model=plan_models.DryRun, openapi_extra=takes(PlanText))
async def check_plan(access: Viewer, plans: AppPlans, request: Request) -> Response:
    """The dry run. It changes nothing, and answers 200 whether or not the plan passes."""
    report = await plans.check((await wire.read_model(request, PlanText)).source)
    return wire.json_response(plan_models.DryRun(**report_as_json(report)))


@router.post(
    "/api/plans", response_model=plan_models.PublishedPlan, openapi_extra=takes(Publication)
)
async def publish_plan(access: Operator, plans: AppPlans, request: Request) -> Response:
    """Store a plan that passes. Publishing the same plan again changes nothing."""
    body = await wire.read_model(request, Publication)
    plan = await plans.publish(body.source, destructive=body.destructive, actor=access.actor)
    return wire.json_response(plan_models.PublishedPlan(**plan))


@router.get("/api/plans/{name}", response_model=plan_models.PlanInFull)
async def get_plan(access: Viewer, plans: AppPlans, name: str) -> Response:
    return wire.json_response(plan_models.PlanInFull(**await plans.plan(name)))


@router.put(
    "/api/plans/{name}/schedule", response_model=plan_models.PlanInFull, openapi_extra=takes(Hold)
)
async def hold_schedule(access: Operator, plans: AppPlans, request: Request, name: str) -> Response:
    held = (await wire.read_model(request, Hold)).held
    plan = await plans.hold(name, held, actor=access.actor)
    return wire.json_response(plan_models.PlanInFull(**plan))


@router.put(
    "/api/plans/{name}/name", response_model=plan_models.PlanInFull, openapi_extra=takes(NewName)
)
async def rename_plan(access: Operator, plans: AppPlans, request: Request, name: str) -> Response:
    """Its schedule, runs and used keys go with it. Asking again changes nothing."""
    to = (await wire.read_model(request, NewName)).name
    plan = await plans.rename(name, to, actor=access.actor)
    return wire.json_response(plan_models.PlanInFull(**plan))


@router.delete("/api/plans/{name}", response_model=plan_models.PlanInFull)
async def retire_plan(access: Operator, plans: AppPlans, name: str) -> Response:
    """Let nothing start it, until it is published again. It and its runs can still be read."""
    plan = await plans.retire(name, actor=access.actor)
    return wire.json_response(plan_models.PlanInFull(**plan))


_KEY = {"in": "header", "name": "Idempotency-Key", "required": True, "schema": {"type": "string"}}


@router.post(
    "/api/plans/{name}/runs",
    response_model=plan_models.StartedRun,
    status_code=202,
    openapi_extra={**takes(Start), "parameters": [_KEY]},
)
async def start_run(access: Caller, plans: AppPlans, request: Request, name: str) -> Response:
    """One run for each Idempotency-Key."""
    key, event = key_of(request), (await wire.read_model(request, Start)).event
    run = plan_models.StartedRun(
        **await plans.start(name, key=key, event=event, actor=access.actor)
    )
    return wire.json_response(run, 202, wire.replay_header(run.replayed))


@router.get("/api/runs", response_model=plan_models.RunList)
async def list_runs(
    access: Viewer,
    plans: AppPlans,
    request: Request,
    plan: str | None = None,
    after: After = None,
    limit: Limit = 100,
) -> Response:
    """Newest first."""
    wire.refuse_unknown_filters(request)
    found = await plans.runs(plan, limit=limit, after=after)
    return wire.json_response(plan_models.RunList(runs=[plan_models.Run(**run) for run in found]))


@router.get("/api/runs/{id}", response_model=plan_models.RunInFull)
async def get_run(access: Viewer, plans: AppPlans, id: str) -> Response:
    return wire.json_response(plan_models.RunInFull(**await plans.run(id)))


@router.post(
    "/api/runs/{id}/controls",
    response_model=plan_models.ControlledRun,
    openapi_extra=takes(RunControl),
)
async def control_run(access: Operator, request: Request, id: str) -> Response:
    """Decide once. The answer is replayed exactly by `actionId`, even if it is a refusal."""
    body = await wire.read_model(request, RunControl)
    by = deciding.signature(access.actor, body.note, body.state_version)
    asked = {"run": id[:NAME_CHARS], **body.model_dump(by_alias=True, exclude_defaults=True)}

    def render(run: dict[str, Any]) -> plan_models.ControlledRun:
        return plan_models.ControlledRun(**run, action_id=body.action_id)

    keyed = keyed_control(access.actor, body.action_id, asked, render)
    answer = await controls.control_run(
        access.engine, keyed, id, body.action, by, step=body.step, force=body.force
    )
    return response_of(answer)


@router.get("/api/resources", response_model=plan_models.ResourceList)
async def list_resources(
    access: Viewer,
    plans: AppPlans,
    request: Request,
    state: str | None = None,
    run: str | None = None,
    after: After = None,
    limit: Limit = 100,
) -> Response:
    wire.refuse_unknown_filters(request)
    found = await plans.resources(state=state, run=run, limit=limit, after=after)
    listed = [plan_models.Resource(**resource) for resource in found]
    return wire.json_response(plan_models.ResourceList(resources=listed))


@router.post("/api/resources/{id}/revert", response_model=models.Command, status_code=202)
async def revert_resource(access: Operator, plans: AppPlans, id: str) -> Response:
    """Try a failed revert again. While one is under way, asking again changes nothing."""
    return wire.json_response(command_body(await plans.revert(id, actor=access.actor)), 202)


@router.post("/api/reconcile", response_model=plan_models.Reconciling, status_code=202)
async def reconcile(access: Operator) -> Response:
    """Submit one command for each action that can reconcile. Its result has the counts."""
    commands = await ask_to_reconcile(access.engine.registry)
    return wire.json_response(
        plan_models.Reconciling(commands=list(map(command_body, commands))), 202
    )


@router.get("/api/options/{name:path}", response_model=plan_models.OptionList)
async def list_options(access: Viewer, plans: AppPlans, name: str) -> Response:
    found = [plan_models.Option(value=c.value, label=c.label) for c in await plans.options(name)]
    return wire.json_response(plan_models.OptionList(options=found))
