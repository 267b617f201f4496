"""The page of statements: the form for a new one, open findings, and those that were applied."""

from __future__ import annotations

from typing import Annotated

from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import Response

from semel.core.limits import REASON_CHARS
from semel.operations import statements
from semel.runtime.deciding import signature
from semel.web.api import wire
from semel.web.api.access import operator
from semel.web.api.models import ResponseBody
from semel.web.console import uploads
from semel.web.console.buttons import Button
from semel.web.console.needs import MANY_OF_ONE
from semel.web.console.rendering import HEADERS, Page, Visit

APPLIED_SHOWN = 20


class _UnknownLines(BaseModel, extra="forbid"):
    action: str
    digest: Annotated[str, Field(min_length=1)]
    note: Annotated[str | None, Field(max_length=REASON_CHARS)] = None


class _Dismissed(ResponseBody):
    dismissed: int


async def page(visit: Visit) -> Page:
    engine, after = visit.engine, visit.asked("after")
    asked = {name: visit.asked(name) for name in ("action", "kind", "digest")}
    filters = statements.filters_of(engine, visit.app, **asked)
    found = await statements.open_findings(engine, filters, after, MANY_OF_ONE + 1)
    declared = engine.registry.public()
    facts = {
        "findings": found[:MANY_OF_ONE],
        "is_cut": len(found) > MANY_OF_ONE,
        "asked": asked,
        "after": after,
        "kinds": statements.KINDS,
        "all_unknown": _to_dismiss_unknown(asked, found),
        "applied": await statements.latest_applied(engine, APPLIED_SHOWN),
        "actions": sorted(name for name, action in declared.items() if not action.terms.workflow),
        "most_bytes": uploads.MOST_BYTES,
    }
    return Page("statements.html", "Statements", facts)


def _to_dismiss_unknown(
    asked: dict[str, str | None], found: list[statements.Finding]
) -> list[Button]:
    """An account that is used for other things too leaves thousands of unknown lines."""
    unknown = [finding for finding in found if finding.kind == "unknown"]
    if not (asked["action"] and asked["digest"] and unknown):
        return []
    body = {"action": asked["action"], "digest": asked["digest"]}
    subject = f"Every unknown line of {unknown[0].statement}"
    label, route = "Dismiss all its unknown lines", "/console/statements/dismiss"
    return [Button("close-finding", label, subject, route, body)]


async def dismiss_unknown(request: Request) -> Response:
    engine, _, actor = await operator(request)
    asked = await wire.read_model(request, _UnknownLines)
    app = engine.registry.name
    filters = statements.filters_of(engine, app, asked.action, "unknown", asked.digest)
    count = await statements.dismiss_all(engine, filters, signature(actor, asked.note, None))
    return wire.json_response(_Dismissed(dismissed=count), 200, HEADERS)
