import asyncio
import contextlib
import subprocess
import sys

import pytest
import uvicorn
from fastapi import FastAPI
from starlette.applications import Starlette

import semel
import semel.web
from semel.web import listening
from tests.server.processes import TOKEN, Wire
from tests.support.waiting import eventually


@contextlib.asynccontextmanager
async def under_uvicorn(asgi_app, monkeypatch):
    monkeypatch.setenv("SEMEL_TOKEN", TOKEN)
    with listening.listen("127.0.0.1", 0) as listener:
        server = uvicorn.Server(uvicorn.Config(asgi_app, log_config=None, ws="none"))
        task = asyncio.create_task(server.serve([listener]))
        await eventually(lambda: server.started)
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            await task


@pytest.mark.parametrize("framework", [FastAPI, Starlette])
async def test_the_api_mounts_in_another_app(framework, shop, monkeypatch):
    @contextlib.asynccontextmanager
    async def lifespan(_):
        async with shop.app:
            yield

    monkeypatch.setattr("semel.web.api.events.MOUNTED_STREAM_SECONDS", 0.5)
    host = framework(lifespan=lifespan)
    host.mount("/semel", semel.web.create_api(shop.app))
    async with under_uvicorn(host, monkeypatch) as port:
        with semel.Client(f"http://127.0.0.1:{port}/semel/") as client:
            assert await client.once("payout", "k").run(account="A", cents=1) == "A:1"
        wire = await Wire.to(port)
        wire.send("POST /semel/api/commands/picky", "Idempotency-Key: k")
        assert "location: /semel/api/commands/" in await wire.until(b"\r\n\r\n")
        wire.send("GET /semel/openapi.json")
        await wire.until(b'"servers":[{"url":"/semel"}]')
        wire.send("GET /semel/api/events")
        await wire.until(b"retry: ")
    # The host waited for the open stream, which ended by itself.
    assert (await wire.rest()).endswith("0\r\n\r\n")


async def test_given_straight_to_a_server_it_opens_the_app(shop, monkeypatch):
    async with under_uvicorn(semel.web.create_api(shop.app), monkeypatch) as port:
        with semel.Client(f"http://127.0.0.1:{port}") as client:
            assert await client.once("semel.ping", "k").run() == "pong"
    assert not shop.app._binding.is_open


def test_libraries_load_on_use_and_a_missing_one_names_its_extra():
    script = """
import sys, semel, semel.web
from semel.cli import main
assert not {"fastapi", "starlette", "uvicorn", "aiohttp"} & set(sys.modules)
sys.modules.update(fastapi=None, uvicorn=None, aiohttp=None)
for use in (lambda: semel.web.create_api, lambda: semel.Client):
    try:
        use()
    except semel.InvalidInput as error:
        print(error)
main(["serve", "app.py"])
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "semel[server]" in ran.stdout and "semel[http]" in ran.stdout
    assert ran.returncode == 2 and "semel[server]" in ran.stderr
