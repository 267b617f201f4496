"""Errors that come after a handler has answered, and servers that keep headers as they came."""

import asyncio
import contextlib

import httpx
import pytest
from fastapi import BackgroundTasks, FastAPI, Response
from fastapi.responses import StreamingResponse
from werkzeug.test import Client

import semel
from semel.web import IdempotencyMiddleware, IdempotencyWSGIMiddleware
from tests.middleware.serving import post, serve_asgi

KEYED = {"Idempotency-Key": "k"}


@contextlib.asynccontextmanager
async def guarding(api, url):
    """Gives a function that posts. Header names arrive capitalised, as some servers leave them."""
    guarded = IdempotencyMiddleware(api, ledger=semel.App("shop", url=url))

    async def server(scope, receive, send):
        if send_as_typed.capitals:
            scope["headers"] = [(name.title(), value) for name, value in scope["headers"]]
        await guarded(scope, receive, send)

    async def send_as_typed(*, capitals=False, **headers):
        send_as_typed.capitals = capitals
        return await http.post("/", headers=KEYED | headers)

    transport = httpx.ASGITransport(server, raise_app_exceptions=False)
    with contextlib.closing(guarded):
        async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as http:
            yield send_as_typed


def in_doubt(answers):
    return all(a.status_code == 500 and a.json()["type"].endswith(":in-doubt") for a in answers)


async def test_header_names_in_their_original_case(url):
    api, effects = FastAPI(), []
    api.post("/")(lambda: effects.append("charged") or len(effects))
    async with guarding(api, url) as send:
        answers = [await send(capitals=True, authorization=who) for who in "aab"]
        answers.append(await send(authorization="a"))
    assert [answer.json() for answer in answers] == [1, 1, 2, 1]


@pytest.mark.parametrize("signal", [semel.Refused, semel.Retry])
@pytest.mark.parametrize("source", ["background", "stream"])
async def test_a_refusal_after_the_answer_does_not_release_the_key(url, signal, source):
    api, effects = FastAPI(), []

    async def notify():
        raise signal("the mail server is busy")

    async def receipt():
        yield b"charged"
        await notify()

    @api.post("/")
    async def charge(later: BackgroundTasks):
        effects.append("charged")
        if source == "stream":
            return StreamingResponse(receipt())
        later.add_task(notify)
        return Response(status_code=500)

    async with guarding(api, url) as send:
        answers = [await send() for _ in range(2)]
    assert effects == ["charged"]
    assert in_doubt(answers)


@pytest.mark.parametrize("status", ["500 Internal Server Error", "200 OK"])
def test_nor_does_one_from_a_wsgi_body(url, status):
    effects = []

    def charge(environ, start_response):
        effects.append("charged")
        start_response(status, [])
        yield b"charged"
        raise semel.Retry("the mail server is busy")

    guarded = IdempotencyWSGIMiddleware(charge, ledger=semel.App("shop", url=url))
    with contextlib.closing(guarded):
        answers = [Client(guarded).post("/", headers=KEYED) for _ in range(2)]
    assert (effects, [answer.status_code for answer in answers]) == (["charged"], [500, 500])


async def passing(request, call_next):
    return await call_next(request)


async def collecting(request, call_next):
    inner = await call_next(request)
    return Response(b"".join([part async for part in inner.body_iterator]))


async def wrapping(request, call_next):
    return StreamingResponse((await call_next(request)).body_iterator)


def layered(*layers):
    api = FastAPI()
    for layer in layers:
        api.middleware("http")(layer)
    return api


@pytest.mark.parametrize("layers", [[passing], [passing, passing], [collecting], [wrapping]])
async def test_a_stream_cut_under_base_http_middleware_is_not_stored(url, layers):
    api, effects = layered(*layers), []

    async def receipt():
        yield b"the first half"
        raise OSError("the printer is on fire")

    api.post("/")(lambda: effects.append("charged") or StreamingResponse(receipt()))
    async with guarding(api, url) as send:
        assert in_doubt([await send() for _ in range(2)])
    assert effects == ["charged"]


@pytest.mark.parametrize("layer", [passing, collecting])
@pytest.mark.parametrize("task", ["raises", "outlasts the answer"])
def test_a_whole_stream_is_stored_whatever_its_background_task_does(sqlite_url, layer, task):
    api, answered = layered(layer), []

    async def notify():
        while task != "raises" and not answered:
            await asyncio.sleep(0.01)
        raise semel.Retry("the mail server is busy")

    @api.post("/orders")
    async def charge(later: BackgroundTasks):
        later.add_task(notify)
        return StreamingResponse(iter([b"who", b"le"]))

    guarded = IdempotencyMiddleware(api, ledger=semel.App("shop", url=sqlite_url))
    port, stop = serve_asgi(guarded)
    try:
        replies = [post(port), post(port)]
    finally:
        answered.append(True)
        stop()
        guarded.close()
    assert [(reply.body, reply.replayed) for reply in replies] == [
        (b"whole", False),
        (b"whole", True),
    ]
