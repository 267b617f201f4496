"""A handler that has said that it does not know cannot be overruled by what runs after it."""

import contextlib

import httpx
import pytest
from fastapi import BackgroundTasks, FastAPI, Response
from werkzeug.test import Client

import semel
from semel.web import IdempotencyMiddleware, IdempotencyWSGIMiddleware

KEYED = {"Idempotency-Key": "k"}
UNKNOWN = {"Idempotency-Outcome": "unknown"}


@pytest.mark.parametrize("signal", [semel.Refused, semel.Retry])
async def test_a_background_tasks_refusal_does_not_release_the_key(sqlite_url, signal):
    api, effects = FastAPI(), []

    async def notify():
        raise signal("the mail server is busy")

    @api.post("/")
    async def charge(later: BackgroundTasks):
        effects.append("charged")
        later.add_task(notify)
        return Response(status_code=504, headers=UNKNOWN)

    guarded = IdempotencyMiddleware(api, ledger=semel.App("shop", url=sqlite_url))
    with contextlib.closing(guarded):
        transport = httpx.ASGITransport(guarded)
        async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as http:
            answers = [await http.post("/", headers=KEYED) for _ in range(2)]
    assert effects == ["charged"]
    assert all(answer.json()["type"].endswith(":in-doubt") for answer in answers)


def test_a_refusal_from_a_wsgi_body_does_not_release_the_key(sqlite_url):
    effects = []

    def charge(environ, start_response):
        effects.append("charged")
        start_response("504 Gateway Timeout", list(UNKNOWN.items()))
        yield b"no answer from the bank"
        raise semel.Retry("the mail server is busy")

    guarded = IdempotencyWSGIMiddleware(charge, ledger=semel.App("shop", url=sqlite_url))
    with contextlib.closing(guarded):
        answers = [Client(guarded).post("/", headers=KEYED) for _ in range(2)]
    assert effects == ["charged"]
    assert all(answer.json["type"].endswith(":in-doubt") for answer in answers)
