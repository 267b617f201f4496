"""`/metrics`, for Prometheus."""

from fastapi import APIRouter, Response

from semel.operations.meter import Meter
from semel.runtime.binding import Binding
from semel.web.api.access import Viewer

_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"


def router(binding: Binding) -> APIRouter:
    routes, meter = APIRouter(), Meter(binding)

    @routes.get("/metrics", include_in_schema=False)
    async def metrics(access: Viewer) -> Response:
        from prometheus_client import generate_latest

        from semel.observe.collector import Page

        page = Page()
        page.add(*await meter.read())
        return Response(generate_latest(page), media_type=_TEXT_FORMAT)

    return routes
