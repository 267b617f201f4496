"""The console's routes, and who may see them. Only those of statements change the ledger."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import partial
from http import HTTPStatus
from urllib.parse import quote, urlencode

from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from semel.access import logins
from semel.core import errors
from semel.operations import attention
from semel.operations.counters import Counters
from semel.web import bearer
from semel.web.api import browsers, wire
from semel.web.api.failures import problem_of
from semel.web.console import (
    agents,
    commands,
    editor,
    fleet,
    needs,
    overview,
    plans,
    review,
    schedules,
    statements,
    uploads,
    usage,
)
from semel.web.console.rendering import HEADERS, Builder, Page, Visit, asset, render, root_of

Endpoint = Callable[[Request], Awaitable[Response]]
_LOGIN_BYTES = 4_096


class _Credentials(BaseModel):
    secret: str


def routes() -> list[Route]:
    charts = overview.Overview()
    showing = partial(_showing, Counters(), charts)
    pages: dict[str, Builder] = {
        "": needs.page,
        "overview": charts.page,
        "commands": commands.search,
        "commands/{id}": commands.one,
        "plans": plans.listing,
        "plans/{name}": plans.plan,
        "runs/{id}": plans.run,
        "resources": plans.resources,
        "editor": editor.page,
        "schedules": schedules.page,
        "limits": usage.page,
        "statements": statements.page,
        "agents": agents.page,
        "workers": fleet.workers,
        "inbox": fleet.inbox,
        "doctor": fleet.Doctor().page,
    }
    return [
        *(Route(f"/console/{path}", showing(build)) for path, build in pages.items()),
        Route("/console/editor", showing(editor.edit), methods=["POST"]),
        Route("/console/review", showing(review.answer), methods=["POST"]),
        Route("/console/statements", showing(uploads.Uploads().answer), methods=["POST"]),
        Route("/console/statements/dismiss", statements.dismiss_unknown, methods=["POST"]),
        Route("/console/login", _with_error_page(_login_page)),
        Route("/console/login", _log_in, methods=["POST"]),
        Route("/console/logout", _log_out, methods=["POST"]),
        Route("/console/static/{edition}/{name}", asset),
        Route("/console/{rest:path}", showing(_no_such_page)),
        Route("/console", _to_the_first_page),
        Route("/", _to_the_first_page),
    ]


def _showing(counters: Counters, charts: overview.Overview, build: Builder) -> Endpoint:
    async def show(request: Request) -> Response:
        browsers.require_known_host(request)
        engine = await request.app.state.binding.ready()
        cookie = browsers.cookie_of(request, engine)
        if request.method == "POST":
            holder = await browsers.acting_holder(request, engine)
        elif cookie and (known := await logins.holder_of(engine, cookie)):
            holder = known
        else:
            return _to_the_login_page(request)
        summary = await attention.summary(engine, counters)
        visit, status = Visit(request, engine, holder, counters, summary), 200
        try:
            page = await build(visit)
        except errors.InvalidInput as error:
            page = _error_page(status := problem_of(error)["status"], str(error))
        charts.count_ahead(visit)
        if isinstance(page, Response):
            return page
        return render(
            request,
            page,
            status,
            visit=visit,
            now=visit.now,
            csrf=browsers.csrf_token(cookie),
            may_decide=holder.may_act_as("operator"),
        )

    return _with_error_page(show)


def _with_error_page(endpoint: Endpoint) -> Endpoint:
    async def answer(request: Request) -> Response:
        try:
            return await endpoint(request)
        except HTTPException as refusal:
            status, detail = refusal.status_code, refusal.detail
        except errors.Error as error:
            status, detail = problem_of(error)["status"], "the ledger did not answer; try again"
        return render(request, _error_page(status, detail), status)

    return answer


def _error_page(status: int, detail: str) -> Page:
    return Page(
        "error.html", HTTPStatus(status).phrase.capitalize(), {"detail": detail}, live=False
    )


async def _no_such_page(visit: Visit) -> Page:
    raise errors.NotFound("there is no such page")


async def _to_the_first_page(request: Request) -> Response:
    return RedirectResponse(f"{root_of(request)}/console/", 303, HEADERS)


def _to_the_login_page(request: Request) -> Response:
    root = root_of(request)
    wanted = quote(request.scope["path"]).removeprefix(root).removeprefix("/console/")
    wanted += f"?{request.url.query}" if request.url.query else ""
    query = f"?{urlencode({'next': wanted})}" if wanted else ""
    return RedirectResponse(f"{root}/console/login{query}", 303, HEADERS)


async def _login_page(request: Request) -> Response:
    browsers.require_known_host(request)
    # It is put behind the console's own path, so it cannot lead to another site.
    onward = f"{root_of(request)}/console/{request.query_params.get('next', '')}"
    onward = onward if "//" not in onward and ".." not in onward else f"{root_of(request)}/console/"
    return render(request, Page("login.html", "Log in", {"onward": onward}, live=False))


async def _log_in(request: Request) -> Response:
    browsers.require_own_origin(request)
    # An HTML form cannot send this type, so another site cannot log a visitor in to its account.
    if request.headers.get("content-type") != "application/json":
        raise HTTPException(415, "send application/json")
    secret = (await wire.read_model(request, _Credentials, _LOGIN_BYTES)).secret.strip()
    engine = await request.app.state.binding.ready()
    if (cookie := await logins.log_in(engine, request.app.state.links, secret)) is None:
        raise HTTPException(401, bearer.UNKNOWN)
    if former := browsers.cookie_of(request, engine):
        await logins.log_out(engine, former)
    response = Response(None, 204, HEADERS)
    response.set_cookie(
        browsers.cookie_name(engine),
        cookie,
        max_age=logins.LOGIN_SECONDS,
        path=root_of(request) or "/",
        secure=request.headers.get("origin", request.url.scheme).startswith("https"),
        httponly=True,
        samesite="lax",  # so that a link in an alert opens its page
    )
    return response


async def _log_out(request: Request) -> Response:
    engine = await request.app.state.binding.ready()
    await browsers.acting_holder(request, engine)
    await logins.log_out(engine, browsers.cookie_of(request, engine))
    response = Response(None, 204, HEADERS)
    response.delete_cookie(browsers.cookie_name(engine), path=root_of(request) or "/")
    return response
