"""Joins the routers into one ASGI app."""

import contextlib
from collections.abc import AsyncIterator, Iterable
from urllib.parse import quote

from fastapi import FastAPI, Request, Response

from semel.access.logins import Links
from semel.app import App, binding_of
from semel.core.options import checks_options
from semel.operations.finder import Finder
from semel.version import VERSION
from semel.web import inbox_routes
from semel.web.api import (
    browsers,
    catalogue,
    commands,
    controls,
    events,
    findings,
    metrics,
    openapi,
    outcomes,
    plans,
    probes,
    runner,
    schedules,
    signals,
    usage,
)
from semel.web.api.access import Viewer
from semel.web.api.admission import Admission
from semel.web.api.failures import answer_with_problems
from semel.web.api.wire import json_response
from semel.web.console import routing as console
from semel.web.headers import with_lower_case_names

_ROUTERS = (
    *(commands, signals, runner, controls, outcomes, events),
    *(catalogue, probes, plans, schedules, usage, findings),
)


@checks_options("create_api")
def create_api(app: App, *, console_hosts: Iterable[str] | str = ()) -> FastAPI:
    """An app's HTTP API and console, to mount in FastAPI or Starlette or to give to a server.

    Given to a server, it opens the app itself. Mounted, it uses the app as its host left it:
    open, or else only submitting for workers elsewhere. The console answers at IP addresses, at
    localhost, and at the names in `console_hosts`.
    """

    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with contextlib.nullcontext() if binding_of(app).is_open else app.open():
            yield

    api = FastAPI(
        title=app.name,
        version=VERSION,
        description="Commands whose effects start at most once for each Idempotency-Key.",
        openapi_url=None,  # FastAPI's own route would take no token
        lifespan=lifespan,
        generate_unique_id_function=lambda route: route.name,
    )
    _add_foundations(api, app, console_hosts)
    api.state.streams = events.Streams(events.MOUNTED_STREAM_SECONDS)
    api.state.finder = Finder()
    api.state.links = Links()
    for routes in _ROUTERS:
        api.include_router(routes.router)
    api.include_router(metrics.router(binding_of(app)))
    api.router.routes.extend(inbox_routes.routes(app))  # these check signatures, not tokens
    api.router.routes.extend(console.routes())

    @api.get("/openapi.json", include_in_schema=False)
    async def describe(access: Viewer, request: Request) -> Response:
        servers = [{"url": quote(request.scope.get("root_path", "")) or "/"}]
        return json_response({**api.openapi(), "servers": servers})

    api.openapi = lambda: openapi.document(api, binding_of(app).registry)  # type: ignore[method-assign]
    return api


def create_probes(app: App) -> FastAPI:
    """What a worker serves: nothing here changes the ledger, or shows a command."""
    api = FastAPI(openapi_url=None)
    _add_foundations(api, app, ())
    api.include_router(probes.router)
    api.include_router(metrics.router(binding_of(app)))
    return api


def _add_foundations(api: FastAPI, app: App, console_hosts: Iterable[str] | str) -> None:
    api.state.binding = binding_of(app)
    api.state.admission = admission = Admission(binding_of(app))
    api.state.readiness = probes.Readiness(binding_of(app))
    api.state.console_hosts = browsers.checked_hosts(console_hosts)
    api.add_middleware(admission.guard)
    api.add_middleware(with_lower_case_names)
    answer_with_problems(api)
