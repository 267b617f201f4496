"""An ASGI server may pass header names as they were sent. Starlette finds only lower case."""

from starlette.types import ASGIApp, Receive, Scope, Send


def with_lower_case_names(app: ASGIApp) -> ASGIApp:
    async def lowering(scope: Scope, receive: Receive, send: Send) -> None:
        if "headers" in scope:
            scope["headers"] = [(name.lower(), value) for name, value in scope["headers"]]
        await app(scope, receive, send)

    return lowering
