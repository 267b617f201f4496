"""A remote backend's report on a command, which it knows only by the token that it was sent."""

from typing import Annotated

from fastapi import APIRouter, Path, Request, Response

from semel.operations import reports
from semel.web.api import models, wire
from semel.web.api.access import Caller
from semel.web.api.keyed import response_of, success
from semel.web.api.openapi import takes
from semel.web.api.runner import runner_state

router = APIRouter(tags=["commands"])


@router.post(
    "/api/outcomes/{token}",
    response_model=models.RunnerState,
    openapi_extra=takes(models.OutcomeReport),
)
async def report_outcome(
    access: Caller,
    request: Request,
    token: Annotated[str, Path(pattern="^[0-9a-f]{32}$", description="The command's `ctx.token`.")],
) -> Response:
    """Say what became of a command's effect. The first report counts, and repeats replay."""
    body = await wire.read_model(request, models.OutcomeReport)
    report = reports.OutcomeReport(token, body.outcome, body.result, access.actor, body.note)
    answer = await reports.report_once(
        access.engine, request.app.state.finder, report, lambda r: success(runner_state(r))
    )
    return response_of(answer)
