"""Targets that several pages' fragments name. Each loads its library only when it is used."""

import asyncio
import contextlib
import socket
from types import SimpleNamespace

import semel
from tests.support.waiting import eventually


class Bank:
    """It never deduplicates. While `loses_replies` is set it pays, and then times out."""

    def __init__(self):
        self.paid = []
        self.loses_replies = False

    async def transfer(self, account, cents, reference):
        self.paid.append(reference)
        if self.loses_replies:
            raise TimeoutError
        return f"tr_{len(self.paid)}"

    async def find(self, reference):
        if reference in self.paid:
            return SimpleNamespace(id=f"tr_{self.paid.index(reference) + 1}")
        return None


def shop(page):
    """Gives a page of fragments `semel`, an `app`, and a `payout` that has no check."""
    app, bank = semel.App("shop"), Bank()

    @app.action
    async def payout(ctx, account: str, cents: int) -> str:
        return await bank.transfer(account, cents, reference=ctx.token)

    page.give(semel=semel, app=app, payout=payout)
    return app, bank


def recorder(app, name, calls):
    """An action that adds its name and key to `calls`."""

    async def record(ctx, to: str = "", text: str = "", cents: int = 0) -> None:
        calls.append((name, ctx.key))

    return app.action(name=name)(record)


@contextlib.asynccontextmanager
async def mail_server():
    """Yields its port, and the list of what it has taken."""
    from aiosmtpd.smtp import SMTP, AuthResult

    letters = []

    async def take(server, session, envelope):
        letters.append(envelope)
        return "250 OK"

    def session():
        anyone = {"auth_require_tls": False, "authenticator": lambda *_: AuthResult(success=True)}
        return SMTP(SimpleNamespace(handle_DATA=take), hostname="localhost", **anyone)

    async with await asyncio.get_running_loop().create_server(session, "127.0.0.1", 0) as server:
        yield server.sockets[0].getsockname()[1], letters


@contextlib.asynccontextmanager
async def web_server(handle):
    """Yields the address at which an aiohttp handler takes every request."""
    from aiohttp import web

    runner = web.ServerRunner(web.Server(handle, access_log=None))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


def client_of(asgi_app):
    import httpx

    return httpx.AsyncClient(transport=httpx.ASGITransport(asgi_app), base_url="http://127.0.0.1")


@contextlib.asynccontextmanager
async def uvicorn_serving(asgi_app):
    """Yields its address."""
    import uvicorn

    server = uvicorn.Server(uvicorn.Config(asgi_app, log_config=None, lifespan="on"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        await eventually(lambda: server.started or serving.done())
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            await serving


@contextlib.contextmanager
def raises(kind):
    """Like pytest's, which would cost each page's process a fifth of a second to import."""
    try:
        yield
    except kind:
        return
    raise AssertionError(f"{kind.__name__} was not raised")
