import asyncio
import sys

import django.conf
import flask
import httpx
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import path
from fastapi import FastAPI

from tests.docs.stand_ins import client_of

KEY = {"Idempotency-Key": "k"}
handled = []


def handle(request=None):
    handled.append(1)
    return str(len(handled))


urlpatterns = [path("django", lambda request: HttpResponse(handle()))]


async def play(page):
    django.conf.settings.configure(ROOT_URLCONF=sys.modules[__name__], ALLOWED_HOSTS=["*"])
    web = flask.Flask("shop")
    web.post("/flask")(handle)
    page.give(asgi_app=FastAPI(), web=web, wsgi_app=web.wsgi_app)
    page.give(get_wsgi_application=get_wsgi_application)
    await page.run("semel.App(", "# Flask", "scope=lambda")

    async with client_of(page.api) as client:
        first, again = [await client.post("/charges?cents=500", headers=KEY) for _ in range(2)]
    assert (again.status_code, again.text) == (201, first.text)
    assert again.headers["Idempotent-Replayed"] == "true"
    await asyncio.to_thread(wsgi, page, web)
    assert len(handled) == 2


def wsgi(page, web):
    def post(application, path):
        transport = httpx.WSGITransport(application)
        with httpx.Client(transport=transport, base_url="http://127.0.0.1") as client:
            return client.post(path, headers={"Idempotency-Key": path})

    assert post(web, "/flask").text == post(web, "/flask").text == "1"
    assert post(page.application, "/django").text == post(page.application, "/django").text == "2"

    urlpatterns.append(path("broken", lambda request: HttpResponse(status=500)))
    page.give(command_id=post(page.application, "/broken").json()["command"])
    page.execute(page.block("ledger.sync.resolve"))
    answer = post(page.application, "/broken")
    assert (answer.status_code, answer.json()) == (201, {"id": "ch_1"})
