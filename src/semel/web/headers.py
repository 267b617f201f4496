"""An ASGI server may pass header names as they were sent. Starlette finds only lower case."""

from starlette.types import ASGIApp, Receive, Scope, Send


def with_lower_case_names(inner: ASGIApp) -> ASGIApp:
    async def lowering(scope: Scope, receive: Receive, send: Send) -> None:
        if "headers" in scope:
            scope["headers"] = [(name.lower(), value) for name, value in scope["headers"]]
        await inner(scope, receive, send)

    return lowering
