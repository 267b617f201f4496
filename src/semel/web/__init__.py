"""semel over HTTP. Each name loads on first use, so a Flask user needs no FastAPI."""

from typing import TYPE_CHECKING, Any

from semel import extras

if TYPE_CHECKING:
    from semel.web.application import create_api
    from semel.web.idempotency.asgi import IdempotencyMiddleware
    from semel.web.idempotency.wsgi import IdempotencyWSGIMiddleware

__all__ = ["IdempotencyMiddleware", "IdempotencyWSGIMiddleware", "create_api"]

_HOMES = {
    "create_api": ("application", "server", "fastapi", "starlette", "sse_starlette", "jinja2"),
    "IdempotencyMiddleware": ("idempotency.asgi",),
    "IdempotencyWSGIMiddleware": ("idempotency.wsgi",),
}


def __getattr__(name: str) -> Any:
    return extras.load(__name__, name, _HOMES)
