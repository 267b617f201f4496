"""semel over HTTP. Each name loads on first use, so a Flask user needs no FastAPI."""

import importlib
from typing import TYPE_CHECKING, Any

from semel.core.errors import missing_extra

if TYPE_CHECKING:
    from semel.web.api.application import create_api
    from semel.web.idempotency.asgi import IdempotencyMiddleware
    from semel.web.idempotency.wsgi import IdempotencyWSGIMiddleware

__all__ = ["IdempotencyMiddleware", "IdempotencyWSGIMiddleware", "create_api"]

_HOMES = {
    "create_api": "semel.web.api.application",
    "IdempotencyMiddleware": "semel.web.idempotency.asgi",
    "IdempotencyWSGIMiddleware": "semel.web.idempotency.wsgi",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return getattr(importlib.import_module(_HOMES[name]), name)
    except ModuleNotFoundError as error:
        if error.name in ("fastapi", "starlette", "jinja2"):
            raise missing_extra(f"semel.web.{name}", "server") from None
        raise
