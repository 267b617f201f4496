"""One charging service in three frameworks: a stand-in for Stripe's API, for servers to load."""

import os
import threading
from pathlib import Path
from urllib.parse import parse_qs

import semel
from semel.web import IdempotencyMiddleware, IdempotencyWSGIMiddleware

ledger = semel.App("shop")


def charge(body):
    """The effect is a line in a file. The description says how the handler goes on."""
    description = parse_qs(body.decode())["description"][0]
    with Path(os.environ["CHARGES"]).open("a") as file:
        file.write(f"{description} {os.getpid()}\n")
    if description == "raises":
        raise RuntimeError("after the charge")
    if description == "hangs":
        threading.Event().wait(120)
    return {"object": "charge", "id": f"ch_{description}_{os.urandom(4).hex()}"}


def with_fastapi():
    from fastapi import FastAPI, Request
    from fastapi.concurrency import run_in_threadpool

    api = FastAPI()

    @api.post("/v1/charges")
    async def charges(request: Request):
        return await run_in_threadpool(charge, await request.body())

    return IdempotencyMiddleware(api, ledger=ledger)


def with_flask():
    """It serves a request as it loads, so that under --preload the master forks with a lease."""
    from flask import Flask, request

    web = Flask(__name__)
    web.post("/v1/charges")(lambda: charge(request.get_data()))
    web.wsgi_app = IdempotencyWSGIMiddleware(web.wsgi_app, ledger=ledger)
    assert web.test_client().post("/absent", headers={"Idempotency-Key": "k"}).status_code == 404
    return web


def with_django():
    from django.conf import settings
    from django.core.wsgi import get_wsgi_application
    from django.http import JsonResponse
    from django.urls import path

    class Urls:
        urlpatterns = (path("v1/charges", lambda request: JsonResponse(charge(request.body))),)

    settings.configure(ROOT_URLCONF=Urls, ALLOWED_HOSTS=["127.0.0.1"])
    return IdempotencyWSGIMiddleware(get_wsgi_application(), ledger=ledger)
