"""FastAPI dependencies that check a token or a login for a role, and give a route the engine."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Annotated, NamedTuple

from fastapi import Depends, Request
from starlette.exceptions import HTTPException

from semel.access import tokens
from semel.runtime.engine import Engine
from semel.web import bearer
from semel.web.api import browsers
from semel.web.api.admission import Admission


class Access(NamedTuple):
    engine: Engine
    admission: Admission
    actor: str


def bearer_token(request: Request) -> str:
    return bearer.token_in(request.headers.get("authorization", ""))


def _requiring(role: str) -> Callable[[Request], Awaitable[Access]]:
    async def access(request: Request) -> Access:
        token = bearer_token(request)
        if not token and browsers.CSRF_HEADER not in request.headers:
            raise HTTPException(401, bearer.MISSING, bearer.CHALLENGE)
        engine = await request.app.state.binding.ready()
        if not token:
            holder = await browsers.acting_holder(request, engine)
        elif (known := await tokens.holder_of(engine, token)) is not None:
            holder = known
        else:
            raise HTTPException(401, bearer.UNKNOWN, bearer.CHALLENGE)
        if not holder.may_act_as(role):
            raise HTTPException(403, holder.lacks(role))
        return Access(engine, request.app.state.admission, holder.name)

    return access


operator = _requiring("operator")
Viewer = Annotated[Access, Depends(_requiring("viewer"))]
Caller = Annotated[Access, Depends(_requiring("caller"))]
Operator = Annotated[Access, Depends(operator)]
