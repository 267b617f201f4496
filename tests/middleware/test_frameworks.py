"""What is particular to FastAPI, to ASGI servers and to WSGI."""

import asyncio
import contextlib
import subprocess
import sys

import httpx
import pytest
from fastapi import BackgroundTasks, FastAPI
from fastapi.responses import StreamingResponse
from werkzeug.test import Client

import semel
from semel.store import workers
from semel.web import IdempotencyMiddleware, IdempotencyWSGIMiddleware
from tests.middleware.serving import post, serve_asgi
from tests.support.waiting import eventually

KEYED = {"Idempotency-Key": "k"}
SCOPE = {"type": "http", "method": "POST", "path": "/", "headers": [(b"idempotency-key", b"k")]}


@pytest.fixture
def ledger(sqlite_url):
    return semel.App("shop", url=sqlite_url)


@pytest.fixture
async def guard(ledger):
    made = []

    def wrap(asgi_app, **options):
        made.append(IdempotencyMiddleware(asgi_app, ledger=ledger, **options))
        return made[-1]

    yield wrap
    for middleware in made:
        middleware.close()


def client_of(asgi_app):
    transport = httpx.ASGITransport(asgi_app)
    return httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1")


@pytest.mark.parametrize("placed", ["around", "inside"])
def test_fastapi_with_the_app_working_in_its_lifespan(ledger, placed):
    @contextlib.asynccontextmanager
    async def lifespan(api):
        async with ledger:
            yield

    api, calls = FastAPI(lifespan=lifespan), []

    @ledger.action
    async def charge(ctx, number: int) -> int:
        return number

    @api.post("/{how}")
    async def order(how: str, tasks: BackgroundTasks):
        calls.append(how)
        if how != "well":
            raise {"refused": semel.Refused("no"), "broken": KeyError()}[how]
        tasks.add_task(lambda: 1 / 0)
        return await charge.once("c").run(number=7)

    if placed == "inside":
        api.add_middleware(IdempotencyMiddleware, ledger=ledger)
    served = api if placed == "inside" else IdempotencyMiddleware(api, ledger=ledger)
    port, stop = serve_asgi(served, lifespan="on")
    try:
        for _ in range(2):
            assert post(port, "a", path="/well").json == 7
            assert post(port, "b", path="/broken").problem == (500, "in-doubt")
            assert post(port, "c", path="/refused").problem == (400, "refused")
    finally:
        stop()
    assert calls == ["well", "broken", "refused", "refused"]
    binding = ledger._binding
    engine = binding.block_on(binding.ready())
    assert [w.state for w in binding.block_on(engine.ledger.read(workers.read_all))] == ["left"] * 2


@pytest.mark.parametrize("server", ["cancels", "says disconnect", "raises on send"])
async def test_no_servers_way_of_hanging_up_stops_a_stream(guard, server):
    begun, gate = asyncio.Event(), asyncio.Event()

    async def parts():
        begun.set()
        yield b"one "
        await gate.wait()
        yield b"two"

    messages = [{"type": "http.request"}]

    async def receive():
        return messages.pop() if messages else {"type": "http.disconnect"}

    async def send(message):
        if server == "raises on send":
            raise BrokenPipeError

    middleware = guard(StreamingResponse(parts()))
    request = asyncio.create_task(middleware(dict(SCOPE), receive, send))
    await begun.wait()
    if server == "cancels":
        request.cancel()
    async with client_of(middleware) as client:
        assert (await client.post("/", headers=KEYED)).status_code == 409
        gate.set()

        async def replayed():
            return (await client.post("/", headers=KEYED)).content == b"one two"

        await eventually(replayed)
    await asyncio.wait([request])
    assert request.cancelled() if server == "cancels" else request.exception() is None


async def test_two_keys_an_async_scope_and_a_handler_that_never_answers(guard):
    async def silent(scope, receive, send):
        pass

    async def caller(scope):
        return 7

    async with client_of(guard(silent, scope=caller)) as client:
        two = [("Idempotency-Key", "a"), ("Idempotency-Key", "b")]
        assert (await client.post("/", headers=two)).status_code == 400
        assert "in doubt" in (await client.post("/", headers=KEYED)).text


def test_wsgi_write_exc_info_and_close(ledger):
    closed = []

    class Body(list):
        def close(self):
            closed.append(self)

    def legacy(environ, start_response):
        start_response("200 OK", [])(b"discarded")
        start_response("402 Pay Up", [], (ValueError, ValueError(), None))(b"written ")
        return Body([b"returned"])

    middleware = IdempotencyWSGIMiddleware(legacy, ledger=ledger)
    replies = [Client(middleware).post(headers=KEYED, buffered=True) for _ in range(2)]
    middleware.close()
    assert [(r.status_code, r.data) for r in replies] == [(402, b"written returned")] * 2
    assert len(closed) == 1


def test_neither_middleware_loads_a_web_framework():
    program = (
        "import sys; from semel.web import IdempotencyMiddleware, IdempotencyWSGIMiddleware;"
        "print({'fastapi', 'starlette', 'uvicorn', 'flask', 'django'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
