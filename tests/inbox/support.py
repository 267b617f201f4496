"""Servers and senders for the inbox's tests. All of them are on loopback."""

import asyncio
import contextlib
import json
import socket
from collections import Counter
from datetime import UTC, datetime

import httpx
import uvicorn
from aiohttp import web
from standardwebhooks import Webhook
from starlette.applications import Starlette

from semel.inbox import StandardWebhooks
from semel.web.inbox_routes import routes

SECRET = "whsec_c2VtZWwtdGVzdC1zZWNyZXQtMDAwMQ=="
TOKEN = "123:stand-in-token"


def by_topic():
    return StandardWebhooks(SECRET, topic=lambda message: message.json().get("topic"))


def client_of(app):
    transport = httpx.ASGITransport(Starlette(routes=routes(app)))
    return httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1")


def standard_headers(message_id, body, secret=SECRET, at=None):
    at = at or datetime.now(UTC)
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(int(at.timestamp())),
        "webhook-signature": Webhook(secret).sign(message_id, at, body),
    }


async def deliver(client, message_id, body=None, inbox="billing", **fields):
    body = json.dumps(fields).encode() if body is None else body
    headers = standard_headers(message_id, body)
    return await client.post(f"/inbox/{inbox}", content=body, headers=headers)


@contextlib.asynccontextmanager
async def serving(app, port):
    config = uvicorn.Config(Starlette(routes=routes(app)), log_config=None, lifespan="off")
    server = uvicorn.Server(config)
    server.capture_signals = contextlib.nullcontext
    task = asyncio.create_task(server.serve([socket.create_server(("127.0.0.1", port))]))
    try:
        yield
    finally:
        server.should_exit = True
        await task


def update(number, chat=7):
    message = {"chat": {"id": chat}, "from": {"id": 42}, "text": f"m{number}"}
    return {"update_id": number, "message": message}


class BotApi:
    """A stand-in for Telegram's Bot API. Unlike the real one, it can be told to repeat updates."""

    def __init__(self):
        self.waiting = []
        self.confirmed = Counter()
        self.offsets = []
        self.sent = []
        self.open_polls = 0
        self.refusal = None  # the answer to every getUpdates, while it is set
        self.hang_at = None  # the reply with this number is taken, and never answered
        self.hanging = asyncio.Event()
        self._handed = 0

    async def __aenter__(self):
        server = web.Application()
        server.router.add_post(f"/bot{TOKEN}/getUpdates", self._get_updates)
        server.router.add_post(f"/bot{TOKEN}/sendMessage", self._send_message)
        self._runner = web.AppRunner(
            server, handler_cancellation=True, shutdown_timeout=0.1, access_log=None
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *exception):
        await self._runner.cleanup()

    async def _get_updates(self, request):
        offset = (await request.json()).get("offset")
        self.offsets.append(offset)
        if self.refusal:
            return web.json_response(self.refusal, status=self.refusal["error_code"])
        while offset and self._handed and self.waiting[0]["update_id"] < offset:
            self.confirmed[self.waiting.pop(0)["update_id"]] += 1
            self._handed -= 1
        self.open_polls += 1
        try:
            while not self.waiting:
                await asyncio.sleep(0.01)
        finally:
            self.open_polls -= 1
        rising = self.waiting[:1]
        for later in self.waiting[1:100]:
            if later["update_id"] <= rising[-1]["update_id"]:
                break
            rising.append(later)
        self._handed = len(rising)
        return web.json_response({"ok": True, "result": rising})

    async def _send_message(self, request):
        reply = await request.json()
        self.sent.append((reply["chat_id"], reply["text"]))
        if (number := len(self.sent)) == self.hang_at:
            self.hanging.set()
            await asyncio.Future()
        return web.json_response({"ok": True, "result": {"message_id": number}})
