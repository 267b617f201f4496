"""Whether this process is alive, whether it should be sent work, and why."""

import asyncio
import logging
import math
import time

from fastapi import APIRouter, Request, Response

from semel.core.errors import ShuttingDown
from semel.modules.manifest import manifest as declarations
from semel.operations import doctor, ledgers
from semel.runtime.binding import Binding
from semel.web import problems
from semel.web.api.access import Viewer
from semel.web.api.failures import problem_of, problem_response
from semel.web.api.probe_models import Alive, Manifest, Ready
from semel.web.api.wire import json_response

log = logging.getLogger("semel")
router = APIRouter(tags=["health"])

_FRESH_SECONDS = 0.5
_PATIENCE_SECONDS = 3.0


class Readiness:
    """Anybody may call `/readyz`, so calls share one examination and its cached result."""

    def __init__(self, binding: Binding) -> None:
        self._binding = binding
        self._examination: asyncio.Task[str | None] | None = None
        self._obstacle: str | None = None
        self._examined_at = -math.inf

    async def obstacle(self) -> str | None:
        if time.monotonic() - self._examined_at < _FRESH_SECONDS:
            return self._obstacle
        if self._examination is None or self._examination.done():
            self._examination = asyncio.create_task(self._examine())
        return await asyncio.shield(self._examination)

    async def _examine(self) -> str | None:
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                engine = await self._binding.ready()
                report = await doctor.examine(engine, deep=False)
            obstacle = None if report.ready else "The doctor found a fault; see /api/manifest."
            if ledgers.is_closed(engine):
                obstacle = "The app has been closed."
        except Exception as error:  # whatever went wrong, nothing has shown that it is ready
            log.warning("not ready, as the ledger could not be examined: %r", error)
            obstacle = "The ledger could not be examined."
        self._obstacle, self._examined_at = obstacle, time.monotonic()
        return obstacle


@router.get("/healthz", response_model=Alive)
async def healthz() -> Response:
    """The process answers. The ledger is not asked."""
    return json_response(Alive(status="ok"))


@router.get("/readyz", response_model=Ready)
async def readyz(request: Request) -> Response:
    """The ledger is durable and current, this worker is sound, and shutdown has not begun."""
    state = request.app.state
    obstacle = None if state.admission.leaving else await state.readiness.obstacle()
    if state.admission.leaving:
        return problem_response(problem_of(ShuttingDown()))
    if obstacle is not None:
        return problem_response(problems.problem(503, obstacle, kind="not-ready"))
    return json_response(Ready(status="ready"))


@router.get("/api/manifest", response_model=Manifest)
async def manifest(access: Viewer) -> Response:
    """The doctor's report, and all that the app declares."""
    report = await doctor.examine(access.engine, deep=False)
    return json_response(Manifest(**declarations(access.engine.registry), **report.as_json()))
