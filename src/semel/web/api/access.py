"""What a route depends on: a token or a login with a role, and the engine that it then reaches."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Annotated, NamedTuple

from fastapi import Depends, Request
from starlette.exceptions import HTTPException

from semel.runtime.engine import Engine
from semel.web import tokens
from semel.web.api import browsers
from semel.web.api.admission import Admission


class Access(NamedTuple):
    engine: Engine
    admission: Admission
    actor: str


def bearer_token(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def _requiring(role: str) -> Callable[[Request], Awaitable[Access]]:
    async def access(request: Request) -> Access:
        challenge = {"WWW-Authenticate": 'Bearer realm="semel"'}
        token = bearer_token(request)
        if not token and browsers.CSRF_HEADER not in request.headers:
            detail = "send `Authorization: Bearer TOKEN`; `semel token create` makes a token"
            raise HTTPException(401, detail, challenge)
        engine = await request.app.state.binding.ready()
        if not token:
            holder = await browsers.acting_holder(request, engine)
        elif (known := await tokens.holder_of(engine, token)) is not None:
            holder = known
        else:
            raise HTTPException(401, "the token is unknown or has been revoked", challenge)
        if not holder.may_act_as(role):
            detail = f"this needs the role {role}, and {holder.name!r} has the role {holder.role}"
            raise HTTPException(403, detail)
        return Access(engine, request.app.state.admission, holder.name)

    return access


Viewer = Annotated[Access, Depends(_requiring("viewer"))]
Caller = Annotated[Access, Depends(_requiring("caller"))]
Operator = Annotated[Access, Depends(_requiring("operator"))]
