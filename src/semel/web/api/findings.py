"""What statements have left for a person."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from semel.core.limits import REASON_CHARS
from semel.operations import statements
from semel.runtime.deciding import signature
from semel.web.api import wire
from semel.web.api.access import Operator, Viewer
from semel.web.api.commands import PAGE_COMMANDS
from semel.web.api.models import Body, ResponseBody, Timestamp
from semel.web.api.openapi import takes

router = APIRouter(tags=["statements"])

Kind = Literal["missing", "twice", "differs", "unknown"]


class StatementFinding(ResponseBody):
    id: str
    kind: Kind
    action: str
    command: str | None = Field(description="The command's id. An unknown line has none.")
    key: str | None
    reason: str
    statement: str
    digest: str
    found_at: Timestamp
    dismissed_at: Timestamp | None
    dismissed_by: str | None


class FindingPage(ResponseBody):
    findings: list[StatementFinding]
    next_cursor: str | None


class Dismissal(Body):
    note: str | None = Field(None, max_length=REASON_CHARS, description="Kept on record.")


@router.get("/api/findings", response_model=FindingPage)
async def list_findings(
    access: Viewer,
    request: Request,
    action: str | None = None,
    kind: Kind | None = None,
    digest: Annotated[str | None, Query(description="Those of one statement.")] = None,
    cursor: Annotated[str | None, Query(description="The last page's `nextCursor`.")] = None,
    limit: Annotated[int, Query(ge=1, le=PAGE_COMMANDS)] = 100,
) -> Response:
    """Those that have not been dismissed, oldest first."""
    wire.refuse_unknown_filters(request)
    engine = access.engine
    filters = statements.filters_of(engine, engine.registry.name, action, kind, digest)
    found = await statements.open_findings(engine, filters, cursor, limit + 1)
    page = [StatementFinding(**statements.as_json(finding)) for finding in found[:limit]]
    next_cursor = found[limit - 1].id if len(found) > limit else None
    return wire.json_response(FindingPage(findings=page, next_cursor=next_cursor))


@router.post(
    "/api/findings/{id}/dismiss", response_model=StatementFinding, openapi_extra=takes(Dismissal)
)
async def dismiss_finding(access: Operator, request: Request, id: str) -> Response:
    """Say that it has been looked into. A repeat changes nothing."""
    by = signature(access.actor, (await wire.read_model(request, Dismissal)).note, None)
    (finding,) = await statements.dismiss(access.engine, [id], by)
    return wire.json_response(StatementFinding(**statements.as_json(finding)))
